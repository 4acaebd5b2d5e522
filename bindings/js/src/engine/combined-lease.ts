import { attemptAll, throwAny } from "../errors/every-error.js";
import { refuseExtra } from "../input/arguments.js";
import { checkCost, checkFailure } from "../input/request.js";
import { plainName } from "../input/values.js";
import type { Lease, LimitReading, Reason } from "../types/lease.js";
import type { Cost } from "../types/request.js";
import type { CheckedCost } from "../wasm/frame.js";
import { HOLD, hold, type LetGo } from "./hold.js";
import { sourceOfLease, statusOf } from "./lease.js";

/** What a lease says, without what it does. */
type LeaseFields = Pick<Lease, "reason" | "retryAfterMs" | "waitedMs" | "lagMs" | "limits"> & LimitReading;

/** What a combined lease acts on: a full lease, or anything that can be released. */
type Part = Pick<Lease, "release"> & Partial<Pick<Lease, "refund" | "success" | "failure" | "settle">>;

/** A lease that is made in JavaScript, and passes each act on to its parts. */
export class CombinedLease implements Lease {
  readonly granted: boolean;
  readonly status: Lease["status"];
  readonly reason: Reason | undefined;
  readonly retryAfterMs: number | undefined;
  readonly name: string | undefined;
  readonly limit: number;
  readonly remaining: number;
  readonly used: number;
  readonly resetMs: number | undefined;
  readonly wouldDeny: boolean;
  readonly waitedMs: number;
  readonly lagMs: number;
  readonly limits: readonly LimitReading[];
  readonly #parts: readonly Part[];
  #isReleased = false;
  #isSettled = false;
  /** The units that are settled, unless a bare cost or a refund has left none to settle. */
  #settledUnits: (string | undefined)[] | undefined;
  #isReported = false;

  constructor(fields: Partial<LeaseFields>, parts: readonly Part[] = []) {
    this.granted = fields.reason === undefined;
    this.status = statusOf(fields.reason);
    this.reason = fields.reason;
    this.retryAfterMs = fields.retryAfterMs;
    this.name = fields.name;
    this.limit = fields.limit ?? Infinity;
    this.remaining = fields.remaining ?? (this.granted ? Infinity : 0);
    this.used = fields.used ?? 0;
    this.resetMs = fields.resetMs;
    this.wouldDeny = fields.wouldDeny ?? false;
    this.waitedMs = fields.waitedMs ?? 0;
    this.lagMs = fields.lagMs ?? 0;
    this.limits = fields.limits ?? [];
    this.#parts = parts;
  }

  /** Whether releasing it could hand anything back. */
  static hasParts(lease: CombinedLease): boolean {
    return lease.#parts.length > 0;
  }

  /** The lease of the built-in members, if it has any. */
  static builtInOf(lease: CombinedLease): Part | undefined {
    const [first] = lease.#parts;
    return first && sourceOfLease(first as Lease) && first;
  }

  settle(cost: Cost): void {
    refuseExtra(arguments, 1, "settle(cost)");
    const real = checkCost(cost);
    const builtIn = CombinedLease.builtInOf(this);
    // If the built-in members refuse the cost, it can be given again.
    builtIn?.settle?.(typeof real === "number" ? real : Object.fromEntries(real));
    const unsettled = this.#takeUnsettled(real);
    if (unsettled === undefined) return;
    throwAny(attemptAll(this.#parts, (part) => part !== builtIn && part.settle?.(unsettled)));
  }

  /** What a caller's own leases have yet to hear of a real cost. */
  #takeUnsettled(real: CheckedCost): Cost | undefined {
    const isFirst = !this.#isSettled;
    const settled = isFirst ? [] : this.#settledUnits;
    this.#isSettled = true;
    if (typeof real === "number") return isFirst ? real : undefined;
    if (settled === undefined) return undefined;
    const left = real.filter(([unit]) => !settled.includes(plainName(unit)));
    this.#settledUnits = [...settled, ...left.map(([unit]) => plainName(unit))];
    return isFirst || left.length > 0 ? Object.fromEntries(left) : undefined;
  }

  release(): void {
    refuseExtra(arguments, 0, "release()");
    this.#end(undefined);
  }

  refund(): void {
    refuseExtra(arguments, 0, "refund(); settle(cost) gives back a part");
    this.#end("refund");
  }

  success(): void {
    refuseExtra(arguments, 0, "success()");
    this.#end("success");
  }

  failure(kind?: "throttled"): void {
    refuseExtra(arguments, 1, "failure(kind)");
    checkFailure(kind);
    this.#end("failure", kind);
  }

  [Symbol.dispose](): void {
    this.release();
  }

  /** A limiter of one's own may pass on a shared limiter's lease. */
  [HOLD](): LetGo | undefined {
    const held = this.#parts.flatMap((part) => hold(part) ?? []);
    return held.length === 0 ? undefined : async () => void (await Promise.all(held.map((letGo) => letGo())));
  }

  /** One part that throws must not keep the others from their turn. */
  #end(act: "refund" | "success" | "failure" | undefined, kind?: "throttled"): void {
    const wasReleased = this.#isReleased;
    this.#isReleased = true;
    const isDue = act === "refund" ? !this.#isSettled : !this.#isReported;
    this.#isSettled ||= act === "refund";
    this.#isReported ||= act === "success" || act === "failure";
    const end = (part: Part): void => {
      if (act !== undefined && isDue && part[act] !== undefined) part[act](kind);
      else if (!wasReleased) part.release();
    };
    throwAny(attemptAll(this.#parts, end));
  }
}
