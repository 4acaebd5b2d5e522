import type { Duration } from "./options.js";
import type { Plan } from "./plan.js";

/** A number of permits, or so many of each unit. */
export type Cost = number | Readonly<Record<string, number>>;

/** One key for every member that has `by`, or a key for each `by` name. */
export type Key = string | number | Readonly<Record<string, string | number | undefined>>;

export interface RequestOptions<Given = Plan> {
  /** 1 by default. 0 is a probe, which charges nothing. */
  cost?: Cost | undefined;
  key?: Key | undefined;
  /** Numbers for this request, in place of the limiter's. Usage belongs to the key, whatever the plan. */
  plan?: Given | null | undefined;
  /** A whole number; higher goes first. 0 by default. */
  priority?: number | undefined;
  /** The longest wait. */
  timeout?: Duration | undefined;
  signal?: AbortSignal | null | undefined;
}

/** A cost, or the full options. */
export type LimitRequest<Given = Plan> = number | RequestOptions<Given>;

export interface KeyOption {
  key?: Key | undefined;
}

export interface ControlOptions<Name extends string = string> extends KeyOption {
  /** Acts on the member with this name, or else with this unit, and on no other. */
  member?: Name;
}

export interface OverrideOptions extends KeyOption {
  /** How long it lasts; until it is cleared by default. */
  expireAfter?: Duration | undefined;
}
