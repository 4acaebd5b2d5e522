// What a user gives as a store, and what that throws.

import { mustBe } from "../errors/bad-input.js";
import { isRecord } from "../input/options.js";
import { type Store, StoreError } from "./store.js";

export function checkStore(store: unknown): Store {
  if (isRecord(store) && typeof store.run === "function") {
    return store as unknown as Store;
  }
  throw mustBe("invalid-option", '"store"', "a store, such as redisStore(client) makes", store);
}

export function asStoreError(cause: unknown): StoreError {
  if (cause instanceof StoreError) return cause;
  // Node reports a refused connection to a host with several addresses by its code alone.
  const { message, code } = Object(cause) as { message?: string; code?: string };
  return new StoreError("store-failed", `the store failed: ${message || code || String(cause)}`, { cause });
}
