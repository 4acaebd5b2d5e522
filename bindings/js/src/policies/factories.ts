import { type HandleOptions, LimiterHandle } from "../engine/handle.js";
import { CoreLimiter } from "../engine/limiter.js";
import { Runtime } from "../engine/runtime.js";
import { refuseExtra } from "../input/arguments.js";
import { checkOptions, flatten } from "../input/options.js";
import { readClock } from "../time/clock.js";
import type { Limiter } from "../types/limiter.js";
import type { CommonOptions, Duration } from "../types/options.js";
import type { Naming, Stated } from "../types/plan.js";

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
  /** With a `per` of calendar months, such as `"1mo"`: the day on which they start, or the last of a shorter month. */
  startDay?: number | undefined;
  /** The IANA zone at whose midnight days, weeks and months start; UTC by default. */
  timeZone?: string | undefined;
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

function build(kind: string, given: IArguments, options: unknown): CoreLimiter {
  refuseExtra(given, 1, `${kind}(options)`);
  return new CoreLimiter(create(kind, options));
}

/** Refills continuously, and stores up to `burst` permits (`limit` by default). */
export function tokenBucket<Names extends string = never>(
  options: BucketOptions & Naming<Names>,
): Limiter<Stated<Names>> {
  return build("tokenBucket", arguments, options);
}

/** The generic cell rate algorithm, which decides exactly as `tokenBucket` does. */
export function gcra<Names extends string = never>(options: BucketOptions & Naming<Names>): Limiter<Stated<Names>> {
  return build("gcra", arguments, options);
}

/** Spaces permits evenly: a token bucket whose `burst` is 1 by default. */
export function leakyBucket<Names extends string = never>(
  options: BucketOptions & Naming<Names>,
): Limiter<Stated<Names>> {
  return build("leakyBucket", arguments, options);
}

/** Counts per window. Up to twice the limit can pass around a boundary. */
export function fixedWindow<Names extends string = never>(
  options: FixedWindowOptions & Naming<Names>,
): Limiter<Stated<Names>> {
  return build("fixedWindow", arguments, options);
}

/** Never admits more than `limit` in any span of `per`. */
export function slidingLog<Names extends string = never>(
  options: SlidingLogOptions & Naming<Names>,
): Limiter<Stated<Names>> {
  return build("slidingLog", arguments, options);
}

/** Estimates a sliding window from two fixed ones, in constant memory. */
export function slidingCounter<Names extends string = never>(
  options: RateOptions & Naming<Names>,
): Limiter<Stated<Names>> {
  return build("slidingCounter", arguments, options);
}

/** Returns permits as the segment in which they were spent leaves the window. */
export function segmentedWindow<Names extends string = never>(
  options: SegmentedWindowOptions & Naming<Names>,
): Limiter<Stated<Names>> {
  return build("segmentedWindow", arguments, options);
}

/** A chain of two token buckets, with the units `requests` and `tokens`. */
export function dualBucket(options: DualBucketOptions): Limiter<"requests" | "tokens"> {
  return build("dualBucket", arguments, options);
}

/** Bounds the work in flight. A slot returns when its lease is released. */
export function concurrency<Names extends string = never>(
  options: ConcurrencyOptions & Naming<Names>,
): Limiter<Stated<Names>> {
  return build("concurrency", arguments, options);
}
