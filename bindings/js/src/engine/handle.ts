import type { Runtime } from "./runtime.js";
import type { Strategies } from "./strategies.js";

/** One of the core's limits. */
export interface Member {
  readonly id: bigint;
  readonly name: string | undefined;
  readonly by: string | undefined;
  readonly unit: string | undefined;
  /** As it was when the limiter was built or last reconfigured. */
  readonly periodMs: number | undefined;
  readonly holds: boolean;
}

/** What leases and waiters need of the limiter that made them. While any has it, the limiter lives. */
export interface LimiterHandle {
  readonly runtime: Runtime;
  readonly id: bigint;
  members: readonly Member[];
  /** The members that care when a lease ends, and how. */
  readonly holders: readonly Member[];
  /** Of those members that are adaptive limits with a caller's own strategy. */
  readonly strategies: Strategies;
  waiting: number;
}
