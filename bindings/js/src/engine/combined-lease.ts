import { attemptAll, throwAny } from "../errors/every-error.js";
import { checkCost } from "../input/request.js";
import type { Lease, LimitReading, Reason } from "../types/lease.js";
import type { Cost } from "../types/request.js";
import { HOLD, hold, type LetGo } from "./hold.js";
import { statusOf } from "./lease.js";

/** What a lease says, without what it does. */
export type LeaseFields = Pick<Lease, "reason" | "retryAfterMs" | "waitedMs" | "lagMs" | "limits"> & LimitReading;

/** What a combined lease acts on: a full lease, or anything that can be released. */
export type Part = Pick<Lease, "release"> & Partial<Pick<Lease, "refund" | "success" | "failure" | "settle">>;

/** A lease that is made in JavaScript, and passes each act on to its parts. */
export class CombinedLease implements Lease {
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
  readonly limits: readonly LimitReading[];
  readonly #parts: readonly Part[];
  #isReleased = false;
  #isSettled = false;
  #isReported = false;

  constructor(fields: Partial<LeaseFields>, parts: readonly Part[] = []) {
    this.granted = fields.reason === undefined;
    this.status = statusOf(fields.reason);
    this.reason = fields.reason;
    this.retryAfterMs = fields.retryAfterMs;
    this.name = fields.name;
    this.limit = fields.limit ?? Infinity;
    this.remaining = fields.remaining ?? (this.granted ? Infinity : 0);
    this.resetMs = fields.resetMs;
    this.waitedMs = fields.waitedMs ?? 0;
    this.lagMs = fields.lagMs ?? 0;
    this.limits = fields.limits ?? [];
    this.#parts = parts;
  }

  /** Whether releasing it could hand anything back. */
  static hasParts(lease: CombinedLease): boolean {
    return lease.#parts.length > 0;
  }

  settle(cost: Cost): void {
    const real = checkCost(cost);
    const checked = typeof real === "number" ? real : Object.fromEntries(real);
    if (this.#isSettled) return;
    const [first, ...rest] = this.#parts;
    // The built-in members come first. If they refuse the cost, it can be given again.
    first?.settle?.(checked);
    this.#isSettled = true;
    throwAny(attemptAll(rest, (part) => part.settle?.(checked)));
  }

  release(): void {
    this.#end(undefined);
  }

  refund(): void {
    this.#end("refund");
  }

  success(): void {
    this.#end("success");
  }

  failure(kind?: "throttled"): void {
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
