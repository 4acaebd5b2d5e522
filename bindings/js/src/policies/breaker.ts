import { CoreLimiter } from "../engine/limiter.js";
import { refuseExtra } from "../input/arguments.js";
import { checkKeyToRead } from "../input/request.js";
import type { CircuitState } from "../types/events.js";
import type { Changes, Limiter } from "../types/limiter.js";
import type { CommonOptions, Duration } from "../types/options.js";
import type { Naming, Stated } from "../types/plan.js";
import type { KeyOption } from "../types/request.js";
import { writeKey } from "../wasm/frame.js";
import { create } from "./factories.js";

/** What `reconfigure` can change. */
export interface CircuitBreakerRules {
  /** How many failures trip it: in a row, or `within` a period. 5 by default, unless a ratio is the only rule. */
  failures?: number | undefined;
  within?: Duration | undefined;
  /** The share of the last `calls` (100) that trips it, once there have been `minimumCalls` (10). */
  failureRatio?: number | undefined;
  calls?: number | undefined;
  minimumCalls?: number | undefined;
  /** How long it stays open; 30 seconds by default. */
  cooldown?: Duration | undefined;
  /** The calls in flight while it is half-open; 1 by default. */
  trials?: number | undefined;
  /** The successful trials that close it; `trials` by default. */
  successes?: number | undefined;
}

export interface CircuitBreakerOptions extends CircuitBreakerRules, Omit<CommonOptions, "replenish"> {}

export interface CircuitBreaker<Names extends string = string> extends Limiter<Names> {
  state(options?: KeyOption): CircuitState;
  reconfigure(changes: CircuitBreakerRules & Changes): void;
}

class CoreBreaker extends CoreLimiter implements CircuitBreaker {
  state(options?: KeyOption): CircuitState {
    refuseExtra(arguments, 1, "state({ key })");
    const { runtime, id } = CoreLimiter.handleOf(this);
    const key = checkKeyToRead(options);
    const now = runtime.clock.now();
    return runtime.engine.circuit(id, writeKey(key), now) as CircuitState;
  }
}

/** Denies at once while the calls under its leases keep failing, and lets trials through after a cooldown. */
export function circuitBreaker<Names extends string = never>(
  options: CircuitBreakerOptions & Naming<Names> = {},
): CircuitBreaker<Stated<Names>> {
  refuseExtra(arguments, 1, "circuitBreaker(options)");
  return new CoreBreaker(create("circuitBreaker", options));
}
