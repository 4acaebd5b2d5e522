import { timersDieWithRequests } from "../time/request-watch.js";
import type { Clock } from "../types/clock.js";

const STEPS = 4;

/** Calls that were made within a millisecond, and so share a timer. */
interface Group {
  readonly since: number;
  readonly calls: (((now: number) => void) | undefined)[];
  open: number;
  cancel(): void;
}

/**
 * Tells when a store has had its time to answer each call. The time passes in steps, each counted from the end of
 * the last, so a stall of the event loop uses up one step however long it lasts.
 */
export class Timeouts {
  readonly #clock: Clock;
  readonly #ms: number;
  readonly #canShare: boolean;
  #latest: Group | undefined;

  constructor(clock: Clock, ms: number) {
    this.#clock = clock;
    this.#ms = Math.ceil(ms);
    this.#canShare = !timersDieWithRequests(clock);
  }

  /** Returns what cancels it, which must be called once. */
  add(now: number, fire: (now: number) => void): () => void {
    const latest = this.#latest;
    const group = this.#canShare && latest?.open && now < latest.since + 1 ? latest : this.#start(now);
    const at = group.calls.push(fire) - 1;
    group.open++;
    return () => {
      group.calls[at] = undefined;
      if (--group.open === 0) group.cancel();
    };
  }

  #start(since: number): Group {
    const step = Math.ceil(this.#ms / STEPS);
    const wait = (left: number): void => {
      group.cancel = this.#clock.setTimer(Math.min(step, left), () => {
        if (left > step) return wait(left - step);
        if (this.#latest === group) this.#latest = undefined;
        for (const fire of group.calls) fire?.(this.#clock.now());
      });
    };
    const group: Group = { since, calls: [], open: 0, cancel() {} };
    wait(this.#ms);
    this.#latest = group;
    return group;
  }
}
