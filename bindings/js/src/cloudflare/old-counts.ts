// Release 0.1 had an operation of its own for counters. While it shares objects with this release, as in a gradual
// deployment, each side is spoken to in its own terms.

import type { SharedLimit, StoreOperation, StoreReading, StoreReply } from "../shared/store.js";

export interface Count {
  readonly type: "hit" | "read" | "clear";
  readonly key: string;
  readonly amount?: number;
  readonly windowMs?: number;
  readonly max?: number;
}

export interface CountReply {
  readonly counted: boolean;
  readonly count: number;
  readonly resetMs: number;
}

const NO_MAXIMUM = Number.MAX_SAFE_INTEGER;

const COUNTER: SharedLimit = {
  id: "counter.key..",
  name: "",
  unit: "",
  policy: "fixedWindow",
  options: { limit: NO_MAXIMUM, per: 60_000, align: "first-hit", by: "key" },
  isCounter: true,
};

/** What an old object is to do for an operation on a counter, if it has the means. */
export function toCount({ options }: SharedLimit, operation: StoreOperation): Count | undefined {
  const key = "keys" in operation ? operation.keys?.[0] : undefined;
  if (typeof key !== "string") return undefined;
  if (operation.type === "reset") return { type: "clear", key };
  if (operation.type !== "decide" && operation.type !== "peek") return undefined;
  const { limit: max = options.limit, per: windowMs = options.per ?? 0 } = operation.plans?.[0] ?? {};
  return { type: operation.type === "peek" ? "read" : "hit", key, amount: operation.costs[0] ?? 0, windowMs, max };
}

export function fromCountReply({ type, amount = 0, windowMs = 0, max = 0 }: Count, reply: CountReply): StoreReply {
  if (type === "clear") return {};
  const [cost, remaining] = [Math.max(amount, 1), Math.max(max - reply.count, 0)];
  const reading: StoreReading = {
    remaining,
    resetMs: reply.resetMs,
    waitMs: cost > remaining ? reply.resetMs : 0,
    used: reply.count,
    numbers: { limit: max, capacity: max, per: windowMs },
    ...(cost > max && { reason: "impossible" }),
  };
  const isGranted = type === "hit" && amount > 0 ? reply.counted : cost <= remaining;
  return { ...(isGranted && { grant: "0" }), pausedMs: 0, readings: [reading] };
}

/** What an old Worker means. */
export function fromCount({ type, key, amount = 0, windowMs = 1, max = NO_MAXIMUM }: Count) {
  const keys = [key];
  const operation: StoreOperation =
    type === "hit"
      ? { type: "decide", keys, costs: [amount], plans: [{ limit: max, per: windowMs }] }
      : { type: type === "read" ? "statistics" : "reset", keys };
  return { limits: [COUNTER], operation };
}

export function toCountReply({ grant, readings }: StoreReply): CountReply {
  const { used, remaining = NO_MAXIMUM, resetMs = 0, numbers } = readings?.[0] ?? {};
  return { counted: grant !== undefined, count: used ?? (numbers?.capacity ?? NO_MAXIMUM) - remaining, resetMs };
}
