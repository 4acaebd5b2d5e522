// Checks of the arguments that counters, limits and middleware share.

import { badInput, describe, mustBe } from "../errors/bad-input.js";
import { clipped } from "../input/options.js";
import { checkKey } from "../input/request.js";
import { toMillis, toNumber, toWhole } from "../input/values.js";

const MAX_WINDOW_MS = 36_525 * 86_400_000;

export function checkCount(count: unknown, name: string): number {
  return toWhole(count, "invalid-request", name);
}

export function checkWindow(windowMs: number, given: unknown): number {
  if (windowMs >= 1 && windowMs <= MAX_WINDOW_MS) return Math.round(windowMs);
  throw mustBe("invalid-request", "the window", "from 1 ms to 100 years", given);
}

export function checkFunction(given: unknown, name: string): void {
  if (typeof given !== "function") throw mustBe("invalid-option", name, "a function", given);
}

export function counterKey(key: unknown): string {
  const text = checkKey(key);
  if (typeof text === "string") return clipped(text);
  throw mustBe("invalid-request", "the key", "text or a number", key);
}

let lastWindow: unknown = "1m";
let lastWindowMs = 60_000;

/** A bare number could be in either unit: other durations are milliseconds, but `availableIn` answers in seconds. */
export function windowMs(window: unknown = "1m"): number {
  // A program tends to give the same window with every call.
  if (window === lastWindow) return lastWindowMs;
  const bare = toNumber(window, "invalid-request", "the window");
  if (bare > 0 && bare < Infinity) {
    const spellings = `"${bare}s" for seconds, or "${bare}ms" for milliseconds`;
    throw badInput("invalid-request", `the window is ambiguous: instead of ${describe(window)}, write ${spellings}`);
  }
  lastWindowMs = checkWindow(toMillis(window, "the window"), window);
  lastWindow = window;
  return lastWindowMs;
}
