import { Act } from "../../wasm/paceline.js";
import { refuseExtra } from "../input/arguments.js";
import { checkCost, checkFailure } from "../input/request.js";
import type { Lease, LimitReading, Reason } from "../types/lease.js";
import type { Cost } from "../types/request.js";
import {
  type CheckedCost,
  type CheckedKey,
  NEEDS_POLL,
  numbers,
  writeCost,
  writeKey,
  writeRealCost,
} from "../wasm/frame.js";
import { reasons } from "../wasm/instance.js";
import type { LeaseSource, Member } from "./handle.js";
import { runStrategies } from "./strategies.js";

// Where the frame holds an answer. Engines fold these into the code only if they are not imported.
const RETRY_AFTER = 0;
const WAITED = 1;
const LAG = 2;
const SERIAL = 3;
const DECISIVE = 4;
const WOULD_DENY = 7;
/** The decisive member's reading. */
const LIMIT = 8;
const REMAINING = 9;
const RESET = 10;
const USED = 11;
/** The same four for each member, if there are several. There `used` is −1 − that, if the member would deny. */
const READINGS = 12;

const RELEASED = 1;
const SETTLED = 2;
const REPORTED = 4;

export function statusOf(reason: Reason | undefined): Lease["status"] {
  if (reason === undefined) return "granted";
  return reason === "aborted" || reason === "closed" ? "abandoned" : "denied";
}

const optional = (value: number | undefined): number | undefined => (value === -1 ? undefined : value);

const { trunc } = Math;

/** What a lease keeps for its acts. As fields of the lease, these would make its constructor too large to inline. */
interface Grant {
  readonly source: LeaseSource;
  /** The source's at the time, as `update` can give it others. */
  readonly members: readonly Member[];
  readonly key: CheckedKey;
  readonly cost: CheckedCost;
  /** 0 for a refusal or a peek, which have nothing to act on. */
  readonly serial: number;
  /** Of a chain's members, as they stood in the frame. */
  readonly readings: number[] | undefined;
  done: number;
  /** The tags of the members that are settled. */
  settled: number[] | undefined;
}

/** A lease of a built-in limiter. The wasm keeps no record of it: its serial and request say it all. */
class CoreLease implements Lease {
  // With no first value these are written once, which keeps the constructor small enough for V8 to inline.
  declare readonly granted: boolean;
  declare readonly status: Lease["status"];
  declare readonly reason: Reason | undefined;
  declare readonly retryAfterMs: number | undefined;
  declare readonly name: string | undefined;
  declare readonly limit: number;
  declare readonly remaining: number;
  declare readonly used: number;
  declare readonly resetMs: number | undefined;
  declare readonly wouldDeny: boolean;
  declare readonly waitedMs: number;
  declare readonly lagMs: number;
  readonly #grant: Grant;

  constructor(
    source: LeaseSource,
    reason: Reason | undefined,
    key: CheckedKey,
    cost: CheckedCost,
    frame: Float64Array,
  ) {
    // `trunc` and `|| 0` change no value. They give V8 small integers, which it does not have to box.
    const { members } = source;
    const readings = members.length === 1 ? undefined : copyReadings(frame, members.length);
    const serial = trunc(frame[SERIAL] as number);
    this.#grant = { source, members, key, cost, serial, readings, done: 0, settled: undefined };
    this.granted = reason === undefined;
    this.reason = reason;
    this.status = reason === undefined ? "granted" : statusOf(reason);
    this.retryAfterMs = optional(frame[RETRY_AFTER]);
    this.name = (members[(frame[DECISIVE] as number) | 0] as Member).name;
    this.limit = trunc(frame[LIMIT] as number);
    this.remaining = trunc(frame[REMAINING] as number);
    this.used = trunc(frame[USED] as number);
    this.resetMs = optional(frame[RESET]);
    this.wouldDeny = frame[WOULD_DENY] === 1;
    this.waitedMs = frame[WAITED] || 0;
    this.lagMs = frame[LAG] || 0;
  }

  static sourceOf(lease: Lease): LeaseSource | undefined {
    return #grant in lease ? (lease as CoreLease).#grant.source : undefined;
  }

