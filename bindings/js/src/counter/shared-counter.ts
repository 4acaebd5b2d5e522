import { Listeners } from "../engine/listeners.js";
import { mustBe } from "../errors/bad-input.js";
import { asStoreError } from "../shared/calling.js";
import { failureReporter } from "../shared/failures.js";
import type { CountOperation, CountReply, StoreError } from "../shared/store.js";
import type { SharedEvents, StoreOptions } from "../shared/types.js";
import { after } from "../time/clock.js";
import { wasm } from "../wasm/instance.js";
import { escapeKey } from "../wasm/key-escapes.js";
import { checkCount, checkFunction } from "./checks.js";
import { HitTable, type HitTableOptions } from "./hit-table.js";
import { type Attempted, attempted, counterKey, windowMs } from "./memory-counter.js";
import { CounterCalls, RETRY_MS } from "./store-calls.js";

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

const storedKey = (key: unknown): string => wasm().storedKey(escapeKey(counterKey(key)));

export class StoreCounter implements SharedCounter {
  /** Answers while the store cannot, if `onError` is `"local"`. */
  readonly #copy: HitTable;
  readonly #client: CounterCalls;
  readonly #listeners: Listeners;
  readonly #report: (error: StoreError) => void;

  constructor(options: HitTableOptions & StoreOptions) {
    this.#copy = new HitTable(options);
    this.#client = new CounterCalls(options, this.#copy.clock);
    this.#listeners = new Listeners(this.#client.name, { "store-error": "error" });
    this.#report = failureReporter(this.#client.name, this.#listeners);
  }

  async hit(key: string | number, window?: string, hits = 1): Promise<number> {
    const hit = { key: storedKey(key), amount: checkCount(hits, "the number of hits"), windowMs: windowMs(window) };
    return hit.amount === 0 ? this.attempts(key) : (await this.#count({ type: "hit", ...hit })).count;
  }

  async attempt<Result>(
    key: string | number,
    max: number,
    callback: () => Result,
    window?: string,
  ): Promise<Attempted<Awaited<Result>>> {
    checkFunction(callback, "the callback");
    const budget = { key: storedKey(key), max: checkCount(max, "the maximum"), windowMs: windowMs(window) };
    const { counted } = await this.#count({ type: "hit", amount: 1, ...budget });
    return counted && attempted(await callback());
  }

  async attempts(key: string | number): Promise<number> {
    return (await this.#count({ type: "read", key: storedKey(key) })).count;
  }

  async remaining(key: string | number, max: number): Promise<number> {
    return Math.max(checkCount(max, "the maximum") - (await this.attempts(key)), 0);
  }

  async tooManyAttempts(key: string | number, max: number): Promise<boolean> {
    return (await this.remaining(key, max)) === 0;
  }

  async availableIn(key: string | number): Promise<number> {
    return Math.ceil((await this.#count({ type: "read", key: storedKey(key) })).resetMs / 1000);
  }

  async clear(key: string | number): Promise<void> {
    const stored = storedKey(key);
    this.#copy.clear(stored);
    await this.#count({ type: "clear", key: stored });
  }

  on(type: "store-error", listener: (event: SharedEvents["store-error"]) => void): () => void {
    if (type !== "store-error") throw mustBe("invalid-request", "the event", "store-error", type);
    return this.#listeners.add(type, listener);
  }

  close(): void {
    this.#copy.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }

  async #count(operation: CountOperation): Promise<CountReply> {
    const client = this.#client;
    for (;;) {
      // It throws once the counter is closed, which also ends a wait.
      this.#copy.open();
      try {
        const reply = await client.count(operation);
        if (client.onError === "local") this.#copyCount(operation.key, reply);
        return reply;
      } catch (cause) {
        const error = asStoreError(cause);
        this.#report(error);
        const canPass = ["store-timeout", "store-failed", "store-overloaded"].includes(error.code);
        if (client.onError === "deny" || (client.onError === "wait" && !canPass)) throw error;
        if (client.onError === "local") return this.#countLocally(operation);
        if (client.onError === "allow")
          return { counted: operation.type === "hit" && operation.max !== 0, count: 0, resetMs: 0 };
        await new Promise<void>((resolve) => after(this.#copy.clock, RETRY_MS, resolve));
      }
    }
  }

  /** Has the local copy go on from the store's last answer. */
  #copyCount(key: string, { count, resetMs }: CountReply): void {
    try {
      this.#copy.clear(key);
      if (count > 0 && resetMs > 0) this.#copy.hit(key, count, resetMs);
    } catch {
      // The copy is full or closed, and the store's answer stands all the same.
    }
  }

  #countLocally(operation: CountOperation): CountReply {
    const copy = this.#copy;
    const { key } = operation;
    let counted = operation.type === "hit";
    if (operation.type === "hit") {
      const { amount, max, windowMs } = operation;
      if (max === undefined) copy.hit(key, amount, windowMs);
      else counted = copy.attempt([{ key, max, windowMs }]).reason === undefined;
    }
    return { counted, count: copy.attempts(key), resetMs: copy.resetMs(key) };
  }
}
