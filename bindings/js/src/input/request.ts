// Checks the types of what callers pass. What a value means for a limiter is for the core to check.

import { badInput, describe, mustBe } from "../errors/bad-input.js";
import type { KeyOption, LimitRequest, RequestOptions } from "../types/request.js";
import { type CheckedCost, type CheckedKey, NONE } from "../wasm/frame.js";
import { isPlain, refuseUnknown, toMillis } from "./options.js";

const NO_OPTIONS: RequestOptions = Object.freeze({});

export function requestOptions(request: LimitRequest | undefined): RequestOptions {
  if (typeof request !== "object" || request === null)
    return request === undefined ? NO_OPTIONS : withoutFields(request);
  let hasFields = false;
  for (const name in request) {
    if (name !== "key") checkField(name);
    hasFields = true;
  }
  return hasFields ? request : withoutFields(request);
}

function withoutFields(request: unknown): RequestOptions {
  if (typeof request === "number") return { cost: request };
  if (isPlain(request)) return request;
  throw mustBe("invalid-request", "a request", "a cost, or an object such as { cost, key }", request);
}

function checkField(name: string): void {
  if (name === "cost" || name === "priority" || name === "timeout" || name === "signal") return;
  const known = "cost, key, priority, timeout, signal";
  throw badInput("invalid-request", `unknown request option ${describe(name)}; the options are: ${known}`);
}

export function requestCost({ cost }: RequestOptions): CheckedCost {
  return cost === undefined ? 1 : checkCost(cost);
}

function checkPermits(permits: unknown, name: string): number {
  if (Number.isSafeInteger(permits) && (permits as number) >= 0) return permits as number;
  throw mustBe("invalid-request", name, `a whole number from 0 to ${Number.MAX_SAFE_INTEGER}`, permits);
}

export function checkCost(cost: unknown): CheckedCost {
  if (!isPlain(cost)) return checkPermits(cost, "the cost");
  return Object.keys(cost).map((unit) => {
    const permits = cost[unit];
    const isGood = Number.isSafeInteger(permits) && (permits as number) >= 0;
    return [unit, isGood ? (permits as number) : checkPermits(permits, `the cost in ${describe(unit)}`)];
  });
}

/** Ids often come as numbers, and 7 can only mean the key "7". */
function keyText(key: unknown, name?: string): string {
  if (typeof key === "string") return key;
  if (Number.isFinite(key) || typeof key === "bigint") return String(key);
  throw mustBe(
    "invalid-request",
    name === undefined ? "the key" : `the key ${describe(name)}`,
    "text or a number",
    key,
  );
}

export function checkKey(key: unknown): CheckedKey {
  return typeof key === "string" || key === undefined ? key : checkOtherKey(key);
}

function checkOtherKey(key: unknown): CheckedKey {
  // `Headers.get` gives null for a header that is missing.
  if (key === null) return undefined;
  if (!isPlain(key)) return keyText(key);
  const named: [string, string][] = [];
  for (const name of Object.keys(key)) {
    if (key[name] !== undefined && key[name] !== null) named.push([name, keyText(key[name], name)]);
  }
  return named;
}

/**
 * The key of a control call. Leaving it out means everyone, so one that came out empty is refused. Where
 * `readsKeys`, so is an undefined one.
 */
export function checkKeyOption(options: KeyOption | undefined, readsKeys = false): CheckedKey {
  if (options === undefined) return undefined;
  if (!isPlain(options)) throw mustBe("invalid-request", "the options", "an object such as { key }", options);
  refuseUnknown(options, ["key"]);
  const key = checkKey(options.key);
  const isLost = options.key === null || (readsKeys && key === undefined && "key" in options);
  if (isLost || (typeof key === "object" && key.length === 0)) {
    throw badInput("invalid-request", "the key is missing; leave it out to mean every key");
  }
  return key;
}

export function checkPriority(priority: unknown): number {
  if (typeof priority === "number" && (priority | 0) === priority) return priority;
  throw mustBe("invalid-request", "the priority", "a whole number from -2147483648 to 2147483647", priority);
}

export function checkTimeout(timeout: unknown): number {
  return timeout === Infinity ? NONE : toMillis(timeout, "the timeout");
}

export function checkSignal(signal: unknown): AbortSignal | undefined {
  if (signal === undefined || signal === null) return undefined;
  if (typeof (signal as AbortSignal).addEventListener === "function") return signal as AbortSignal;
  throw mustBe("invalid-request", "the signal", "an AbortSignal", signal);
}