  /** The members that a built-in lease has charged. If `isSettling`, only those that it has yet to settle. */
  static chargedBy(lease: object, isSettling = false): readonly Member[] {
    if (!(#grant in lease)) return [];
    return isSettling ? lease.#unsettled(lease.#grant.members) : lease.#charged(lease.#grant.members);
  }

  /** The limit that each of these members had for a built-in lease's key. */
  static limitsAtGrant(lease: object, members: readonly Member[]): number[] {
    return members.map(({ tag }) => (#limitOf in lease ? lease.#limitOf(tag) : 0));
  }

  get limits(): LimitReading[] {
    const readings = this.#grant.readings ?? [
      this.limit,
      this.remaining,
      this.resetMs,
      this.wouldDeny ? -1 - this.used : this.used,
    ];
    return this.#grant.members.map(({ name }, index) => {
      const used = readings[4 * index + 3] as number;
      return {
        name,
        limit: readings[4 * index] as number,
        remaining: readings[4 * index + 1] as number,
        used: used < 0 ? -1 - used : used,
        resetMs: optional(readings[4 * index + 2]),
        wouldDeny: used < 0,
      };
    });
  }

  release(): void {
    if (arguments.length > 0) refuseExtra(arguments, 0, "release()");
    this.#end(0, Act.None);
  }

  refund(): void {
    if (arguments.length > 0) refuseExtra(arguments, 0, "refund(); settle(cost) gives back a part");
    this.#end(SETTLED, Act.Refund);
  }

  success(): void {
    if (arguments.length > 0) refuseExtra(arguments, 0, "success()");
    this.#end(REPORTED, Act.Success);
  }

  failure(kind?: "throttled"): void {
    refuseExtra(arguments, 1, "failure(kind)");
    checkFailure(kind);
    this.#end(REPORTED, kind === "throttled" ? Act.Throttled : Act.Failure);
  }

  [Symbol.dispose](): void {
    this.release();
  }

  settle(cost: Cost): void {
    if (arguments.length > 1) refuseExtra(arguments, 1, "settle(cost)");
    const real = checkCost(cost);
    const isRefunded = (this.#grant.done & SETTLED) !== 0 && this.#grant.settled === undefined;
    const isDue = !isRefunded && this.#grant.serial !== 0;
    const routed = this.#grant.source.membersToSettle?.(real, isDue);
    const { runtime, id, members } = this.#grant.source;
    const now = runtime.clock.now();
    const keyCode = writeKey(this.#grant.key);
    const costCode = writeCost(this.#grant.cost);
    const realCode = writeRealCost(real);
    // A limiter that has other members now may no longer know this lease's units.
    if (routed === undefined && members === this.#grant.members) runtime.engine.checkCost(id, realCode);
    if (!isDue) return;
    this.#grant.done |= SETTLED;
    const due = this.#unsettled(routed ?? this.#grant.members);
    this.#grant.settled ??= [];
    for (const { id, tag } of due) {
      if (runtime.engine.settle(id, this.#grant.serial, costCode, keyCode, realCode, this.#limitOf(tag), now))
        this.#grant.settled.push(tag);
    }
    runtime.poll(now);
  }

  /** A member on a dry run was not charged if it would have refused. */
  #limitOf(tag: number): number {
    if (this.#grant.readings === undefined) return this.limit;
    return this.#grant.readings[4 * this.#grant.members.findIndex((member) => member.tag === tag)] ?? 0;
  }

  #charged(members: readonly Member[]): readonly Member[] {
    return this.wouldDeny ? withoutDryRefusals(members, this.limits) : members;
  }

  #unsettled(members: readonly Member[]): readonly Member[] {
    const charged = this.#charged(members);
    const settled = this.#grant.settled;
    return settled === undefined ? charged : charged.filter(({ tag }) => !settled.includes(tag));
  }

  /** Does an act unless its flag is set, and then releases unless that is done. */
  #end(flag: number, act: Act): void {
    const due = (flag | RELEASED) & ~this.#grant.done;
    this.#grant.done |= due;
    const source = this.#grant.source;
    const charged = this.#charged(this.#grant.members);
    const holders = charged === source.members ? source.holders : charged.filter(({ holds }) => holds);
    const members = act === Act.Refund ? charged : holders;
    if (due === 0 || members.length === 0 || this.#grant.serial === 0) return;
    const { runtime, strategies } = source;
    const now = runtime.clock.now();
    const keyCode = writeKey(this.#grant.key);
    const costCode = writeCost(this.#grant.cost);
    let result = 0;
    const dueAct = due & flag ? act : Act.None;
    for (let at = 0; at < members.length; at++) {
      const { id, holds } = members[at] as Member;
      result |= runtime.engine.act(
        dueAct,
        holds && (due & RELEASED) !== 0,
        id,
        this.#grant.serial,
        costCode,
        keyCode,
        now,
      );
    }
    if (due & REPORTED && strategies.length > 0) {
      runStrategies(runtime.engine, strategies, now);
      result = NEEDS_POLL;
    }
    if (result & NEEDS_POLL) runtime.poll(now);
  }
}

/** The lease for the answer that is in the frame. Look-ups in the constructor would keep V8 from leaving a lease out. */
export function readLease(source: LeaseSource, code: number, key: CheckedKey, cost: CheckedCost): Lease {
  return new CoreLease(source, reasons[code], key, cost, numbers());
}

export const { chargedBy, limitsAtGrant } = CoreLease;

/** The limiter that made a lease, if it is a built-in one. */
export const sourceOfLease = CoreLease.sourceOf;

function withoutDryRefusals(members: readonly Member[], limits: readonly LimitReading[]): readonly Member[] {
  return members.filter((_, at) => !limits[at]?.wouldDeny);
}

function copyReadings(frame: Float64Array, members: number): number[] {
  const readings = new Array<number>(4 * members);
  for (let index = 0; index < readings.length; index++) readings[index] = frame[READINGS + index] as number;
  return readings;
}

/** The fields of the answer in the frame that are of no one member. */
export function readTimes(): Pick<Lease, "retryAfterMs" | "waitedMs"> {
  const frame = numbers();
  return { retryAfterMs: optional(frame[RETRY_AFTER]), waitedMs: frame[WAITED] as number };
}
