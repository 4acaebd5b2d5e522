import { type CheckedPlan, planCode } from "../input/plan.js";
import type { Registration } from "../time/request-watch.js";
import type { Lease } from "../types/lease.js";
import { ACQUIRE, type CheckedCost, type CheckedKey, NEEDS_POLL, writeCost, writeKey } from "../wasm/frame.js";
import { CombinedLease } from "./combined-lease.js";
import type { LimiterHandle } from "./handle.js";
import { readLease } from "./lease.js";
import type { Waiter } from "./runtime.js";

const nobody = (): void => {};

/** A request in the core's wait queue, and the promise of its lease. */
export class CoreWaiter implements Waiter {
  readonly handle: LimiterHandle;
  readonly key: CheckedKey;
  readonly cost: CheckedCost;
  readonly signal: AbortSignal | undefined;
  index = 0;
  generation = 0;
  resolve: (lease: Lease) => void = nobody;
  // Most waiters have none of these, and do without the fields.
  declare plan?: CheckedPlan;
  declare mode?: number;
  /** The way to its own request, on a host where that matters. */
  declare registration?: Registration;

  constructor(
    handle: LimiterHandle,
    key: CheckedKey,
    cost: CheckedCost,
    plan: CheckedPlan,
    signal: AbortSignal | undefined,
    mode = ACQUIRE,
  ) {
    this.handle = handle;
    this.key = key;
    this.cost = cost;
    this.signal = signal;
    if (plan !== undefined) this.plan = plan;
    if (mode !== ACQUIRE) this.mode = mode;
  }

  answer(code: number): void {
    this.resolve(this.read(code));
  }

  /** The lease for the answer that is in the frame. */
  read(code: number): Lease {
    return readLease(this.handle, code, this.key, this.cost);
  }

  abandoned(reason: "aborted" | "closed"): Lease {
    return new CombinedLease({ reason });
  }

  /** Puts the request to the core once more, and returns the code of the result. */
  askAgain(priority: number, timeout: number, now: number): number {
    const { runtime, id } = this.handle;
    const plan = planCode(this.plan);
    const keyCode = writeKey(this.key);
    return (
      runtime.engine.decide(id, this.mode ?? ACQUIRE, writeCost(this.cost), keyCode, plan, priority, timeout, now) &
      ~NEEDS_POLL
    );
  }
}
