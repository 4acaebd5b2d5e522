import type { SharedCounter as CoreCounter } from "../../wasm/paceline.js";
import { closedError } from "../errors/bad-input.js";
import { flatten } from "../input/options.js";
import { asStoreError, checkStore } from "../shared/calling.js";
import { withKeyTexts } from "../shared/key-texts.js";
import { type CountOperation, type CountReply, type Store, StoreError } from "../shared/store.js";
import { Timeouts } from "../shared/timeouts.js";
import type { StoreOptions } from "../shared/types.js";
import { after, readClock } from "../time/clock.js";
import type { Clock } from "../types/clock.js";
import { wasm } from "../wasm/instance.js";
import { escapeKey } from "../wasm/key-escapes.js";
import type { HitTableOptions } from "./hit-table.js";

function readError(json: string): StoreError {
  const { code, message } = JSON.parse(json) as StoreError;
  return new StoreError(code, message);
}

/** Takes the calls of the core's shared counter to its store, and bounds the time of each. */
export class CounterCalls {
  readonly name: string;
  readonly #store: Store;
  readonly #timeouts: Timeouts;
  readonly #timeoutError: string;
  readonly #clock: Clock;
  #core: CoreCounter | undefined;
  #isSeeded = false;

  constructor({ store, clock, keys, ...options }: HitTableOptions & StoreOptions) {
    this.#store = checkStore(store);
    this.#clock = readClock(clock);
    const core = new (wasm().SharedCounter)(flatten(options), flatten({ keys }), this.#store.shards ?? 1);
    this.#core = core;
    this.name = core.name();
    this.#timeouts = new Timeouts(this.#clock, core.timeout());
    this.#timeoutError = core.timeoutError();
  }

  /** `report` hears of each failure, whatever `onError` makes of it. */
  async count(asked: CountOperation, report: (error: StoreError) => void): Promise<CountReply> {
    const described = this.#open().operation(JSON.stringify({ ...asked, key: "" }), escapeKey(asked.key));
    const [operation, text] = JSON.parse(described) as [CountOperation, string | null];
    const json = JSON.stringify(operation);
    for (;;) {
      const spared = this.#open().spare(json, this.#clock.now());
      try {
        if (spared !== undefined) throw readError(spared);
        return await this.#send(text === null ? operation : withKeyTexts({ ...operation }, [text]), json);
      } catch (cause) {
        const error = asStoreError(cause);
        report(error);
        const fallback = this.#open().fallBack(json, error.code, this.#clock.now());
        if (fallback === undefined) throw error;
        const next = JSON.parse(fallback) as CountReply | number;
        if (typeof next !== "number") return next;
        await new Promise<void>((resolve) => after(this.#clock, next, resolve));
      }
    }
  }

  close(): void {
    this.#core?.free();
    this.#core = undefined;
  }

  #send(operation: CountOperation, json: string): Promise<CountReply> {
    return new Promise((resolve, reject) => {
      const fail = (cause: unknown): void => {
        const error = asStoreError(cause);
        reject(error);
        this.#core?.noteError(json, error.code, error.message, this.#clock.now());
      };
      const cancel = this.#timeouts.add(this.#clock.now(), () => fail(readError(this.#timeoutError)));
      const send = async (): Promise<void> => {
        const reply = await this.#store.count(this.name, operation);
        const malformed = this.#core?.noteReply(json, JSON.stringify(reply ?? null), this.#clock.now());
        if (malformed !== undefined) throw readError(malformed);
        resolve(reply);
      };
      send().catch(fail).finally(cancel);
    });
  }

  /** Seeds at first use, and no sooner: a Worker has no randomness at module scope. */
  #open(): CoreCounter {
    if (this.#core === undefined) throw closedError();
    if (!this.#isSeeded) this.#core.seed(crypto.getRandomValues(new BigUint64Array(1))[0] as bigint);
    this.#isSeeded = true;
    return this.#core;
  }
}
