import type { LimiterHandle, Member } from "../engine/handle.js";
import { badInput, describe } from "../errors/bad-input.js";
import type { OptionTriple } from "../input/options.js";
import type { Changes } from "../types/limiter.js";
import type { QueueOptions } from "../types/options.js";
import { type CheckedCost, type CheckedKey, writeCost, writeKey } from "../wasm/frame.js";
import type { PerLimit, SharedDefinition, SharedLimit, StoreKeys, StoreOperation } from "./store.js";

/** A slot that a crashed process holds must come back, so a shared one always expires. */
export const DEFAULT_SLOT_MS = 60_000;

type PolicyRow = [
  rule: string,
  limit: number,
  capacity: number,
  initial: number | undefined,
  segments: number | undefined,
  expireAfter: number | undefined,
  isManual: boolean,
  maxKeys: number,
  evicts: boolean,
];

export interface QueueSettings {
  readonly limit: number;
  readonly permits: number;
  readonly overflow: NonNullable<QueueOptions["overflow"]>;
  readonly isNewestFirst: boolean;
  readonly isFair: boolean;
}

/** Each member's part in a call. */
export interface Portions {
  readonly keys: StoreKeys;
  readonly costs: PerLimit<number>;
}

export interface SchemaMember extends Member {
  readonly limit: number;
  /** The largest cost that it can ever admit. */
  readonly capacity: number;
}

/** A limiter as it is defined now, in the forms that a store and the wait queue need. */
export class Schema {
  readonly definition: SharedDefinition;
  readonly members: readonly SchemaMember[];
  readonly queue: QueueSettings;
  /** Whether it has slots that would not expire in memory, and so must last as long as a `run`. */
  readonly renewsRuns: boolean;
  readonly #handle: LimiterHandle;

  /** The members of a limiter that was reconfigured keep the ids that they had `before`. */
  constructor(handle: LimiterHandle, name: string, before?: Schema) {
    const { engine } = handle.runtime;
    const members: Member[] = engine.members(handle.id);
    const policies = engine.policies(handle.id) as PolicyRow[];
    const ids = before?.definition.limits.map(({ id }) => id) ?? idsOf(members, policies, engine.name(handle.id));
    const limits = policies.map((each, at) => {
      const [, , unit = "", name = ""] = (ids[at] as string).split(".").map(decodeURIComponent);
      return { id: ids[at] as string, name, unit, ...policyOf(members[at] as Member, each) };
    });
    const bys = new Set(members.map(({ by }) => by && plain(by)));
    this.definition = Object.freeze({ name, limits, isSplitByKey: bys.size === 1 && !bys.has(undefined) });
    this.members = policies.map(([, limit, capacity], at) => ({ ...(members[at] as Member), limit, capacity }));
    this.renewsRuns = policies.some(
      ([rule, , , , , expireAfter]) => rule === "concurrency" && expireAfter === undefined,
    );
    const [limit, permits = Infinity, overflow, isNewestFirst, isFair] = engine.queueSettings(handle.id);
    this.queue = { limit, permits, overflow, isNewestFirst, isFair };
    this.#handle = handle;
  }

  /** Checks a request as the limiter would in memory, and splits it among the members. */
  portions(key: CheckedKey, cost: CheckedCost): Portions {
    return this.#split(key, cost, true);
  }

  /** The same for a real cost, or a control call's key, which need not name every member. */
  namedPortions(key: CheckedKey, cost: CheckedCost = 0): Portions {
    return this.#split(key, cost, false);
  }

  /** The changes that put back this schema's numbers, where `changes` have replaced those of some members. */
  undo(changes: Changes, changed: readonly Member[]): Changes {
    const before = changed.map(({ id }) => {
      return this.definition.limits[this.members.findIndex((member) => member.id === id)]?.options;
    });
    const limits = changed.flatMap(({ unit }, at) => (unit === undefined ? [] : [[unit, before[at]?.limit]]));
    const numbers = Object.entries({ ...Object.fromEntries(limits), ...before[0] });
    const names = Object.keys(changes).map(plain);
    return Object.fromEntries(numbers.filter(([name]) => names.includes(plain(name))));
  }

