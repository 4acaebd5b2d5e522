import type { LimiterHandle, Member } from "../engine/handle.js";
import { CoreLimiter } from "../engine/limiter.js";
import type { AdaptiveStrategy } from "../engine/strategies.js";
import { mustBe } from "../errors/bad-input.js";
import { refuseExtra } from "../input/arguments.js";
import { checkOptions } from "../input/options.js";
import { checkKeyToRead } from "../input/request.js";
import type { Changes, Limiter } from "../types/limiter.js";
import type { CommonOptions, Duration } from "../types/options.js";
import type { Naming, Stated } from "../types/plan.js";
import type { KeyOption } from "../types/request.js";
import { writeKey } from "../wasm/frame.js";
import { create } from "./factories.js";

/** What `reconfigure` can change. */
export interface AdaptiveTuning {
  /** The slots at first; 10 by default. */
  limit?: number | undefined;
  /** 1 by default. */
  min?: number | undefined;
  /** 100 by default. */
  max?: number | undefined;
  /** What a failure multiplies the limit by; 0.5 by default. */
  decrease?: number | undefined;
  /** Vegas grows while it estimates fewer calls than this in the server's queue; 3 by default. */
  alpha?: number | undefined;
  /** Vegas shrinks while it estimates more; twice `alpha` by default. */
  beta?: number | undefined;
  /** How often Vegas measures the shortest round trip anew; 30 seconds by default. */
  relearnAfter?: Duration | undefined;
  /** When a slot returns even though its lease was not released; never by default. */
  expireAfter?: Duration | undefined;
}

export interface AdaptiveConcurrencyOptions extends AdaptiveTuning, Omit<CommonOptions, "replenish"> {
  /** `"aimd"` by default. */
  strategy?: "aimd" | "vegas" | AdaptiveStrategy | undefined;
}

export interface AdaptiveConcurrency<Names extends string = string> extends Limiter<Names> {
  /** The number of slots at present. */
  currentLimit(options?: KeyOption): number;
  reconfigure(changes: AdaptiveTuning & Changes): void;
}

/** The core's `"custom"` stands for a function, so a caller may not name it. */
function checkBuiltIn(strategy: unknown): void {
  if (strategy !== undefined && !(typeof strategy === "string" && /^\s*(aimd|vegas)\s*$/i.test(strategy))) {
    throw mustBe("invalid-option", '"strategy"', '"aimd", "vegas" or a function', strategy);
  }
}

class CoreAdaptive extends CoreLimiter implements AdaptiveConcurrency {
  currentLimit(options?: KeyOption): number {
    refuseExtra(arguments, 1, "currentLimit({ key })");
    const { runtime, id } = CoreLimiter.handleOf(this);
    return runtime.engine.adaptiveLimit(id, writeKey(checkKeyToRead(options))) as number;
  }

  override reconfigure(changes: Changes, ...extra: []): void {
    checkOptions(changes);
    checkBuiltIn(changes.strategy);
    super.reconfigure(changes, ...extra);
  }
}

/** Concurrency slots whose number follows the outcomes and round trips of the calls that use them. */
export function adaptiveConcurrency<Names extends string = never>(
  options: AdaptiveConcurrencyOptions & Naming<Names> = {},
): AdaptiveConcurrency<Stated<Names>> {
  refuseExtra(arguments, 1, "adaptiveConcurrency(options)");
  checkOptions(options);
  const { strategy } = options as AdaptiveConcurrencyOptions;
  if (typeof strategy !== "function") {
    checkBuiltIn(strategy);
    return new CoreAdaptive(create("adaptiveConcurrency", options));
  }
  const onOpen = (handle: LimiterHandle, { id }: Member): void => {
    handle.strategies = [[id, strategy]];
  };
  return new CoreAdaptive(create("adaptiveConcurrency", { ...options, strategy: "custom" }, { onOpen }));
}
