// Putting a request to a limiter whose members are all built in or shared.

import { enqueue } from "../engine/decide.js";
import type { LimiterHandle } from "../engine/handle.js";
import { readLease } from "../engine/lease.js";
import type { Stores } from "../engine/runtime.js";
import { CoreWaiter } from "../engine/waiter.js";
import { checkPlan, planCode } from "../input/plan.js";
import { checkKey, checkPriority, checkSignal, checkTimeout, requestCost } from "../input/request.js";
import type { Lease } from "../types/lease.js";
import type { RequestOptions } from "../types/request.js";
import { isHeapShort } from "../wasm/budget.js";
import { NEEDS_POLL, NONE, NOTHING, WAITING, writeCost, writeKey } from "../wasm/frame.js";

export function askStores(handle: LimiterHandle, mode: number, options: RequestOptions): Lease | Promise<Lease> {
  const key = checkKey(options.key);
  const cost = requestCost(options);
  const plan = checkPlan(options.plan);
  const priority = options.priority === undefined ? 0 : checkPriority(options.priority);
  const timeout = options.timeout === undefined ? NONE : checkTimeout(options.timeout);
  const signal = options.signal === undefined ? undefined : checkSignal(options.signal);
  const { runtime } = handle;
  const stores = runtime.stores as Stores;
  if (signal?.aborted && !handle.isClosed) return stores.abandoned("aborted");
  const now = runtime.clock.now();
  runtime.watch?.sweep(now);
  if (isHeapShort()) runtime.reclaim(now);
  runtime.seed();
  const keyCode = writeKey(key);
  const result = runtime.engine.decide(
    handle.id,
    mode,
    writeCost(cost),
    keyCode,
    planCode(plan),
    priority,
    timeout,
    now,
  );
  const code = result & ~NEEDS_POLL;
  if (code === NOTHING) throw runtime.engine.takeError();
  if (code === WAITING) return enqueue(new StoreWaiter(handle, key, cost, plan, signal, mode), priority, timeout, now);
  const lease = stores.withOutcome(readLease(handle, code, key, cost), handle, key, cost);
  if (result & NEEDS_POLL) runtime.poll(now);
  return lease;
}

/** A waiter whose only step is to send its call. */
class StoreWaiter extends CoreWaiter {
  override read(code: number): Lease {
    return this.#stores.withOutcome(super.read(code), this.handle, this.key, this.cost);
  }

  override abandoned(reason: "aborted" | "closed"): Lease {
    return this.#stores.abandoned(reason);
  }

  wake(): void {
    const { runtime } = this.handle;
    const code = runtime.engine.takeAnswer(this.index, this.generation);
    if (code !== undefined) runtime.settle(this, code);
    else if (this.registration === undefined) this.#send();
    else this.registration.post(() => this.#send());
  }

  #send(): void {
    this.#stores.sendFor(this.index, this.generation, this.registration?.visit);
  }

  get #stores(): Stores {
    return this.handle.runtime.stores as Stores;
  }
}
