// The platform's monotonic clock is precise, but stands still while the machine sleeps and ignores the time being
// set. This one runs on it, and jumps ahead whenever the wall clock has. It never jumps back, so a wall clock that
// steps back and then forward again only returns to where this one already is.

import type { Clock } from "../types/clock.js";

/** Reading the wall clock with every decision would slow it. */
const COMPARE_EVERY_MS = 1;
/** A smaller lead may be only the rounding that browsers give both clocks. */
const MIN_STEP_MS = 100;
/** The platform's timers stand still in sleep too, so a long one is a series of these. */
const MAX_SLEEP_MS = 1000;

interface Source {
  now(): number;
}

const atImport = { Date, performance, setTimeout };

/** The origin of each source that has jumped, kept while a test's fake stands in for it. */
const origins = new WeakMap<Source, number>();

/** The globals as last seen. In Node, each look at `performance` would cost a third of reading it. */
const seen = {
  Date: undefined as unknown,
  setTimeout: undefined as unknown,
  source: performance as Source,
  /** The time at the source's 0. */
  origin: 0,
  /** The source's reading from which the wall clock is worth another look. */
  compareAt: 0,
};

/** Called for each new limiter, which may be the first of a test that has replaced only `performance`. */
export function forgetGlobals(): void {
  seen.Date = undefined;
}

function lookAtGlobals(): void {
  // Some fake timers replace only one of the two clocks, and the other runs on.
  const [isDateNew, isPerformanceNew] = [Date !== atImport.Date, performance !== atImport.performance];
  const followsDate = isDateNew && !isPerformanceNew;
  // A test may have set its new fake clock back before the first reading.
  if (isDateNew && isPerformanceNew && !origins.has(performance))
    origins.set(performance, Date.now() - performance.now());
  seen.Date = Date;
  seen.setTimeout = setTimeout;
  seen.source = followsDate ? Date : performance;
  seen.origin = followsDate ? 0 : (origins.get(performance) ?? performance.timeOrigin);
  seen.compareAt = isDateNew === isPerformanceNew ? -Infinity : Infinity;
}

function followWallClock(): void {
  // In this order, a stall between the two readings cannot pass for a step.
  const wall = Date.now();
  const elapsed = seen.source.now();
  if (wall - elapsed > seen.origin + MIN_STEP_MS) {
    seen.origin = wall - elapsed;
    origins.set(seen.source, seen.origin);
  }
  // A fake `Date` can be set while its `performance` stands still.
  if (Date === atImport.Date) seen.compareAt = elapsed + COMPARE_EVERY_MS;
}

/** Fake timers never sleep, and a test that runs a day of them should not have to run 86,400. */
function areTimersFake(): boolean {
  // Those of vitest and jest carry their clock, and may have been installed before the import.
  return setTimeout !== atImport.setTimeout || "clock" in setTimeout;
}

/** Counts from the Unix epoch, never steps back, and follows a test framework's fake timers. */
export const systemClock: Clock = {
  now(): number {
    if (Date !== seen.Date || setTimeout !== seen.setTimeout) lookAtGlobals();
    const elapsed = seen.source.now();
    if (elapsed >= seen.compareAt) followWallClock();
    return seen.origin + elapsed;
  },

  setTimer(ms: number, fire: () => void): () => void {
    const [set, clear] = [setTimeout, clearTimeout];
    const due = ms > MAX_SLEEP_MS && !areTimersFake() ? systemClock.now() + ms : undefined;
    let timer: ReturnType<typeof set>;
    const sleep = (left: number): void => {
      if (due === undefined || left <= MAX_SLEEP_MS) timer = set(fire, Math.max(left, 0));
      else timer = set(() => sleep(Math.min(left - MAX_SLEEP_MS, Math.ceil(due - systemClock.now()))), MAX_SLEEP_MS);
    };
    sleep(ms);
    return () => clear(timer);
  },
};

/** A timer that does not keep the process running. */
export function inBackground(clock: Clock, ms: number, fire: () => void): () => void {
  if (clock !== systemClock) return clock.setTimer(ms, fire);
  const [timer, clear] = [setTimeout(fire, ms), clearTimeout];
  (Object(timer) as { unref?(): void }).unref?.();
  return () => clear(timer);
}
