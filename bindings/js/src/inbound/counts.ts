// A named limiter's counts: a list of first-hit windows for each shape of limits that its resolver gives.

import type { NamedList } from "../../wasm/paceline.js";
import type { CounterOptions } from "../counter/types.js";
import type { DistributedOptions, SharedLease } from "../shared/types.js";
import { readClock } from "../time/clock.js";
import type { Clock } from "../types/clock.js";
import type { Lease } from "../types/lease.js";
import type { RequestOptions } from "../types/request.js";
import { wasm } from "../wasm/instance.js";
import { escapeKey } from "../wasm/key-escapes.js";
import { Directory } from "./directory.js";
import { FormerCounts } from "./former-counts.js";
import { type Client, keyOr } from "./keys.js";
import type { LimitSettings } from "./limit.js";
import {
  type Decider,
  type List,
  layoutOf,
  listInMemory,
  listInStore,
  type MemoryWindows,
  type Window,
} from "./named-list.js";

/** A resolver may work out each request's window, so unused ones are dropped once there are so many lists. */
const MAX_LISTS = 1000;
/** How often a list is entered in the directory, which a store may have lost. */
const ENTER_EVERY_MS = 60_000;

/** What a resolver gave. */
export interface Given {
  readonly limits: readonly LimitSettings[];
  /** For each limit, how many entries before it were none; absent if the resolver gave one limit alone. */
  readonly gaps: readonly number[] | undefined;
}

export interface Charge {
  readonly lease: Lease;
  readonly windows: readonly Window[];
  /** The key of each limit. */
  readonly keys: readonly string[];
  readonly isPlain: boolean;
}

interface Entry {
  readonly list: List;
  readonly records: readonly string[];
  readonly formerSpanMs: number;
  decider: Decider;
  enterAt: number;
  /** Whether the store has known the list so briefly that release 0.1 may have left counts of it. */
  isRecent: boolean;
}

export class Counts {
  readonly clock: Clock;
  readonly #name: string;
  readonly #local: CounterOptions;
  readonly #sharing: DistributedOptions | undefined;
  readonly #directory: Directory | undefined;
  readonly #formerCounts = new FormerCounts();
  readonly #entries = new Map<string | number, Entry>();
  readonly #inMemory: MemoryWindows = new Map();
  /** The lists that have been swept. In memory, their windows may still have counts. */
  #swept: readonly Window[] = [];
  #sweepAt = MAX_LISTS;

  constructor(name: string, { keys, clock }: CounterOptions, sharing: DistributedOptions | undefined) {
    this.clock = readClock(clock);
    this.#name = name;
    this.#local = { keys, clock };
    this.#sharing = sharing;
    // A bad option must fail now, and not at the first request.
    this.#entryFor({ limits: [{ max: 1, windowMs: 1000 }], gaps: undefined });
    this.#sweep();
    this.#directory = sharing && new Directory(name, clock, sharing);
  }

