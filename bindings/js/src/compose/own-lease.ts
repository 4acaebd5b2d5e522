import { CombinedLease } from "../engine/combined-lease.js";
import { mustBe } from "../errors/bad-input.js";
import { refuseExtra } from "../input/arguments.js";
import { checkOptions, refuseUnknown } from "../input/options.js";
import { toNumber } from "../input/values.js";
import type { Lease, Reason } from "../types/lease.js";

/** A granted lease for a limiter of one's own. `handBack` is called once, when it is released. */
export function granted(handBack?: () => void): Lease {
  refuseExtra(arguments, 1, "granted(handBack)");
  if (handBack !== undefined && typeof handBack !== "function") {
    throw mustBe("invalid-option", "handBack", "a function", handBack);
  }
  return new CombinedLease({}, handBack && [{ release: () => handBack() }]);
}

export interface Refusal {
  /** `"limited"` by default. */
  reason?: Reason | undefined;
  retryAfterMs?: number | undefined;
}

/** A refused lease for a limiter of one's own. */
export function refused(refusal: Refusal = {}): Lease {
  refuseExtra(arguments, 1, "refused({ reason, retryAfterMs })");
  checkOptions(refusal);
  refuseUnknown(refusal, ["reason", "retryAfterMs"]);
  const { reason = "limited", retryAfterMs: given } = refusal as Refusal;
  const retryAfterMs = given === undefined ? undefined : toNumber(given, "invalid-option", '"retryAfterMs"');
  if (typeof reason !== "string") throw mustBe("invalid-option", '"reason"', "text", reason);
  if (retryAfterMs !== undefined && !(Number.isFinite(retryAfterMs) && retryAfterMs >= 0)) {
    throw mustBe("invalid-option", '"retryAfterMs"', "milliseconds from 0 up", given);
  }
  return new CombinedLease({ reason, retryAfterMs: retryAfterMs && Math.ceil(retryAfterMs) });
}
