import { mustBe } from "../errors/bad-input.js";
import type { Clock } from "../types/clock.js";
import { forgetGlobals, systemClock } from "./system-clock.js";

/** `setTimeout` fires at once on anything longer. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

export function readClock(clock: unknown): Clock {
  if (clock === undefined) {
    forgetGlobals();
    return systemClock;
  }
  const { now, setTimer } = Object(clock) as Partial<Clock>;
  if (typeof now === "function" && typeof setTimer === "function") return clock as Clock;
  throw mustBe("invalid-option", '"clock"', "an object with now() and setTimer(ms, fire)", clock);
}

/** The time to anchor a snapshot to. The system clock is ahead of the wall clock once that has stepped back. */
export function wallTime(clock: Clock): number {
  return clock === systemClock ? Date.now() : clock.now();
}

/** Calls `fire` once `ms` have really passed, however long that is and however early timers fire. */
export function after(clock: Clock, ms: number, fire: () => void): () => void {
  const due = clock.now() + ms;
  let cancel: () => void;
  const wait = (left: number): void => {
    cancel = clock.setTimer(Math.min(Math.ceil(left), MAX_TIMER_MS), () => {
      const stillLeft = due - clock.now();
      // A timer that came back without time passing would do so again, so ask for more.
      if (stillLeft > 0) wait(stillLeft < left ? stillLeft : stillLeft + 1);
      else fire();
    });
  };
  wait(ms);
  return () => cancel();
}
