import { mustBe } from "../errors/bad-input.js";
import { refuseExtra } from "../input/arguments.js";
import { toMillis, toNumber } from "../input/values.js";
import type { Clock } from "../types/clock.js";
import type { Duration } from "../types/options.js";

interface ManualTimer {
  readonly due: number;
  readonly fire: () => void;
}

// Taken at import, before a test can fake it. `setTimeout` costs a millisecond a turn.
const schedule: (callback: () => void) => unknown = Reflect.get(globalThis, "setImmediate") ?? setTimeout;

function pendingPromises(): Promise<void> {
  return new Promise((resolve) => schedule(resolve));
}

/** A clock for tests, which moves only when told to. */
export class ManualClock implements Clock {
  #now: number;
  readonly #timers = new Set<ManualTimer>();

  /** @param start The first reading, in milliseconds. */
  constructor(start = 0) {
    this.#now = toNumber(start, "invalid-option", "the start");
    if (!Number.isFinite(this.#now) || this.#now < 0) {
      throw mustBe("invalid-option", "the start", "milliseconds from 0 up", start);
    }
  }

  now(): number {
    return this.#now;
  }

  setTimer(ms: number, fire: () => void): () => void {
    const timer = { due: this.#now + ms, fire };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  }

  /** Moves time on, firing each timer at its own time. No promise callback runs meanwhile. */
  advance(duration: Duration): void {
    refuseExtra(arguments, 1, "advance(duration)");
    const end = this.#endOf(duration);
    while (this.#step(end));
  }

  /** Like `advance`, but lets promise callbacks run before the first timer and after each. */
  async advanceAsync(duration: Duration): Promise<void> {
    refuseExtra(arguments, 1, "advanceAsync(duration)");
    const end = this.#endOf(duration);
    do await pendingPromises();
    while (this.#step(end));
  }

  #endOf(duration: Duration): number {
    const ms = toMillis(duration, "the time to advance by");
    if (ms === Infinity) throw mustBe("invalid-request", "the time to advance by", "finite", ms);
    return this.#now + ms;
  }

  /** Fires the next timer that is due by `end`, or else moves to `end`. Returns whether one fired. */
  #step(end: number): boolean {
    let next: ManualTimer | undefined;
    for (const timer of this.#timers) {
      if (timer.due <= end && (next === undefined || timer.due < next.due)) next = timer;
    }
    this.#now = Math.max(this.#now, next?.due ?? end);
    if (next === undefined) return false;
    this.#timers.delete(next);
    next.fire();
    return true;
  }
}
