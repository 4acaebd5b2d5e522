import type { LimitReading, Reason } from "../types/lease.js";
import type { Portions, Schema } from "./schema.js";
import { StoreError, type StoreReading, type StoreReply } from "./store.js";

/** What a lease says of the limits. */
export interface Summary {
  readonly reason: Reason | undefined;
  readonly retryAfterMs: number | undefined;
  readonly limits: readonly LimitReading[];
  /** The reading that speaks for the whole. */
  readonly reading: LimitReading;
}

/** The readings of a reply, which a store of the user's own may have got wrong. */
export function readingsOf(schema: Schema, reply: StoreReply): readonly StoreReading[] {
  const readings = reply?.readings;
  if (readings?.length !== schema.members.length || readings.includes(null)) {
    throw new StoreError("store-failed", "the store's reply lacks a reading for some limit");
  }
  return readings as readonly StoreReading[];
}

/** Words a store's figures as the core would have. */
export function summaryOf(schema: Schema, { costs }: Portions, reply: StoreReply): Summary {
  const readings = readingsOf(schema, reply);
  const limits = schema.members.map(({ name, limit }, at) => {
    const { remaining, resetMs } = readings[at] as StoreReading;
    return { name, limit, remaining, resetMs };
  });
  if (reply.grant !== undefined) {
    return { reason: undefined, retryAfterMs: undefined, limits, reading: tightest(limits, costs) };
  }
  const full = limits[readings.findIndex(({ reason }) => reason === "keys-full")];
  if (full !== undefined) return { reason: "keys-full", retryAfterMs: undefined, limits, reading: full };
  const { pausedMs = 0 } = reply;
  const retryAfterMs = Math.max(pausedMs, ...readings.map(({ waitMs }) => waitMs));
  const isPaused = pausedMs > 0 || readings.some(({ reason }) => reason === "paused");
  const longest = pausedMs === retryAfterMs ? undefined : readings.findIndex(({ waitMs }) => waitMs === retryAfterMs);
  const reading = limits[longest ?? -1] ?? tightest(limits, costs);
  return { reason: isPaused ? "paused" : "limited", retryAfterMs, limits, reading };
}

/** A summary for which the store gave no figures. */
export function summaryWithoutReply(schema: Schema, { costs }: Portions, reason: Reason | undefined): Summary {
  const limits = schema.members.map(({ name, limit, capacity }) => ({
    name,
    limit,
    remaining: reason === undefined ? capacity : 0,
    resetMs: undefined,
  }));
  return { reason, retryAfterMs: undefined, limits, reading: tightest(limits, costs) };
}

/** The first member for which the cost is too large, or -1. */
export function impossibleAt(schema: Schema, { costs }: Portions): number {
  return schema.members.findIndex(({ capacity }, at) => costs[at] !== null && Math.max(costs[at] ?? 0, 1) > capacity);
}

function tightest(limits: readonly LimitReading[], costs: Portions["costs"]): LimitReading {
  let least: LimitReading | undefined;
  for (let at = 0; at < limits.length; at++) {
    const reading = limits[at] as LimitReading;
    if (costs[at] !== null && (least === undefined || reading.remaining < least.remaining)) least = reading;
  }
  return least ?? (limits[0] as LimitReading);
}
