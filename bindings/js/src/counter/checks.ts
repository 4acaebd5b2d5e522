// Checks of the arguments that counters, limits and middleware share.

import { mustBe } from "../errors/bad-input.js";
import { toWhole } from "../input/values.js";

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
