import { checkOptions, refuseUnknown } from "../input/options.js";
import type { StoreOptions } from "../shared/types.js";
import type { HitTableOptions } from "./hit-table.js";
import { type Counter, MemoryCounter } from "./memory-counter.js";
import { type SharedCounter, StoreCounter } from "./shared-counter.js";

export type CounterOptions = HitTableOptions;
export interface SharedCounterOptions extends CounterOptions, StoreOptions {}

/** Counts hits by key in a store, so that all processes that give the same name share the counts. */
export function counter(options: SharedCounterOptions): SharedCounter;
/** Counts hits by key in memory, with the maximum and the window given per call. */
export function counter(options?: CounterOptions): Counter;
export function counter(options: CounterOptions | SharedCounterOptions = {}): Counter | SharedCounter {
  checkOptions(options);
  refuseUnknown(options, ["keys", "clock", "store", "name", "timeout", "onError", "readableKeys"]);
  // With any option of a store, a missing store is an error, and not a count that is silently per process.
  const isShared = Object.keys(options).some((name) => name !== "keys" && name !== "clock");
  return isShared ? new StoreCounter(options as unknown as SharedCounterOptions) : new MemoryCounter(options);
}
