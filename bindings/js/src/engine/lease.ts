import { Act } from "../../wasm/paceline.js";
import { checkCost } from "../input/request.js";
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
/** The decisive member's reading. */
const LIMIT = 7;
const REMAINING = 8;
const RESET = 9;
/** The same three for each member, if there are several. */
const READINGS = 10;

const RELEASED = 1;
const SETTLED = 2;
const REPORTED = 4;

export function statusOf(reason: Reason | undefined): Lease["status"] {
  if (reason === undefined) return "granted";
  return reason === "aborted" || reason === "closed" ? "abandoned" : "denied";
}

const optional = (value: number | undefined): number | undefined => (value === -1 ? undefined : value);

/** A lease of a built-in limiter. The wasm keeps no record of it: its serial and request say it all. */
class CoreLease implements Lease {
  readonly granted: boolean;
  readonly status: Lease["status"];
  readonly reason: Reason | undefined;
  readonly retryAfterMs: number | undefined;
  readonly name: string | undefined;
  readonly limit: number;
  readonly remaining: number;
  readonly resetMs: number | undefined;
  readonly waitedMs: number;
  readonly lagMs: number;
  readonly #source: LeaseSource;
  readonly #key: CheckedKey;
  readonly #cost: CheckedCost;
  /** 0 for a refusal or a peek, which have nothing to act on. */
  readonly #serial: number;
  /** Of a chain's members, as they stood in the frame. */
  readonly #readings: number[] | undefined;
  #done = 0;

  constructor(
    source: LeaseSource,
    reason: Reason | undefined,
    key: CheckedKey,
    cost: CheckedCost,
    frame: Float64Array,
  ) {
    const { members } = source;
    this.#source = source;
    this.#key = key;
    this.#cost = cost;
    this.#serial = frame[SERIAL] as number;
    this.#readings = members.length === 1 ? undefined : copyReadings(frame, members.length);
    this.granted = reason === undefined;
    this.reason = reason;
    this.status = reason === undefined ? "granted" : statusOf(reason);
    this.retryAfterMs = optional(frame[RETRY_AFTER]);
    this.name = (members[(frame[DECISIVE] as number) | 0] as Member).name;
    this.limit = frame[LIMIT] as number;
    this.remaining = frame[REMAINING] as number;
    this.resetMs = optional(frame[RESET]);
    this.waitedMs = frame[WAITED] as number;
    this.lagMs = frame[LAG] as number;
  }

  static sourceOf(lease: Lease): LeaseSource | undefined {
    return #source in lease ? (lease as CoreLease).#source : undefined;
  }

  get limits(): LimitReading[] {
    const readings = this.#readings ?? [this.limit, this.remaining, this.resetMs];
    return this.#source.members.map(({ name }, index) => ({
      name,
      limit: readings[3 * index] as number,
      remaining: readings[3 * index + 1] as number,
      resetMs: optional(readings[3 * index + 2]),
    }));
  }

  release(): void {
    this.#end(0, Act.Release, this.#source.holders);
  }

  refund(): void {
    this.#end(SETTLED, Act.Refund, this.#source.members);
  }

  success(): void {
    this.#end(REPORTED, Act.Success, this.#source.holders);
  }

  failure(kind?: "throttled"): void {
    this.#end(REPORTED, kind === "throttled" ? Act.Throttled : Act.Failure, this.#source.holders);
  }

  [Symbol.dispose](): void {
    this.release();
  }

  settle(cost: Cost): void {
    const real = checkCost(cost);
    const isDue = !(this.#done & SETTLED) && this.#serial !== 0;
    const routed = this.#source.membersToSettle?.(real, isDue);
    const { runtime, id } = this.#source;
    const members = routed ?? this.#source.members;
    const now = runtime.clock.now();
    const keyCode = writeKey(this.#key);
    const costCode = writeCost(this.#cost);
    const realCode = writeRealCost(real);
    if (routed === undefined) runtime.engine.checkCost(id, realCode);
    if (!isDue) return;
    this.#done |= SETTLED;
    for (const member of members) runtime.engine.settle(member.id, this.#serial, costCode, keyCode, realCode, now);
    runtime.poll(now);
  }

  /** Does an act on these members unless its flag is set, and then releases unless that is done. */
  #end(flag: number, act: Act, members: readonly Member[]): void {
    const due = (flag | RELEASED) & ~this.#done;
    this.#done |= due;
    if (due === 0 || members.length === 0 || this.#serial === 0) return;
    const { runtime, holders, strategies } = this.#source;
    const now = runtime.clock.now();
    const keyCode = writeKey(this.#key);
    const costCode = writeCost(this.#cost);
    let result = 0;
    if (due & flag) {
      for (const { id } of members) result |= runtime.engine.act(act, id, this.#serial, costCode, keyCode, now);
    }
    if (due & RELEASED) {
      for (const { id } of holders) result |= runtime.engine.act(Act.Release, id, this.#serial, costCode, keyCode, now);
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

/** The limiter that made a lease, if it is a built-in one. */
export const sourceOfLease = CoreLease.sourceOf;

function copyReadings(frame: Float64Array, members: number): number[] {
  const readings = new Array<number>(3 * members);
  for (let index = 0; index < readings.length; index++) readings[index] = frame[READINGS + index] as number;
  return readings;
}

/** The fields of the answer in the frame that are of no one member. */
export function readTimes(): Pick<Lease, "retryAfterMs" | "waitedMs"> {
  const frame = numbers();
  return { retryAfterMs: optional(frame[RETRY_AFTER]), waitedMs: frame[WAITED] as number };
}
