// The options of control calls.

import { badInput, mustBe, wrongType } from "../errors/bad-input.js";
import type { ControlOptions, KeyOption, OverrideOptions } from "../types/request.js";
import { type CheckedKey, NONE } from "../wasm/frame.js";
import { clipped, isPlain, refuseUnknown } from "./options.js";
import { type CheckedPlan, checkPlan } from "./plan.js";
import { checkKeyOption } from "./request.js";
import { toMillis } from "./values.js";

/** Whom a control call means. */
export interface Target {
  /** As the caller gave it, for a partition's function `by`. */
  readonly options: KeyOption;
  readonly key: CheckedKey;
  readonly member?: string | undefined;
}

export const EVERYONE: Target = { options: {}, key: undefined };

/** `fields` are those that the call takes. */
export function checkTarget(given: ControlOptions | undefined, fields = ["key", "member"]): Target {
  if (given === undefined) return EVERYONE;
  if (!isPlain(given)) throw wrongType("invalid-request", "the options", "an object such as { key }", given);
  refuseUnknown(given, fields);
  const options = ("key" in given ? { key: given.key } : {}) as KeyOption;
  // Leaving it out means every member, so one that is lost must not.
  return { options, key: checkKeyOption(options), member: "member" in given ? checkName(given.member) : undefined };
}

export function checkName(name: unknown): string {
  if (typeof name === "string") return clipped(name);
  throw mustBe("invalid-request", "a member's name", "text", name);
}

export function checkOverride(given: unknown, options: OverrideOptions | undefined): [CheckedPlan, Target, number] {
  const plan = checkPlan(given);
  if (plan === undefined) throw badInput("invalid-request", "an override needs a plan; clearOverride removes one");
  const target = checkTarget(options, ["key", "expireAfter"]);
  const { expireAfter = Infinity } = options ?? {};
  return [plan, target, expireAfter === Infinity ? NONE : toMillis(expireAfter, '"expireAfter"')];
}

/** `reconfigure` changes every key, which a caller who gives one cannot mean. */
export function refuseKey(...given: unknown[]): void {
  if (given.some((options) => isPlain(options) && "key" in options)) {
    throw badInput("invalid-option", "reconfigure changes every key; to change one, use override(plan, { key })");
  }
}