  /** What a response's headers call for. */
  sync(fields: string[], options: OptionTriple[], key: CheckedKey, wallMs: number): StoreOperation & { type: "sync" } {
    const { runtime, id } = this.#handle;
    const [pauseMs, pausesKeys, ...rest] = runtime.engine.corrections(id, fields, options, writeKey(key), wallMs);
    const rows = rest as [key?: string, remaining?: number, permits?: number, ms?: number][];
    const corrections = rows.map(([, remaining, permits, ms]) => {
      if (remaining === undefined && permits === undefined) return null;
      return {
        ...(remaining !== undefined && { remaining }),
        ...(ms !== undefined && (permits === undefined ? { holdMs: ms } : { ration: { permits, ms } })),
      };
    });
    return { type: "sync", keys: rows.map(([key]) => key ?? null), pauseMs, pausesKeys, corrections };
  }

  #split(key: CheckedKey, cost: CheckedCost, isRequest: boolean): Portions {
    const { runtime, id } = this.#handle;
    const keyCode = writeKey(key);
    const row = runtime.engine.portions(id, writeCost(cost), keyCode, isRequest);
    const keys: (string | null)[] = [];
    const costs: (number | null)[] = [];
    for (let at = 0; at < row.length; at += 2) {
      keys.push(row[at] ?? null);
      costs.push(row[at + 1] ?? null);
    }
    return { keys, costs };
  }
}

function policyOf({ name, by, periodMs }: Member, policies: PolicyRow): Omit<SharedLimit, "id" | "name" | "unit"> {
  const [rule, limit, capacity, initial, segments = 10, expireAfter, isManual, max, evicts] = policies;
  const which = name === undefined ? "" : ` (${describe(name)})`;
  if (isManual) throw badInput("invalid-option", `a limit with replenish: "manual"${which} cannot be shared`);
  const common = { limit, ...(by && { by, keys: { max, whenFull: evicts ? ("evict" as const) : ("deny" as const) } }) };
  const rate = { ...common, per: periodMs as number };
  switch (rule) {
    case "token-bucket":
      return {
        policy: "tokenBucket",
        options: { ...rate, burst: capacity, ...(initial !== undefined && initial < capacity && { initial }) },
      };
    case "fixed-window":
      return { policy: "fixedWindow", options: { ...rate, align: "epoch" } };
    case "fixed-window from first hit":
      return { policy: "fixedWindow", options: { ...rate, align: "first-hit" } };
    case "sliding-log":
      return { policy: "slidingLog", options: { ...rate, countFrom: "grant" } };
    case "sliding-log from release":
      return { policy: "slidingLog", options: { ...rate, countFrom: "release", expireAfter: expireAfter ?? 300_000 } };
    case "sliding-counter":
      return { policy: "slidingCounter", options: rate };
    case "segmented-window":
      return { policy: "segmentedWindow", options: { ...rate, segments } };
    case "concurrency":
      return { policy: "concurrency", options: { ...common, expireAfter: expireAfter ?? DEFAULT_SLOT_MS } };
    default:
      throw badInput(
        "invalid-option",
        `only rate and concurrency limits can be shared, and this has the rule ${describe(rule)}${which}; keep that one in each process, as in chain([distributed(limits, options), it])`,
      );
  }
}

/** The core's names ignore letter case and separators. */
function plain(name: string): string {
  return name.replace(/[\s_-]/g, "").replace(/[A-Z]/g, (letter) => letter.toLowerCase());
}

/** Text with nothing in it but letters, digits, `-`, `_` and percent escapes. */
export function escapeName(text: string): string {
  return encodeURIComponent(text).replace(/[.!~*'()]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
}

/**
 * An id holds what gives usage its meaning and no numbers, so usage outlives a change of numbers or of
 * order. Members that would share an id are told apart by period, and failing that by position.
 */
function idsOf(members: readonly Member[], policies: readonly PolicyRow[], limiterName: string | undefined): string[] {
  const bare = members.map(({ name, by = "", unit = "" }, at) => {
    const ownName = name === limiterName ? "" : (name ?? "");
    const parts = [(policies[at] as PolicyRow)[0].replaceAll(" ", "-"), plain(by), plain(unit), plain(ownName)];
    return parts.map(escapeName).join(".");
  });
  const isRepeated = (id: string, ids: string[]): boolean => ids.indexOf(id) !== ids.lastIndexOf(id);
  const timed = bare.map((id, at) => (isRepeated(id, bare) ? `${id}.${members[at]?.periodMs ?? ""}` : id));
  return timed.map((id, at) => {
    const earlier = timed.slice(0, at).filter((other) => other === id).length;
    return earlier === 0 ? id : `${id}~${earlier}`;
  });
}
