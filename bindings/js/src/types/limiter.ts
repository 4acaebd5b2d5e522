/// <reference lib="esnext.disposable" preserve="true" />

import type { Clock } from "./clock.js";
import type { LimiterEvents } from "./events.js";
import type { HeadersLike, SyncOptions } from "./headers.js";
import type { Lease } from "./lease.js";
import type { CommonOptions, Duration } from "./options.js";
import type { KeyOption, LimitRequest, RequestOptions } from "./request.js";

export interface Statistics {
  /** Permits that the key has left, or that a fresh key has if none is given. */
  available: number;
  /** Permits that waiters want. */
  queued: number;
  /** Requests granted. */
  succeeded: number;
  /** Requests denied. */
  failed: number;
  /** Requests in the queue. */
  waiting: number;
  /** Granted requests that hold a slot, or whose `run` has not ended. */
  running: number;
  /** Live keys. */
  keys: number;
  /** Live keys that were dropped to make room. */
  evicted: number;
}

/** The four functions that make a limiter. Any such record can be a member of a chain. */
export interface LimiterRecord {
  acquire(request: RequestOptions): Lease | Promise<Lease>;
  attempt(request: RequestOptions): Lease;
  statistics(request?: RequestOptions): Partial<Statistics>;
  replenish(): boolean;
}

/** The ways to ask for permits. */
export interface Requests {
  /** Answers now. */
  attempt(request?: LimitRequest): Lease;
  /** Waits its turn, then answers. A refusal is a lease too, so check `granted`. */
  acquire(request?: LimitRequest): Promise<Lease>;
  /** Like `acquire`, but throws `LimitError` on a denial and the signal's reason on abort. */
  wait(request?: LimitRequest): Promise<Lease>;
  /** Waits, calls `fn`, and reports its success or failure, which releases the lease. */
  run<Result>(fn: (lease: Lease) => Result, request?: LimitRequest): Promise<Awaited<Result>>;
  /** A function that calls `fn`, with its own `this` and arguments, under `run`. */
  wrap<This, Args extends unknown[], Result>(
    fn: (this: This, ...args: Args) => Result,
    request?: LimitRequest | ((...args: Args) => LimitRequest | undefined),
  ): (this: This, ...args: Args) => Promise<Awaited<Result>>;
  /** What `attempt` would answer. It charges and counts nothing. */
  peek(request?: LimitRequest): Lease;
  statistics(request?: LimitRequest): Statistics;
  /** In manual mode, adds one period's permits and returns true. Otherwise returns false. */
  replenish(): boolean;
  /** Resolves when nothing waits or runs. */
  idle(): Promise<void>;
  /** Abandons waiters and frees the memory. Later calls throw. */
  close(): void;
  [Symbol.dispose](): void;
}

/** The numbers that `reconfigure` can change. Which of them a limiter has depends on its policy. */
export interface Changes {
  limit?: number | undefined;
  per?: Duration | undefined;
  burst?: number | undefined;
  segments?: number | undefined;
  expireAfter?: Duration | undefined;
  requests?: number | undefined;
  tokens?: number | undefined;
  inputTokens?: number | undefined;
  outputTokens?: number | undefined;
  queue?: CommonOptions["queue"];
  keys?: CommonOptions["keys"];
}

export interface Limiter extends Requests {
  readonly name: string | undefined;
  /** The clock that it runs on. */
  readonly clock: Clock;
  /** Changes the given numbers. What is spent stays spent, and waiters keep their places. */
  reconfigure(changes: Changes): void;
  /** Holds everyone, or one key. A pause never shortens another. */
  pause(duration: Duration, options?: KeyOption): void;
  /** Ends the pause of everyone, or of one key. */
  resume(options?: KeyOption): void;
  /** Gives permits, or takes them if `delta` is negative. */
  adjust(delta: number, options?: KeyOption): void;
  /** Drains each unit to what a response's headers say remains, and pauses as they ask. It only tightens. */
  sync(headers: HeadersLike, options?: SyncOptions): void;
  /** Forgets the usage of one key, or all usage, pauses and held time. */
  reset(options?: KeyOption): void;
  /** The live keys. */
  keys(): string[];
  /** The member with this name, or else with this unit. */
  member(name: string): Limiter | undefined;
  /** Usage and pauses, as bytes that any host can restore. */
  snapshot(): Uint8Array;
  restore(snapshot: Uint8Array): void;
  /** Listens for an event. Returns a function that stops listening. */
  on<Type extends keyof LimiterEvents>(type: Type, listener: (event: LimiterEvents[Type]) => void): () => void;
}
