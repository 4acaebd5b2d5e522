import { CoreLimiter } from "../engine/limiter.js";
import { badInput, mustBe } from "../errors/bad-input.js";
import { refuseExtra } from "../input/arguments.js";
import { refuseKey } from "../input/control.js";
import { checkOptions } from "../input/options.js";
import type { Changes, Limiter } from "../types/limiter.js";
import type { ChainOptions } from "../types/options.js";
import type { Naming, Stated } from "../types/plan.js";
import { create } from "./factories.js";

/** Operations a second, or text: `rate[,burst[,verb]]`, such as `"1000,1.5,restart"`. */
export type PacerSpec = string | number;

export interface PacerTotals {
  /** The sum of every grant's time in the queue. */
  waitedMs: number;
  /** The sum of every grant's lag behind the schedule. */
  lagMs: number;
  /** How far behind the schedule is now. */
  backlogMs: number;
}

export interface Pacer<Names extends string = string> extends Limiter<Names> {
  /** Applies a spec, all at once. It is bound, so it can be handed to a control system as a callback. */
  readonly reconfigure: (spec: PacerSpec | Changes) => void;
  totals(): PacerTotals;
}

class CorePacer extends CoreLimiter implements Pacer {
  // A control system may pass its callback more, such as the value before.
  override readonly reconfigure = (spec: PacerSpec | Changes, ...extra: unknown[]): void => {
    refuseKey(...extra);
    CoreLimiter.prototype.reconfigure.call(
      this,
      typeof spec === "object" ? spec : ({ spec: checkSpec(spec) } as Changes),
    );
  };

  totals(): PacerTotals {
    refuseExtra(arguments, 0, "totals()");
    const { runtime, id } = CoreLimiter.handleOf(this);
    return runtime.engine.totals(id, runtime.clock.now());
  }
}

function checkSpec(spec: unknown): PacerSpec {
  if (typeof spec === "string" || typeof spec === "number") return spec;
  throw mustBe("invalid-option", "a pacer's spec", 'a rate, or text such as "1000,1.1,start"', spec);
}

/**
 * A load generator's limiter. Operation n is due at n / rate, so a caller that stalls falls behind,
 * sees that as `lagMs`, and catches up at no more than rate × burst.
 */
export function pacer<Names extends string = never>(
  spec: PacerSpec,
  options: ChainOptions & Pick<Naming<Names>, "name"> = {},
): Pacer<Stated<Names>> {
  refuseExtra(arguments, 2, "pacer(spec, options)");
  checkOptions(options);
  if ("spec" in options) throw badInput("invalid-option", "a pacer's spec is its first argument, and no option");
  return new CorePacer(create("pacer", { ...options, spec: checkSpec(spec) }));
}
