import { checkOptions, refuseUnknown } from "../input/options.js";
import { fixedWindow } from "../policies/factories.js";
import { StoreCounter, StoreWindows } from "./shared-counter.js";
import type { Counter, CounterOptions, SharedCounter, SharedCounterOptions } from "./types.js";
import { NO_MAXIMUM, WindowCounter } from "./window-counter.js";

/** Stores know a counter by this definition, in every language. Each call's plan has the real numbers. */
const HITS = { name: "hits", by: "key", align: "first-hit", isCounter: true, limit: NO_MAXIMUM, per: "1m" } as const;

/** Counts hits by key in a store, so that all processes that give the same name share the counts. */
export function counter(options: SharedCounterOptions): SharedCounter;
/** Counts hits by key in memory, with the maximum and the window given per call. */
export function counter(options?: CounterOptions): Counter;
export function counter(options: CounterOptions | SharedCounterOptions = {}): Counter | SharedCounter {
  checkOptions(options);
  refuseUnknown(options, ["keys", "clock", "store", "name", "timeout", "onError", "readableKeys"]);
  const { keys, clock, ...sharing } = options as unknown as SharedCounterOptions;
  const windows = fixedWindow({ ...HITS, keys, clock });
  // With any option of a store, a missing store is an error, and not a count that is silently per process.
  if (Object.keys(sharing).length === 0) return new WindowCounter(windows) as Counter;
  try {
    return new StoreCounter(new StoreWindows(windows, sharing)) as SharedCounter;
  } finally {
    windows.close();
  }
}
