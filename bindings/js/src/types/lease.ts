/// <reference lib="esnext.disposable" preserve="true" />

import type { Cost } from "./request.js";

export type Reason =
  | "impossible"
  | "circuit-open"
  | "keys-full"
  | "queue-full"
  | "evicted"
  | "timeout"
  | "paused"
  | "limited"
  | "store-error"
  | "aborted"
  | "closed";

/** Where one limit stood, for the request's key, just after the decision. */
export interface LimitReading {
  readonly name: string | undefined;
  readonly limit: number;
  readonly remaining: number;
  /** The permits that count now. It can be above `limit`. */
  readonly used: number;
  /** Whole milliseconds until it is fresh again; `undefined` if time alone will not get it there. */
  readonly resetMs: number | undefined;
  /** Whether a limit with `enforce: false` would have refused, and so was not charged. On a lease, whether any would. */
  readonly wouldDeny: boolean;
}

/**
 * The answer to a request. Its reading is that of the member with the longest wait on a denial, and
 * else of the one with the least remaining. Each act works once, and does nothing on a refusal.
 */
export interface Lease extends LimitReading, Disposable {
  readonly granted: boolean;
  readonly status: "granted" | "denied" | "abandoned";
  readonly reason: Reason | undefined;
  /** Whole milliseconds until a retry can pass; `undefined` if time alone cannot cure the refusal. */
  readonly retryAfterMs: number | undefined;
  /** Time spent in the queue. */
  readonly waitedMs: number;
  /** How far behind a pacer's schedule the grant came. */
  readonly lagMs: number;
  /** The reading of each member. */
  readonly limits: readonly LimitReading[];
  /** Hands back concurrency slots. Spent rate permits stay spent. */
  release(): void;
  /** Replaces the estimate with the real cost, once for each unit. Units that it does not name stay as charged. */
  settle(cost: Cost): void;
  /** Undoes the whole grant, unless any of it is settled, and releases. */
  refund(): void;
  /** Reports that the work went well, and releases. */
  success(): void;
  /** Reports that the work failed, and releases. `"throttled"`, as by a 429, is no failure to a breaker. */
  failure(kind?: "throttled"): void;
}