  /** Charges all the limits or none. `cost` is for those that have none of their own. */
  charge(given: Given, client: Client, cost: number | undefined): Charge | Promise<Charge> {
    const { limits } = given;
    const keys = limits.map(({ key }) => keyOr(key, client));
    const entry = this.#entryFor(given);
    if (this.#directory !== undefined) return this.#chargeStore(entry, limits, keys, cost);
    const { windows, attempt, isPlain } = entry.decider;
    return { lease: attempt(this.#requestFor(windows, limits, keys, cost)) as Lease, windows, keys, isPlain };
  }

  async #chargeStore(entry: Entry, limits: Given["limits"], keys: readonly string[], cost?: number): Promise<Charge> {
    const { current, withFormer } = entry.list;
    const chargeOn = async ({ windows, attempt }: Decider): Promise<Charge> => {
      const lease = await attempt(this.#requestFor(windows, limits, keys, cost));
      return { lease, windows, keys, isPlain: false };
    };
    const { decider } = entry;
    let charge = await chargeOn(decider);
    if ((charge.lease as SharedLease).degraded) return charge;
    const now = this.clock.now();
    const isDue = now >= entry.enterAt;
    if (isDue && (await this.#enter(entry, now))) {
      await charge.lease.refund();
      charge = await chargeOn(decider);
    }
    if (withFormer === undefined || decider !== current || !entry.isRecent || !charge.lease.granted) return charge;
    // Processes of release 0.1 may still be running, so a client is looked up again now and then.
    const former = withFormer.windows.filter(({ isFormer }) => isFormer);
    if (!(await this.#formerCounts.has(former, keys, isDue))) return charge;
    entry.decider = withFormer;
    await charge.lease.refund();
    return chargeOn(withFormer);
  }

  #requestFor(windows: readonly Window[], limits: Given["limits"], keys: readonly string[], cost?: number) {
    const request: RequestOptions = { key: keys[0], cost: limits[0]?.cost ?? cost };
    if (keys.length > 1 && keys.some((key) => key !== request.key)) {
      request.key = Object.fromEntries(windows.map(({ by, limit }) => [by, keys[limit] as string]));
    }
    if (limits.length > 1 && limits.some((limit) => (limit.cost ?? cost) !== request.cost)) {
      request.cost = Object.fromEntries(windows.map(({ unit, limit }) => [unit, limits[limit]?.cost ?? cost ?? 1]));
    }
    let plan: Record<string, number> | undefined;
    for (const window of windows) {
      const { max } = limits[window.limit] as LimitSettings;
      // In a store a key remembers its plan, which tells other processes its maximum.
      if (max === window.max && this.#sharing === undefined) continue;
      plan ??= {};
      plan[window.unit] = max;
    }
    return plan === undefined ? request : { ...request, plan };
  }

  /** Makes a list known before any request has it. */
  expect(given: Given): void {
    this.#entryFor(given);
  }

  /** Every window that may have a count, from this process's lists and the store's. */
  async windows(): Promise<Window[]> {
    for (const record of (await this.#directory?.records()) ?? []) {
      const list = this.#entries.has(record) ? undefined : wasm().NamedList.parse(record);
      if (list !== undefined) this.#entries.set(record, this.#build(list, !record.includes(",")));
    }
    const lists = Array.from(this.#entries.values(), ({ list }) => (list.withFormer ?? list.current).windows);
    return [...lists.flat(), ...this.#swept];
  }

  /** Gives whether the list is new to the store, and may have been given pauses. */
  async #enter(entry: Entry, now: number): Promise<boolean> {
    const knownMs = await this.#directory?.enter(entry.records);
    if (knownMs === undefined) return false;
    entry.isRecent = knownMs <= entry.formerSpanMs;
    if (!entry.isRecent) entry.decider = entry.list.current;
    // The process that entered it first may not have applied them yet.
    const isPaused =
      knownMs < ENTER_EVERY_MS &&
      (await (this.#directory as Directory).applyPauses(entry.list.current.windows).catch(() => false));
    // Only now, so that requests which arrive meanwhile also hear of pauses.
    entry.enterAt = now + ENTER_EVERY_MS;
    return isPaused;
  }

  #entryFor(given: Given): Entry {
    const id = idOf(given);
    let entry = this.#entries.get(id);
    if (entry === undefined) {
      if (this.#entries.size >= this.#sweepAt) this.#sweep();
      entry = this.#build(coreListOf(given), given.gaps === undefined);
      this.#entries.set(id, entry);
    }
    return entry;
  }

  #build(core: NamedList, isAlone: boolean): Entry {
    const sharing = this.#sharing;
    const layout = layoutOf(core, sharing?.name ?? "", this.#name, isAlone);
    const [records, formerSpanMs] = [core.records(isAlone), core.formerSpanMs()];
    core.free();
    const list = sharing
      ? listInStore(layout, this.#local, sharing)
      : listInMemory(layout, this.#local, this.#inMemory);
    return { list, records, formerSpanMs, decider: list.current, enterAt: -Infinity, isRecent: true };
  }

  /** A list holds no count, so it can be built again. */
  #sweep(): void {
    const windows = [...this.#swept, ...[...this.#entries.values()].flatMap(({ list }) => list.current.windows)];
    for (const { list } of this.#entries.values()) list.close();
    this.#entries.clear();
    for (const [unit, { owner }] of this.#inMemory) {
      if (owner.statistics().keys > 0) continue;
      owner.close();
      this.#inMemory.delete(unit);
    }
    const live = windows.filter(({ unit }) => this.#inMemory.has(unit));
    this.#swept = [...new Map(live.map((window) => [window.unit, window])).values()];
    this.#sweepAt = Math.max(MAX_LISTS, this.#inMemory.size);
  }
}

/** The same for all requests whose limits have the same counts. */
function idOf(given: Given): string | number {
  const { limits, gaps } = given;
  const { windowMs, hasBy, key, name } = limits[0] as LimitSettings;
  if (gaps === undefined && name === undefined) return windowMs * 4 + (key ? 2 : hasBy ? 1 : 0);
  let id = gaps === undefined ? "!" : "";
  for (const [at, limit] of limits.entries()) {
    // Only among limits of one window do the keys and maxima matter.
    if (limits.findIndex((other) => other.windowMs === limit.windowMs) < at) return shapeOf(given);
    id += `${limit.windowMs}${limit.key ? "k" : limit.hasBy ? "f" : "c"}${gaps?.[at]}${JSON.stringify(limit.name ?? "")}`;
  }
  return id;
}

function shapeOf(given: Given): string {
  const list = coreListOf(given);
  const shape = list.shape();
  list.free();
  return `=${shape}`;
}

function coreListOf({ limits, gaps }: Given): NamedList {
  const texts = limits.flatMap(({ name = "", key = "" }) => [name, escapeKey(key)]);
  const numbers = limits.flatMap(({ max, windowMs, hasBy }, at) => [max, windowMs, hasBy ? 1 : 0, gaps?.[at] ?? 0]);
  return new (wasm().NamedList)(texts, new Float64Array(numbers));
}
