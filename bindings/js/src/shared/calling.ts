// Making one call to a store, within a time.

import { mustBe } from "../errors/bad-input.js";
import { isRecord } from "../input/options.js";
import type { Clock } from "../types/clock.js";
import { type Store, StoreError } from "./store.js";

const TIMEOUT_STEPS = 4;

export function checkStore(store: unknown): Store {
  if (isRecord(store) && typeof store.run === "function" && typeof store.count === "function") {
    return store as unknown as Store;
  }
  throw mustBe("invalid-option", '"store"', "a store, such as redisStore(client) makes", store);
}

/**
 * Calls `fire` when a store has had `ms` to answer, and returns what cancels that. The time passes in steps, each
 * counted from the end of the last, so a stall of the event loop uses up one step however long it lasts.
 */
export function afterTimeout(clock: Clock, ms: number, fire: () => void): () => void {
  const step = Math.ceil(ms / TIMEOUT_STEPS);
  let cancel: () => void;
  const wait = (left: number): void => {
    cancel = clock.setTimer(Math.min(step, left), () => (left > step ? wait(left - step) : fire()));
  };
  wait(ms);
  return () => cancel();
}

export function asStoreError(cause: unknown): StoreError {
  if (cause instanceof StoreError) return cause;
  // Node reports a refused connection to a host with several addresses by its code alone.
  const { message, code } = Object(cause) as { message?: string; code?: string };
  return new StoreError("store-failed", `the store failed: ${message || code || String(cause)}`, { cause });
}
