import type { Clock } from "../types/clock.js";
import { MAX_TIMER_MS } from "./clock.js";

/** One timer for any number of waiters. It exists only while someone needs it. */
export class DeadlineTimer {
  /** When the timer was last set. */
  setAt = 0;
  readonly #clock: Clock;
  readonly #onDue: () => void;
  #deadline = Infinity;
  #cancel: (() => void) | undefined;
  /** While it fires, when the timer that fired was set. */
  #firedFrom = Number.NaN;

  constructor(clock: Clock, onDue: () => void) {
    this.#clock = clock;
    this.#onDue = onDue;
  }

  /** Fires at `deadline`, or earlier, which is harmless. Infinity turns it off. */
  set(deadline: number, now: number): void {
    if (deadline !== Infinity && deadline >= this.#deadline && this.#deadline > now) return;
    this.clear();
    if (deadline !== Infinity) this.#start(deadline, now);
  }

  // Apart from `set`, which would otherwise allocate this closure's variables at every call.
  #start(deadline: number, now: number): void {
    // A timer that came back without time passing would do so again, so ask for more.
    const extra = now === this.#firedFrom ? 1 : 0;
    const delay = Math.min(Math.max(Math.ceil(deadline - now), 1) + extra, MAX_TIMER_MS);
    let isCurrent = true;
    const cancel = this.#clock.setTimer(delay, () => {
      if (isCurrent) {
        this.#firedFrom = now;
        this.clear();
      }
      this.#onDue();
      this.#firedFrom = Number.NaN;
    });
    this.#deadline = deadline;
    this.setAt = now;
    this.#cancel = () => {
      isCurrent = false;
      cancel();
    };
  }

  clear(): void {
    this.#cancel?.();
    this.#cancel = undefined;
    this.#deadline = Infinity;
  }
}
