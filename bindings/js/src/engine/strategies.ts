// A caller's own strategies for adaptive limits. The core cannot call them, so it leaves samples to take.

import { mustBe } from "../errors/bad-input.js";
import type { Engine } from "../wasm/instance.js";

/** One call's outcome, as an adaptive limit saw it. */
export interface AdaptiveSample {
  readonly failed: boolean;
  /** The key's limit when the outcome came. */
  readonly limit: number;
  /** The key's slots in use, with this call's. */
  readonly inFlight: number;
  /** The time from grant to outcome, unless the lease was released first. */
  readonly rttMs: number | undefined;
  /** Whether the call began before the limit was last lowered. */
  readonly stale: boolean;
}

/** Gives the new limit, or nothing to leave it. It is rounded away from the present one, within `min` and `max`. */
export type AdaptiveStrategy = (sample: AdaptiveSample) => number | undefined;

export type Strategies = readonly (readonly [member: bigint, strategy: AdaptiveStrategy])[];

export function runStrategies(engine: Engine, strategies: Strategies, now: number): void {
  // All are taken first, since a strategy may end another limiter's lease.
  const samples = [];
  for (let sample = engine.nextSample(); sample; sample = engine.nextSample()) samples.push(sample);
  for (const sample of samples) {
    try {
      const seen: AdaptiveSample = sample.observe();
      const limit = strategies.find(([member]) => member === sample.member())?.[1](seen);
      if (limit === undefined) continue;
      if (typeof limit !== "number" || Number.isNaN(limit)) {
        throw mustBe("invalid-option", "a strategy's answer", "a number", limit);
      }
      // Rounded down, a step of less than one slot would never grow the limit.
      engine.adapt(sample, limit > seen.limit ? Math.ceil(limit) : limit, now);
    } catch (error) {
      // The call that ended has its own result, which must not be lost.
      console.error("paceline: an adaptive strategy threw", error);
    } finally {
      sample.free();
    }
  }
}
