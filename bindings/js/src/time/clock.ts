import { mustBe } from "../errors/bad-input.js";
import type { Clock } from "../types/clock.js";

/** `setTimeout` fires at once on anything longer. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

const atImport = { Date, performance };

/** The globals as last seen. In Node, each look at `performance` would cost a third of reading it. */
const seen = {
  Date: undefined as unknown,
  setTimeout: undefined as unknown,
  origin: 0,
  source: performance as { now(): number },
};

function lookAtGlobals(): void {
  // Some fake timers replace `Date` and leave `performance` running.
  const followsDate = Date !== atImport.Date && performance === atImport.performance;
  seen.Date = Date;
  seen.setTimeout = setTimeout;
  seen.source = followsDate ? Date : performance;
  seen.origin = followsDate ? 0 : performance.timeOrigin;
}

/** Monotonic, counted from the Unix epoch, and following a test framework's fake timers. */
export const systemClock: Clock = {
  now(): number {
    if (Date !== seen.Date || setTimeout !== seen.setTimeout) lookAtGlobals();
    return seen.origin + seen.source.now();
  },

  setTimer(ms: number, fire: () => void): () => void {
    const timer = setTimeout(fire, ms);
    const clear = clearTimeout;
    return () => clear(timer);
  },
};

export function readClock(clock: unknown): Clock {
  if (clock === undefined) {
    // A new limiter may be the first of a test that has replaced only `performance`.
    seen.Date = undefined;
    return systemClock;
  }
  const { now, setTimer } = Object(clock) as Partial<Clock>;
  if (typeof now === "function" && typeof setTimer === "function") return clock as Clock;
  throw mustBe("invalid-option", '"clock"', "an object with now() and setTimer(ms, fire)", clock);
}

/** The time to anchor a snapshot to. The system's monotonic clock stands still while the machine sleeps. */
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
