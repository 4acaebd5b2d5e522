import { badInput, mustBe } from "../errors/bad-input.js";
import { isRecord } from "../input/options.js";
import { toMillis } from "../input/values.js";
import type { Clock } from "../types/clock.js";
import type { Duration } from "../types/options.js";
import { type Store, StoreError } from "./store.js";

export type OnError = "local" | "allow" | "deny" | "wait";

/** The options of everything that can keep its state in a store. */
export interface StoreOptions {
  store: Store;
  /** Processes that give the same name and store share one limit. */
  name: string;
  /** How long the store has to answer; one second by default. */
  timeout?: Duration | undefined;
  /** What to answer when it fails; `"local"` by default, which asks this process's own copy. */
  onError?: OnError | undefined;
}

const ON_ERROR: readonly OnError[] = ["local", "allow", "deny", "wait"];
const MAX_NAME_LENGTH = 256;
const MAX_TIMEOUT_MS = 86_400_000;

/** How often a store that has failed is tried again. */
export const RETRY_MS = 250;

/** The way to a store. It bounds each call's time, and does not pile calls on a store that hangs. */
export class StoreClient {
  readonly store: Store;
  readonly name: string;
  readonly onError: OnError;
  readonly #timeoutMs: number;
  readonly #clock: Clock;
  /** Set from when a call times out until any call is answered. */
  #hang: { readonly error: StoreError; nextTry: number } | undefined;

  constructor({ store, name, timeout = 1000, onError = "local" }: StoreOptions, clock: Clock) {
    if (!isRecord(store) || typeof store.run !== "function" || typeof store.count !== "function") {
      throw mustBe("invalid-option", '"store"', "a store, such as redisStore(client) makes", store);
    }
    this.store = store;
    this.name = typeof name === "string" ? name.trim() : "";
    if (this.name === "" || this.name.length > MAX_NAME_LENGTH || /\p{Surrogate}/u.test(this.name)) {
      throw mustBe("invalid-option", '"name"', `text of 1 to ${MAX_NAME_LENGTH} characters`, name);
    }
    this.onError = String(onError).trim().toLowerCase() as OnError;
    if (!ON_ERROR.includes(this.onError)) {
      throw mustBe("invalid-option", '"onError"', `one of: ${ON_ERROR.join(", ")}`, onError);
    }
    this.#timeoutMs = toMillis(timeout, '"timeout"');
    if (this.#timeoutMs === 0 || this.#timeoutMs > MAX_TIMEOUT_MS) {
      throw badInput("invalid-option", '"timeout" must be above zero and at most a day');
    }
    this.#clock = clock;
  }

  /** Like `send`, but while the store hangs most calls fail at once and are never made. */
  ask<Reply>(call: () => Promise<Reply>, onLateReply?: (reply: Reply) => void): Promise<Reply> {
    const hang = this.#hang;
    if (hang !== undefined) {
      const now = this.#clock.now();
      if (now < hang.nextTry) return Promise.reject(hang.error);
      hang.nextTry = now + RETRY_MS;
    }
    return this.send(call, onLateReply);
  }

  /** Makes a call, and rejects with a `StoreError` if it fails or takes too long. */
  send<Reply>(call: () => Promise<Reply>, onLateReply?: (reply: Reply) => void): Promise<Reply> {
    return new Promise((resolve, reject) => {
      let isLate = false;
      const cancel = this.#clock.setTimer(this.#timeoutMs, () => {
        isLate = true;
        const error = new StoreError("store-timeout", `the store did not answer within ${this.#timeoutMs} ms`);
        this.#hang ??= { error, nextTry: this.#clock.now() + RETRY_MS };
        reject(error);
      });
      const answered = (reply: Reply): void => {
        this.#hang = undefined;
        cancel();
        if (isLate) onLateReply?.(reply);
        else resolve(reply);
      };
      const failed = (cause: unknown): void => {
        cancel();
        reject(asStoreError(cause));
      };
      try {
        call().then(answered, failed);
      } catch (cause) {
        failed(cause);
      }
    });
  }
}

export function asStoreError(cause: unknown): StoreError {
  if (cause instanceof StoreError) return cause;
  // Node reports a refused connection to a host with several addresses by its code alone.
  const { message, code } = Object(cause) as { message?: string; code?: string };
  return new StoreError("store-failed", `the store failed: ${message || code || String(cause)}`, { cause });
}
