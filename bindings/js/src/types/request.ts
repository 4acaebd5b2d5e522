import type { Duration } from "./options.js";

/** A number of permits, or so many of each unit. */
export type Cost = number | Readonly<Record<string, number>>;

/** One key for every member that has `by`, or a key for each `by` name. */
export type Key = string | number | Readonly<Record<string, string | number | undefined>>;

export interface RequestOptions {
  /** 1 by default. 0 is a probe, which charges nothing. */
  cost?: Cost | undefined;
  key?: Key | undefined;
  /** A whole number; higher goes first. 0 by default. */
  priority?: number | undefined;
  /** The longest wait. */
  timeout?: Duration | undefined;
  signal?: AbortSignal | null | undefined;
}

/** A cost, or the full options. */
export type LimitRequest = number | RequestOptions;

export interface KeyOption {
  key?: Key | undefined;
}
