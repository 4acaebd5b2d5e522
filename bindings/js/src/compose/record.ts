// Asking limiters that the core does not hold: a caller's own, and the partitions of `partitioned`.

import { CoreLimiter } from "../engine/limiter.js";
import { badInput, mustBe } from "../errors/bad-input.js";
import { isRecord } from "../input/options.js";
import { checkCost, checkKey, checkPriority, checkSignal, checkTimeout, requestOptions } from "../input/request.js";
import type { Lease } from "../types/lease.js";
import type { LimiterRecord, Statistics } from "../types/limiter.js";
import type { Cost, Key, LimitRequest, RequestOptions } from "../types/request.js";

const FUNCTIONS = ["acquire", "attempt", "statistics", "replenish"] as const;
const COUNTS = ["queued", "succeeded", "failed", "waiting", "running", "keys", "evicted"] as const;

export function checkRecord(record: unknown): LimiterRecord {
  if (!isRecord(record)) throw mustBe("invalid-option", "a member", "a limiter", record);
  const missing = FUNCTIONS.find((name) => typeof record[name] !== "function");
  if (missing !== undefined) {
    throw badInput("invalid-option", `a member lacks the function "${missing}"; a limiter has ${FUNCTIONS.join(", ")}`);
  }
  return record as unknown as LimiterRecord;
}

export function checkLease(lease: unknown): Lease {
  if (
    isRecord(lease) &&
    typeof lease.granted === "boolean" &&
    (!lease.granted || typeof lease.release === "function")
  ) {
    return lease as unknown as Lease;
  }
  throw mustBe("invalid-request", "a member's answer", "a lease, such as granted() and refused() make", lease);
}

/** The request as own limiters get it: an object, checked, and with its cost. */
export function fullRequest(request: LimitRequest | undefined): RequestOptions {
  const options = requestOptions(request);
  const { cost = 1, key, priority = 0, timeout = 0, signal } = options;
  const permits = checkCost(cost);
  checkKey(key);
  const rank = checkPriority(priority);
  checkTimeout(timeout);
  checkSignal(signal);
  const numbers = typeof permits === "number" ? permits : Object.fromEntries(permits);
  return { ...options, cost: numbers, ...(rank !== priority && { priority: rank }) };
}

/** The name of a key or a unit, as the core compares it. */
export function plainName(text: string | undefined): string | undefined {
  return text?.replace(/[\s_-]/g, "").toLowerCase();
}

/** Whether a member of a built-in limiter has this `by` or `unit`. */
function reads(limiter: CoreLimiter, field: "by" | "unit", name: string): boolean {
  return CoreLimiter.handleOf(limiter).members.some((member) => plainName(member[field]) === plainName(name));
}

function onlyRead<Value>(
  limiter: CoreLimiter,
  field: "by" | "unit",
  named: Readonly<Record<string, Value>>,
): Record<string, Value> {
  return Object.fromEntries(Object.entries(named).filter(([name]) => reads(limiter, field, name)));
}

/** Leaves out the keys that a built-in limiter does not read, where something beside it may. */
export function keyFor(limiter: unknown, key: Key | undefined): Key | undefined {
  if (!(limiter instanceof CoreLimiter)) return key;
  const { members, runtime, id } = CoreLimiter.handleOf(limiter);
  if (key === undefined || runtime.engine.isFair(id)) return key;
  if (members.every((member) => member.by === undefined)) return undefined;
  return isRecord(key) ? (onlyRead(limiter, "by", key) as Key) : key;
}

/** What a built-in limiter's members read of a control call's key, if anything. */
export function keyReadBy(limiter: CoreLimiter, key: Key): Key | undefined {
  if (!isRecord(key)) return CoreLimiter.handleOf(limiter).members.some(({ by }) => by !== undefined) ? key : undefined;
  const read = onlyRead(limiter, "by", key);
  return Object.keys(read).length > 0 ? (read as Key) : undefined;
}

export function costFor(limiter: CoreLimiter, cost: Cost): Cost {
  return typeof cost === "number" ? cost : onlyRead(limiter, "unit", cost);
}

/** The least availability, and the sum of each count. */
export function sumStatistics(parts: Iterable<Partial<Statistics>>): Statistics {
  const sum = { available: Infinity, queued: 0, succeeded: 0, failed: 0, waiting: 0, running: 0, keys: 0, evicted: 0 };
  for (const part of parts) {
    sum.available = Math.min(sum.available, part.available ?? Infinity);
    for (const count of COUNTS) sum[count] += part[count] ?? 0;
  }
  return sum;
}
