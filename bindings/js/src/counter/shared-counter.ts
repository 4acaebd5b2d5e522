import { Listeners } from "../engine/listeners.js";
import { mustBe } from "../errors/bad-input.js";
import { failureReporter } from "../shared/failures.js";
import type { CountOperation, CountReply, StoreError } from "../shared/store.js";
import type { SharedEvents, StoreOptions } from "../shared/types.js";
import { checkCount, checkFunction } from "./checks.js";
import type { HitTableOptions } from "./hit-table.js";
import { type Attempted, attempted, counterKey, windowMs } from "./memory-counter.js";
import { CounterCalls } from "./store-calls.js";

/** The calls of `Counter`, on a store. By default they reject with a `StoreError` if it fails. */
export interface SharedCounter extends Disposable {
  hit(key: string | number, window?: string, hits?: number): Promise<number>;
  attempt<Result>(
    key: string | number,
    max: number,
    callback: () => Result,
    window?: string,
  ): Promise<Attempted<Awaited<Result>>>;
  attempts(key: string | number): Promise<number>;
  remaining(key: string | number, max: number): Promise<number>;
  tooManyAttempts(key: string | number, max: number): Promise<boolean>;
  availableIn(key: string | number): Promise<number>;
  clear(key: string | number): Promise<void>;
  /** Listens for failures of the store. Returns a function that stops listening. */
  on(type: "store-error", listener: (event: SharedEvents["store-error"]) => void): () => void;
  /** Frees this process's own copy. The store and its client stay open. */
  close(): void;
}

export class StoreCounter implements SharedCounter {
  readonly #client: CounterCalls;
  readonly #listeners: Listeners;
  readonly #report: (error: StoreError) => void;

  constructor(options: HitTableOptions & StoreOptions) {
    this.#client = new CounterCalls(options);
    this.#listeners = new Listeners(this.#client.name, { "store-error": "error" });
    this.#report = failureReporter(this.#client.name, this.#listeners);
  }

  async hit(key: string | number, window?: string, hits = 1): Promise<number> {
    const hit = { key: counterKey(key), amount: checkCount(hits, "the number of hits"), windowMs: windowMs(window) };
    return (await this.#count({ type: "hit", ...hit })).count;
  }

  async attempt<Result>(
    key: string | number,
    max: number,
    callback: () => Result,
    window?: string,
  ): Promise<Attempted<Awaited<Result>>> {
    checkFunction(callback, "the callback");
    const budget = { key: counterKey(key), max: checkCount(max, "the maximum"), windowMs: windowMs(window) };
    const { counted } = await this.#count({ type: "hit", amount: 1, ...budget });
    return counted && attempted(await callback());
  }

  async attempts(key: string | number): Promise<number> {
    return (await this.#count({ type: "read", key: counterKey(key) })).count;
  }

  async remaining(key: string | number, max: number): Promise<number> {
    return Math.max(checkCount(max, "the maximum") - (await this.attempts(key)), 0);
  }

  async tooManyAttempts(key: string | number, max: number): Promise<boolean> {
    return (await this.remaining(key, max)) === 0;
  }

  async availableIn(key: string | number): Promise<number> {
    return Math.ceil((await this.#count({ type: "read", key: counterKey(key) })).resetMs / 1000);
  }

  async clear(key: string | number): Promise<void> {
    await this.#count({ type: "clear", key: counterKey(key) });
  }

  on(type: "store-error", listener: (event: SharedEvents["store-error"]) => void): () => void {
    if (type !== "store-error") throw mustBe("invalid-request", "the event", "store-error", type);
    return this.#listeners.add(type, listener);
  }

  close(): void {
    this.#client.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }

  #count(operation: CountOperation): Promise<CountReply> {
    return this.#client.count(operation, this.#report);
  }
}
