// What a chain knows of a caller's own limiters.

import { CoreLimiter } from "../engine/limiter.js";
import { badInput, mustBe } from "../errors/bad-input.js";
import { isRecord } from "../input/options.js";
import { checkPriority, requestCost } from "../input/request.js";
import { plainName } from "../input/values.js";
import type { Lease } from "../types/lease.js";
import type { LimiterRecord } from "../types/limiter.js";
import type { Key, RequestOptions } from "../types/request.js";

const FUNCTIONS = ["acquire", "attempt", "statistics", "replenish"] as const;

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

const ownMembers = new WeakMap<object, readonly LimiterRecord[]>();

export function noteOwnMembers(limiter: object, own: readonly LimiterRecord[]): void {
  if (own.length > 0) ownMembers.set(limiter, own);
}

/** A chain's own members, apart from those in partitions. */
export function ownMembersOf(limiter: object): readonly LimiterRecord[] {
  return ownMembers.get(limiter) ?? [];
}

export { plainName };

/** Leaves out the keys that a limiter of only built-in members does not read, where something beside it may. */
export function keyFor(limiter: object, key: Key | undefined): Key | undefined {
  if (!(limiter instanceof CoreLimiter)) return key;
  const { members, runtime, id, isAllBuiltIn } = CoreLimiter.handleOf(limiter);
  if (key === undefined || !isAllBuiltIn || runtime.engine.isFair(id)) return key;
  if (members.every((member) => member.by === undefined)) return undefined;
  const isRead = ([name]: [string, unknown]): boolean => members.some(({ by }) => plainName(by) === plainName(name));
  return isRecord(key) ? Object.fromEntries(Object.entries(key).filter(isRead)) : key;
}

/** A request as an own member gets it: with its cost, with numbers where the caller gave text, and with no plan. */
export function fullRequest({ plan: _, ...request }: RequestOptions): RequestOptions {
  const cost = requestCost(request);
  const full = { ...request, cost: typeof cost === "number" ? cost : Object.fromEntries(cost) };
  if (full.priority !== undefined) full.priority = checkPriority(full.priority);
  return full;
}
