// Putting a request to a limiter that has partitioned, own or shared members.

import { enqueue } from "../engine/decide.js";
import type { LimiterHandle } from "../engine/handle.js";
import type { Stores } from "../engine/runtime.js";
import { CoreWaiter } from "../engine/waiter.js";
import { checkPlan, planCode } from "../input/plan.js";
import { checkKey, checkPriority, checkSignal, checkTimeout, requestCost } from "../input/request.js";
import type { Lease } from "../types/lease.js";
import type { RequestOptions } from "../types/request.js";
import { isHeapShort } from "../wasm/budget.js";
import {
  ACQUIRE,
  NEEDS_POLL,
  NONE,
  NOTHING,
  numbers,
  TICKET_GENERATION,
  TICKET_INDEX,
  WAITING,
  writeCost,
  writeKey,
} from "../wasm/frame.js";
import { awaitOwn } from "./awaiting.js";
import { type AskOptions, OwnRequest } from "./own-request.js";
import { abandoned, type Routed, readRoutedLease } from "./route.js";
import { withSupplies } from "./supplies.js";

interface AskMode extends Partial<Pick<AskOptions, "canAwait">> {
  readonly mode: number;
}

export function ask(
  handle: LimiterHandle,
  name: string | undefined,
  given: RequestOptions,
  how: AskMode,
  earlier?: Routed,
): Lease | Promise<Lease> {
  const { mode, canAwait = false } = how;
  if (handle.isAllBuiltIn) return (handle.open().runtime.stores as Stores).ask(handle, mode, given);
  const [key, cost, plan] = [checkKey(given.key), requestCost(given), earlier ? earlier.plan : checkPlan(given.plan)];
  // Its functions are called later, by when the caller may have changed its own objects.
  const request = { ...given };
  if (typeof key === "object") request.key = { ...(given.key as object) };
  if (typeof cost === "object") request.cost = Object.fromEntries(cost);
  const routed = { handle, name, request, key, cost, plan };
  const priority = request.priority === undefined ? 0 : checkPriority(request.priority);
  const timeout = request.timeout === undefined ? NONE : checkTimeout(request.timeout);
  const signal = checkSignal(request.signal);
  if (signal?.aborted && !handle.isClosed) return abandoned(routed, "aborted");
  handle.runtime.watch?.sweep(handle.runtime.clock.now());
  if (isHeapShort()) handle.runtime.reclaim(handle.runtime.clock.now());
  let now = 0;
  let result = 0;
  const lease = withSupplies(handle, request, () => {
    const { runtime, id } = handle;
    now = runtime.clock.now();
    runtime.seed();
    const keyCode = writeKey(routed.key);
    result = runtime.engine.decide(id, mode, writeCost(routed.cost), keyCode, planCode(plan), priority, timeout, now);
    const code = result & ~NEEDS_POLL;
    if (code === NOTHING) throw runtime.engine.takeError();
    return code === WAITING ? undefined : readRoutedLease(routed, code);
  });
  const { runtime } = handle;
  if (lease !== undefined) {
    if (result & NEEDS_POLL) runtime.poll(now);
    return lease;
  }
  if (!runtime.engine.hasSteps(numbers()[TICKET_INDEX] as number, numbers()[TICKET_GENERATION] as number)) {
    return enqueue(new PartitionWaiter(routed, signal), priority, timeout, now);
  }
  const call = mode === ACQUIRE ? "acquire" : "attempt";
  const own = new OwnRequest(routed, { call, canAwait, timeout: mode === ACQUIRE ? timeout : NONE }, now);
  runtime.register(own);
  const answer = own.advance();
  if (answer !== undefined) {
    runtime.poll();
    return answer;
  }
  const left = (): RequestOptions =>
    timeout === NONE ? request : { ...request, timeout: Math.max(now + timeout - runtime.clock.now(), 0) };
  // A call to a store dies with its request too.
  return awaitOwn(
    own,
    mode === ACQUIRE || handle.links.length > 0 ? () => ask(handle, name, left(), how, routed) : undefined,
  );
}

/** A waiter whose members depend on its partitions. */
class PartitionWaiter extends CoreWaiter {
  readonly #routed: Routed;

  constructor(routed: Routed, signal: AbortSignal | undefined) {
    super(routed.handle, routed.key, routed.cost, routed.plan, signal);
    this.#routed = routed;
  }

  override read(code: number): Lease {
    return readRoutedLease(this.#routed, code);
  }

  override askAgain(priority: number, timeout: number, now: number): number {
    const { handle, request } = this.#routed;
    try {
      return withSupplies(handle, request, () => {
        const code = super.askAgain(priority, timeout, now);
        if (code === NOTHING) throw handle.runtime.engine.takeError();
        return code;
      });
    } catch {
      return NOTHING;
    }
  }
}
