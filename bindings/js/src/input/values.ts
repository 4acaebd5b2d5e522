// Numbers, flags and durations that JavaScript reads itself. Text goes to the core's parser, so that it means here
// what it means in a limiter's options.

import { type Code, mustBe } from "../errors/bad-input.js";
import { wasm } from "../wasm/instance.js";
import { MAX_TEXT } from "./options.js";

/** A number, or the one in some text. Anything else is NaN, which no range admits. `name` is for an error. */
export function toNumber(value: unknown, code: Code, name: string): number {
  if (typeof value === "number") return value;
  if (typeof value !== "string" || value.length > MAX_TEXT) return Number.NaN;
  const core = wasm();
  try {
    return core.readNumber(name, value) ?? Number.NaN;
  } catch (error) {
    throw Object.assign(error as Error, { code });
  }
}

export function toWhole(value: unknown, code: Code, name: string, min = 0, max = Number.MAX_SAFE_INTEGER): number {
  const number = toNumber(value, code, name);
  if (Number.isInteger(number) && number >= min && number <= max) return number;
  throw mustBe(code, name, `a whole number from ${min} to ${max}`, value);
}

/** Turns "true" and "false" into booleans, and leaves anything else for the caller to check. */
export function parseFlag<Value>(value: Value): Value | boolean {
  const word = typeof value === "string" ? value.trim().toLowerCase() : undefined;
  return word === "true" || word === "false" ? word === "true" : value;
}

let lastText: string | undefined;
let lastMillis = 0;

/** The milliseconds in a duration that is not negative. `name` is for the error. */
export function toMillis(duration: unknown, name: string): number {
  if (typeof duration === "number" && duration >= 0) return duration;
  if (typeof duration !== "string" || duration.length > MAX_TEXT) {
    const accepted = 'a duration: milliseconds from 0 up, or text with a unit such as "250ms" or "1.5m"';
    throw mustBe("invalid-request", name, accepted, duration);
  }
  // A program tends to give the same timeout with every request.
  if (duration !== lastText) {
    lastMillis = wasm().readDuration(name, duration);
    lastText = duration;
  }
  return lastMillis;
}

/** The name of a key or a unit, as the core compares it. */
export function plainName(text: string | undefined): string | undefined {
  return text?.replace(/[\s_-]/g, "").toLowerCase();
}
