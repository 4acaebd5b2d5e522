import type { CoreLimiter } from "../engine/limiter.js";
import type { Lease } from "../types/lease.js";
import type { LimitRequest } from "../types/request.js";

/** What `distributed` returns, as far as a chain needs to know. */
export interface SharedMember {
  readonly name: string;
  attempt(request?: LimitRequest): Promise<Lease>;
  acquire(request?: LimitRequest): Promise<Lease>;
}

/** Lets `chain` and `throttledFetch` know a shared limiter without importing, and so bundling, `distributed`. */
export const SHARED_CORE = Symbol("shared core");

/** The limiter of the core that is behind a shared one. Any other limiter stands for itself. */
export function coreOf<Given extends object>(limiter: Given): Given | CoreLimiter {
  return (limiter as { [SHARED_CORE]?: CoreLimiter })[SHARED_CORE] ?? limiter;
}
