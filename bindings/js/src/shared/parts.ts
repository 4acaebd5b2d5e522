import type { Member } from "../engine/handle.js";
import type { CoreLimiter } from "../engine/limiter.js";
import type { SharedLease } from "./types.js";

/** Lets `chain` and `throttledFetch` know a shared limiter without importing, and so bundling, `distributed`. */
export const SHARED_PARTS = Symbol("shared parts");

export interface SharedParts {
  /** The limiter that holds the definition. */
  readonly source: CoreLimiter;
  readonly members: readonly Member[];
  /** Keeps a lease's slots for as long as the work lasts, unless they have an expiry of their own. Returns what stops it. */
  keepRenewing(lease: SharedLease): (() => void) | undefined;
  announceRetry(delayMs: number): void;
}

export function sharedPartsOf(limiter: object): SharedParts | undefined {
  return (limiter as { [SHARED_PARTS]?(): SharedParts })[SHARED_PARTS]?.();
}
