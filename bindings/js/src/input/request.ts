// Checks the types of what callers pass. What a value means for a limiter is for the core to check.

import { badInput, describe, mustBe, wrongType } from "../errors/bad-input.js";
import type { KeyOption, LimitRequest, RequestOptions } from "../types/request.js";
import { type CheckedCost, type CheckedKey, NONE } from "../wasm/frame.js";
import { isPlain, refuseUnknown } from "./options.js";
import { toMillis, toWhole } from "./values.js";

const NO_OPTIONS: RequestOptions = Object.freeze({});

export function requestOptions(request: LimitRequest | undefined): RequestOptions {
  const options = uncheckedOptions(request);
  checkFields(options);
  return options;
}

/** The request as an object. `checkFields` must see it before it is decided. */
export function uncheckedOptions(request: LimitRequest | undefined): RequestOptions {
  return typeof request === "object" && request !== null ? request : withoutFields(request);
}

export function checkFields(options: RequestOptions): void {
  if (options === NO_OPTIONS) return;
  let hasFields = false;
  for (const name in options) {
    if (name !== "key" && name !== "plan") checkField(name);
    hasFields = true;
  }
  if (!hasFields) withoutFields(options);
}

function withoutFields(request: unknown): RequestOptions {
  if (request === undefined) return NO_OPTIONS;
  if (typeof request === "number") return { cost: request };
  if (isPlain(request)) return request;
  throw wrongType("invalid-request", "a request", "a cost, or an object such as { cost, key }", request);
}

function checkField(name: string): void {
  if (name === "cost" || name === "priority" || name === "timeout" || name === "signal") return;
  const known = "cost, key, plan, priority, timeout, signal";
  throw badInput("invalid-request", `unknown request option ${describe(name)}; the options are: ${known}`);
}

export function requestCost({ cost }: RequestOptions): CheckedCost {
  return cost === undefined ? 1 : checkCost(cost);
}

function isCount(permits: unknown): permits is number {
  return Number.isSafeInteger(permits) && (permits as number) >= 0;
}

export function checkCost(cost: unknown): CheckedCost {
  if (!isPlain(cost)) return isCount(cost) ? cost : toWhole(cost, "invalid-request", "the cost");
  return Object.keys(cost).map((unit) => {
    const permits = cost[unit];
    return [unit, isCount(permits) ? permits : toWhole(permits, "invalid-request", `the cost in ${describe(unit)}`)];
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

/** The key of a call that only reads, such as a breaker's `state`. */
export function checkKeyToRead(options: KeyOption | undefined): CheckedKey {
  if (options === undefined) return undefined;
  if (!isPlain(options)) throw wrongType("invalid-request", "the options", "an object such as { key }", options);
  refuseUnknown(options, ["key"]);
  return checkKey(options.key);
}

/** The key of a control call. Leaving it out means everyone, so one that is given must be whole. */
export function checkKeyOption(options: KeyOption | undefined): CheckedKey {
  const key = checkKeyToRead(options);
  if (options === undefined || !("key" in options)) return key;
  if (key === undefined || (typeof key === "object" && key.length === 0)) {
    throw badInput("invalid-request", "the key is missing; leave it out to mean every key");
  }
  const lost = isPlain(options.key) && Object.entries(options.key).find(([, part]) => (part ?? null) === null);
  if (lost)
    throw badInput("invalid-request", `the key ${describe(lost[0])} is missing; give it, or leave its name out`);
  return key;
}

export function checkPriority(priority: unknown): number {
  return toWhole(priority, "invalid-request", "the priority", -(2 ** 31), 2 ** 31 - 1);
}

export function checkDelta(delta: unknown): number {
  return toWhole(delta, "invalid-request", "the delta", Number.MIN_SAFE_INTEGER);
}

export function checkTimeout(timeout: unknown): number {
  return timeout === Infinity ? NONE : toMillis(timeout, "the timeout");
}

export function checkSignal(signal: unknown): AbortSignal | undefined {
  if (signal === undefined || signal === null) return undefined;
  if (typeof (signal as AbortSignal).addEventListener === "function") return signal as AbortSignal;
  throw mustBe("invalid-request", "the signal", "an AbortSignal", signal);
}

export function checkFailure(kind: unknown): void {
  if (kind !== undefined && kind !== "throttled") {
    throw wrongType("invalid-request", "the kind of failure", '"throttled", or left out', kind);
  }
}
