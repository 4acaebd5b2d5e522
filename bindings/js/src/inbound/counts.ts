// A named limiter's counts. Each list of limits is a chain of first-hit windows, and the maxima are its plan.

import { chain } from "../compose/chain.js";
import type { CounterOptions } from "../counter/types.js";
import { fixedWindow } from "../policies/factories.js";
import { distributed } from "../shared/distributed.js";
import type { DistributedOptions, SharedLimiter } from "../shared/types.js";
import type { Lease } from "../types/lease.js";
import type { Limiter } from "../types/limiter.js";
import type { Key } from "../types/request.js";
import { type Client, keyOr } from "./keys.js";
import type { LimitSettings } from "./limit.js";

/** A resolver may work out each request's window, so unused ones are dropped once there are so many lists. */
const MAX_LISTS = 1000;

interface Window {
  readonly limiter: Limiter;
  readonly by: string;
  /** A unit of its own lets a plan name it, and a lease refund it alone. */
  readonly unit: string;
  /** The first maximum that it met, for which a request needs no plan. */
  readonly max: number;
}

interface List {
  readonly limiter: Limiter | SharedLimiter;
  readonly windows: readonly Window[];
}

export interface Charge {
  readonly lease: Lease | Promise<Lease>;
  /** The unit of each limit. */
  readonly windows: readonly Pick<Window, "unit">[];
}

export class Counts {
  readonly #name: string;
  readonly #local: CounterOptions;
  readonly #sharing: DistributedOptions | undefined;
  readonly #lists = new Map<string, List>();
  /** In memory these have the counts, and lists that have a window in common share it. */
  readonly #windows = new Map<string, Window>();
  #sweepAt = MAX_LISTS;

  constructor(name: string, { keys, clock }: CounterOptions, sharing: DistributedOptions | undefined) {
    this.#name = name;
    this.#local = { keys, clock };
    this.#sharing = sharing;
    // A bad option must fail now, and not at the first request.
    this.#build([{ max: 1, windowMs: 1000 }]).limiter.close();
    for (const { limiter } of this.#windows.values()) limiter.close();
    this.#windows.clear();
  }

  /** Charges all the limits or none. */
  charge(limits: readonly LimitSettings[], client: Client): Charge {
    const { limiter, windows } = this.#listFor(limits);
    let key: Key = keyOr(limits[0]?.key, client);
    if (limits.length > 1) {
      key = {};
      for (const [at, { by }] of windows.entries())
        (key as Record<string, string>)[by] = keyOr(limits[at]?.key, client);
    }
    let plan: Record<string, number> | undefined;
    for (const [at, { max }] of limits.entries()) {
      const window = windows[at] as Window;
      if (max === window.max) continue;
      plan ??= {};
      plan[window.unit] = max;
    }
    return { lease: limiter.attempt(plan === undefined ? { key } : { key, plan }), windows };
  }

  #listFor(limits: readonly LimitSettings[]): List {
    let id = "";
    for (const { windowMs, hasBy } of limits) id += hasBy ? `${windowMs}b` : `${windowMs}c`;
    let list = this.#lists.get(id);
    if (list === undefined) {
      if (this.#lists.size >= this.#sweepAt) this.#sweep();
      list = this.#build(limits);
      this.#lists.set(id, list);
    }
    return list;
  }

  #build(limits: readonly LimitSettings[]): List {
    const sharing = this.#sharing;
    const windows = limits.map((limit, at) => {
      if (sharing === undefined) return this.#inMemory(limit, limits.slice(0, at));
      // Limits without `by` read one key, which lets a store spread their clients over its shards.
      return this.#window(limit, limit.hasBy ? `key${at}` : "client", `limit${at}`);
    });
    const members = windows.map(({ limiter }) => limiter);
    const all = chain(members, { name: this.#name });
    if (sharing === undefined) return { limiter: all, windows };
    // The maxima are left out, so that a user who changes tier keeps their count.
    const name = `${sharing.name}:${this.#name}:${limits.map(({ windowMs }) => windowMs).join("+")}`;
    try {
      return { limiter: distributed(all, { ...sharing, name }), windows };
    } finally {
      for (const limiter of [all, ...members]) limiter.close();
    }
  }

  /** Limits of one length in one list are told apart by their order. */
  #inMemory(limit: LimitSettings, earlier: readonly LimitSettings[]): Window {
    const id = `ms${limit.windowMs}n${earlier.filter(({ windowMs }) => windowMs === limit.windowMs).length}`;
    const window = this.#windows.get(id) ?? this.#window(limit, id, id);
    this.#windows.set(id, window);
    return window;
  }

  #window({ max, windowMs }: LimitSettings, by: string, unit: string): Window {
    const limiter = fixedWindow({ ...this.#local, limit: max, per: windowMs, align: "first-hit", by, unit });
    return { limiter, by, unit, max };
  }

  /** A list holds no count, so it can be built again. */
  #sweep(): void {
    for (const { limiter } of this.#lists.values()) limiter.close();
    this.#lists.clear();
    for (const [id, { limiter }] of this.#windows) {
      if (limiter.statistics().keys > 0) continue;
      limiter.close();
      this.#windows.delete(id);
    }
    this.#sweepAt = Math.max(MAX_LISTS, this.#windows.size);
  }
}
