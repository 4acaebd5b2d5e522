import { type HandleOptions, LimiterHandle } from "../engine/handle.js";
import { CoreLimiter } from "../engine/limiter.js";
import { Runtime } from "../engine/runtime.js";
import { checkOptions, flatten } from "../input/options.js";
import { readClock } from "../time/clock.js";
import type { Limiter } from "../types/limiter.js";
import type { CommonOptions, Duration } from "../types/options.js";

export interface RateOptions extends CommonOptions {
  /** Permits in each period. */
  limit: number;
  /** The period. */
  per: Duration;
}

export interface BucketOptions extends RateOptions {
  /** The most permits that it stores. */
  burst?: number | undefined;
  /** The permits that it has at first use; `burst` by default. It cannot go with `by`. */
  initial?: number | undefined;
}

export interface FixedWindowOptions extends RateOptions {
  /** Whether windows start at multiples of `per` since the epoch (the default), or at a key's first hit. */
  align?: "epoch" | "first-hit" | undefined;
}

export interface SlidingLogOptions extends RateOptions {
  /** With `"release"`, a permit's window starts when its lease is released. */
  countFrom?: "grant" | "release" | undefined;
  /** With `countFrom: "release"`, when a lease counts as released anyway; 5 minutes by default. */
  expireAfter?: Duration | undefined;
}

export interface SegmentedWindowOptions extends RateOptions {
  /** 10 by default. */
  segments?: number | undefined;
}

export interface DualBucketOptions extends Omit<CommonOptions, "unit"> {
  requests: number;
  tokens: number;
  /** One minute by default. */
  per?: Duration | undefined;
}

export interface ConcurrencyOptions extends CommonOptions {
  /** The number of slots. */
  limit: number;
  /** When a slot returns even though its lease was not released; never by default. */
  expireAfter?: Duration | undefined;
}

/** Builds a limiter in the core. */
export function create(kind: string, options: unknown, extras?: HandleOptions): LimiterHandle {
  checkOptions(options);
  const { clock, ...rest } = options;
  const triples = flatten(rest);
  return new LimiterHandle(Runtime.of(readClock(clock)), (engine) => engine.create(kind, triples), extras);
}

/** Refills continuously, and stores up to `burst` permits (`limit` by default). */
export function tokenBucket(options: BucketOptions): Limiter {
  return new CoreLimiter(create("tokenBucket", options));
}

/** The generic cell rate algorithm, which decides exactly as `tokenBucket` does. */
export function gcra(options: BucketOptions): Limiter {
  return new CoreLimiter(create("gcra", options));
}

/** Spaces permits evenly: a token bucket whose `burst` is 1 by default. */
export function leakyBucket(options: BucketOptions): Limiter {
  return new CoreLimiter(create("leakyBucket", options));
}

/** Counts per window. Up to twice the limit can pass around a boundary. */
export function fixedWindow(options: FixedWindowOptions): Limiter {
  return new CoreLimiter(create("fixedWindow", options));
}

/** Never admits more than `limit` in any span of `per`. */
export function slidingLog(options: SlidingLogOptions): Limiter {
  return new CoreLimiter(create("slidingLog", options));
}

/** Estimates a sliding window from two fixed ones, in constant memory. */
export function slidingCounter(options: RateOptions): Limiter {
  return new CoreLimiter(create("slidingCounter", options));
}

/** Returns permits as the segment in which they were spent leaves the window. */
export function segmentedWindow(options: SegmentedWindowOptions): Limiter {
  return new CoreLimiter(create("segmentedWindow", options));
}

/** A chain of two token buckets, with the units `requests` and `tokens`. */
export function dualBucket(options: DualBucketOptions): Limiter {
  return new CoreLimiter(create("dualBucket", options));
}

/** Bounds the work in flight. A slot returns when its lease is released. */
export function concurrency(options: ConcurrencyOptions): Limiter {
  return new CoreLimiter(create("concurrency", options));
}
