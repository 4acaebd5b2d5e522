import { chain } from "../compose/chain.js";
import type { HitTableOptions } from "../counter/hit-table.js";
import { fixedWindow } from "../policies/factories.js";
import { distributed } from "../shared/distributed.js";
import type { DistributedOptions, SharedLimiter } from "../shared/types.js";
import type { Charge, Counts, Entry } from "./counts.js";

/** A resolver may give each user a maximum of their own. The counts are in the store, so dropping one loses none. */
const MAX_CHAINS = 1000;

type EntryShape = Pick<Entry, "max" | "windowMs" | "hasBy">;

/** Keeps a named limiter's counts in a store: each list of limits is a shared chain of fixed windows. */
export class SharedCounts implements Counts {
  readonly #name: string;
  readonly #local: HitTableOptions;
  readonly #sharing: DistributedOptions;
  readonly #chains = new Map<string, SharedLimiter>();

  constructor(name: string, { keys, clock }: HitTableOptions, sharing: DistributedOptions) {
    this.#name = name;
    this.#local = { keys, clock };
    this.#sharing = sharing;
    // A bad option must fail now, and not at the first request.
    this.#build([{ max: 1, windowMs: 1000, hasBy: false }]).close();
  }

  async charge(entries: readonly Entry[]): Promise<Charge> {
    const shared = this.#chainFor(entries);
    const key = Object.fromEntries(entries.map((entry, at) => [byOf(entry, at), entry.key]));
    const lease = await shared.attempt({ key });
    const refund = (refunded: readonly Entry[]): unknown => {
      if (refunded.length === entries.length) return lease.refund();
      const free = Object.fromEntries(refunded.map((entry) => [unitOf(entries.indexOf(entry)), 0]));
      return lease.settle(free);
    };
    return { lease, refund };
  }

  #chainFor(list: readonly EntryShape[]): SharedLimiter {
    const id = list.map(({ max, windowMs, hasBy }) => `${max} ${windowMs} ${hasBy}`).join();
    const found = this.#chains.get(id) ?? this.#build(list);
    this.#chains.delete(id);
    this.#chains.set(id, found);
    if (this.#chains.size > MAX_CHAINS) {
      const [staleId, stale] = this.#chains.entries().next().value as [string, SharedLimiter];
      this.#chains.delete(staleId);
      stale.close();
    }
    return found;
  }

  #build(list: readonly EntryShape[]): SharedLimiter {
    const members = list.map((shape, at) => {
      const window = { limit: shape.max, per: shape.windowMs, align: "first-hit" } as const;
      // A unit of its own lets a limit be refunded alone.
      return fixedWindow({ ...window, ...this.#local, by: byOf(shape, at), unit: unitOf(at) });
    });
    const definition = chain(members, { name: this.#name });
    for (const member of members) member.close();
    // The maxima are left out, so that a user who changes tier keeps their count.
    const name = `${this.#sharing.name}:${this.#name}:${list.map(({ windowMs }) => windowMs).join("+")}`;
    try {
      return distributed(definition, { ...this.#sharing, name });
    } finally {
      definition.close();
    }
  }
}

/** Limits without `by` read one key, which lets a store spread their clients over its shards. */
function byOf({ hasBy }: EntryShape, at: number): string {
  return hasBy ? `key${at}` : "client";
}

function unitOf(at: number): string {
  return `limit${at}`;
}
