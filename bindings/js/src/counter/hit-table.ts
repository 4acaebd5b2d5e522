import type { Counter as CoreCounter } from "../../wasm/paceline.js";
import { closedError, mustBe } from "../errors/bad-input.js";
import { flatten } from "../input/options.js";
import { readClock } from "../time/clock.js";
import type { Clock } from "../types/clock.js";
import type { LimitReading, Reason } from "../types/lease.js";
import type { KeysOptions } from "../types/options.js";
import { reasons, wasm } from "../wasm/instance.js";
import { escapeKey } from "../wasm/key-escapes.js";

export interface HitTableOptions {
  keys?: KeysOptions | undefined;
  clock?: Clock | undefined;
}

/** So many hits of one key in a window. */
export interface Budget {
  readonly key: string;
  readonly max: number;
  readonly windowMs: number;
}

export interface Attempt {
  /** Why it was denied, if it was. */
  readonly reason: Reason | undefined;
  /** Names the grant to `refund`. */
  readonly serial: number;
  readonly limits: readonly LimitReading[];
  readonly decisive: LimitReading;
}

/** The core's counter, on a clock. It takes arguments that have been checked. */
export class HitTable {
  readonly clock: Clock;
  #core: CoreCounter | undefined;
  #isSeeded = false;

  constructor({ keys, clock }: HitTableOptions) {
    this.clock = readClock(clock);
    this.#core = new (wasm().Counter)(flatten({ keys }));
  }

  hit(key: string, hits: number, windowMs: number): number {
    return this.open().hit(escapeKey(key), hits, windowMs, this.#now());
  }

  /** Counts a hit in every budget or in none. `name` is for the readings. */
  attempt(budgets: readonly Budget[], name?: string): Attempt {
    const keys = budgets.map(({ key }) => escapeKey(key));
    const pairs = new Float64Array(2 * budgets.length);
    for (const [at, { max, windowMs }] of budgets.entries()) pairs.set([max, windowMs], 2 * at);
    const numbers = this.open().attempt(keys, pairs, this.#now());
    const limits = budgets.map(({ max }, at) => {
      const reset = numbers[2 * at + 4] as number;
      const remaining = numbers[2 * at + 3] as number;
      return { name, limit: max, remaining, resetMs: Number.isNaN(reset) ? undefined : reset };
    });
    const [code = 0, serial = 0, decisive = 0] = numbers;
    return { reason: reasons[code], serial, limits, decisive: limits[decisive] as LimitReading };
  }

  refund(key: string, serial: number): void {
    this.open().refund(escapeKey(key), serial, this.#now());
  }

  attempts(key: string): number {
    return this.open().attempts(escapeKey(key), this.#now());
  }

  resetMs(key: string): number {
    return this.open().availableIn(escapeKey(key), this.#now());
  }

  clear(key: string): void {
    this.open().clear(escapeKey(key));
  }

  close(): void {
    this.#core?.free();
    this.#core = undefined;
  }

  /** Seeds at first use, and no sooner: a Worker has no randomness at module scope. */
  open(): CoreCounter {
    if (this.#core === undefined) throw closedError();
    if (!this.#isSeeded) this.#core.seed(crypto.getRandomValues(new BigUint64Array(1))[0] as bigint);
    this.#isSeeded = true;
    return this.#core;
  }

  #now(): number {
    const now = this.clock.now();
    if (Number.isFinite(now)) return now;
    throw mustBe("invalid-request", "the clock's now()", "a number of milliseconds", now);
  }
}
