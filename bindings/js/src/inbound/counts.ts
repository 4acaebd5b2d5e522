import { HitTable, type HitTableOptions } from "../counter/hit-table.js";
import { CombinedLease } from "../engine/combined-lease.js";
import type { Lease } from "../types/lease.js";

/** One `Limit` of a request. */
export interface Entry {
  /** Tells it from the other limits of its list, and does not change with its maximum. */
  readonly id: string;
  readonly key: string;
  readonly hasBy: boolean;
  readonly max: number;
  readonly windowMs: number;
}

export interface Charge {
  readonly lease: Lease;
  /** Gives back what some of the entries were charged. */
  refund(entries: readonly Entry[]): unknown;
}

/** Where one named limiter keeps its counts. */
export interface Counts {
  /** Charges all entries or none. */
  charge(entries: readonly Entry[]): Charge | Promise<Charge>;
}

const tableKey = ({ id, key }: Entry): string => `${id}:${key}`;

export class MemoryCounts implements Counts {
  readonly #name: string;
  readonly #table: HitTable;

  constructor(name: string, options: HitTableOptions) {
    this.#name = name;
    this.#table = new HitTable(options);
  }

  charge(entries: readonly Entry[]): Charge {
    const budgets = entries.map((entry) => ({ key: tableKey(entry), max: entry.max, windowMs: entry.windowMs }));
    const { reason, serial, limits, decisive } = this.#table.attempt(budgets, this.#name);
    let isSettled = false;
    const refund = (refunded: readonly Entry[]): void => {
      if (!isSettled) for (const entry of refunded) this.#table.refund(tableKey(entry), serial);
      isSettled = true;
    };
    if (reason === undefined) {
      const part = { release() {}, refund: () => refund(entries) };
      return { lease: new CombinedLease({ ...decisive, limits }, [part]), refund };
    }
    const retryAfterMs = reason === "limited" ? decisive.resetMs : undefined;
    return { lease: new CombinedLease({ ...decisive, limits, reason, retryAfterMs }), refund };
  }
}
