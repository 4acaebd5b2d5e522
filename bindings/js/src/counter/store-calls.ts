import { badInput, mustBe } from "../errors/bad-input.js";
import { parseFlag, toMillis } from "../input/values.js";
import { asStoreError, checkStore } from "../shared/calling.js";
import { withKeyTexts } from "../shared/key-texts.js";
import { type CountOperation, type CountReply, type Store, StoreError } from "../shared/store.js";
import { Timeouts } from "../shared/timeouts.js";
import type { OnError, StoreOptions } from "../shared/types.js";
import type { Clock } from "../types/clock.js";
import { wasm } from "../wasm/instance.js";

const ON_ERROR: readonly OnError[] = ["wait", "deny", "allow", "local"];
const MAX_NAME_LENGTH = 256;
const MAX_TIMEOUT_MS = 86_400_000;

/** How often a store that has failed is tried again. */
export const RETRY_MS = 250;

/** A counter's way to its store. It bounds each call's time, and does not pile calls on a store that hangs. */
export class CounterCalls {
  readonly name: string;
  /** A count is no wait, so by default a failure is the caller's to handle. */
  readonly onError: OnError;
  readonly #store: Store;
  readonly #hasReadableKeys: boolean;
  readonly #timeoutMs: number;
  readonly #timeouts: Timeouts;
  readonly #clock: Clock;
  /** For each shard, from when a call times out or finds it overloaded until any call is answered. */
  readonly #outages = new Map<number, { readonly error: StoreError; nextTry: number }>();

  constructor({ store, name, timeout = 1000, onError = "deny", readableKeys = false }: StoreOptions, clock: Clock) {
    this.#store = checkStore(store);
    this.name = typeof name === "string" ? name.trim() : "";
    if (this.name === "" || this.name.length > MAX_NAME_LENGTH || /\p{Surrogate}/u.test(this.name)) {
      throw mustBe("invalid-option", '"name"', `text of 1 to ${MAX_NAME_LENGTH} characters`, name);
    }
    this.onError = String(onError).trim().toLowerCase() as OnError;
    if (!ON_ERROR.includes(this.onError)) {
      throw mustBe("invalid-option", '"onError"', `one of: ${ON_ERROR.join(", ")}`, onError);
    }
    const isReadable = parseFlag(readableKeys);
    if (typeof isReadable !== "boolean")
      throw mustBe("invalid-option", '"readableKeys"', "true or false", readableKeys);
    this.#hasReadableKeys = isReadable;
    this.#timeoutMs = toMillis(timeout, '"timeout"');
    if (this.#timeoutMs === 0 || this.#timeoutMs > MAX_TIMEOUT_MS) {
      throw badInput("invalid-option", '"timeout" must be above zero and at most a day');
    }
    this.#timeouts = new Timeouts(clock, this.#timeoutMs);
    this.#clock = clock;
  }

  /** Rejects with a `StoreError` if the call fails or takes too long. */
  count(given: CountOperation): Promise<CountReply> {
    const key = this.#hasReadableKeys ? given.key : wasm().keyDigest(given.key);
    const operation = key === given.key ? given : withKeyTexts({ ...given, key }, [given.key]);
    const shard = wasm().shardOfKey(key, this.#store.shards ?? 1);
    const outage = this.#outages.get(shard);
    if (outage !== undefined) {
      if (this.#clock.now() < outage.nextTry) return Promise.reject(outage.error);
      outage.nextTry = this.#clock.now() + RETRY_MS;
    }
    return new Promise((resolve, reject) => {
      const fail = (cause: unknown): void => {
        const error = asStoreError(cause);
        if ((error.code === "store-timeout" || error.code === "store-overloaded") && !this.#outages.has(shard)) {
          this.#outages.set(shard, { error, nextTry: this.#clock.now() + RETRY_MS });
        }
        reject(error);
      };
      const cancel = this.#timeouts.add(this.#clock.now(), () => {
        fail(new StoreError("store-timeout", `the store did not answer within ${this.#timeoutMs} ms`));
      });
      const send = async (): Promise<void> => {
        resolve(await this.#store.count(this.name, operation));
        this.#outages.delete(shard);
      };
      send().catch(fail).finally(cancel);
    });
  }
}
