import { decideChain, decidePlain, decidePlanned } from "../../wasm/paceline.js";
import { checkPlan, planCode } from "../input/plan.js";
import { checkFields, checkPriority, checkSignal, checkTimeout } from "../input/request.js";
import type { Lease } from "../types/lease.js";
import type { RequestOptions } from "../types/request.js";
import { isHeapShort } from "../wasm/budget.js";
import {
  type CheckedCost,
  type CheckedKey,
  copyAnswer,
  NEEDS_POLL,
  NONE,
  NOTHING,
  numbers,
  PEEK,
  WAITING,
  writeCost,
  writeKey,
} from "../wasm/frame.js";
import { reasons } from "../wasm/instance.js";
import { watchWaiter } from "./edge-waiter.js";
import type { LimiterHandle } from "./handle.js";
import { CoreWaiter } from "./waiter.js";

/** Puts a request to the core. Gives the code of the answer, which is in the frame, or a promise if it has to wait. */
export function decide(
  handle: LimiterHandle,
  mode: number,
  key: CheckedKey,
  cost: CheckedCost,
  options: RequestOptions,
): number | Promise<Lease> {
  checkFields(options);
  const priority = options.priority === undefined ? 0 : checkPriority(options.priority);
  const timeout = options.timeout === undefined ? NONE : checkTimeout(options.timeout);
  const signal = options.signal === undefined ? undefined : checkSignal(options.signal);
  const given = options.plan;
  const plan = given === undefined ? undefined : checkPlan(given);
  const isAborted = signal?.aborted === true;
  const asked = isAborted ? PEEK : mode;
  const { runtime } = handle;
  const { engine } = runtime;
  // Copying the key before reading the clock is a twentieth faster, as the processor overlaps more of the work.
  // A caller's own clock or a sweep can overwrite the frame, so with those the key goes last.
  const isKeyFirst = runtime.isClockPlain;
  let keyCode = isKeyFirst ? writeKey(key) : NONE;
  const now = runtime.clock.now();
  if (!isKeyFirst) {
    runtime.watch?.sweep(now);
    keyCode = writeKey(key);
  }
  if (typeof cost === "number" && cost >>> 0 === cost) {
    const { address } = runtime;
    let code: number;
    if (handle.members.length !== 1) code = decideChain(address, handle.id, asked, cost, keyCode, planCode(plan), now);
    else if (plan === undefined) code = decidePlain(address, handle.id, asked, cost, keyCode, now);
    else code = decidePlanned(address, handle.id, asked, cost, keyCode, planCode(plan), now);
    if (code !== NOTHING) return code;
  }
  if (key !== undefined) runtime.seed();
  if (isHeapShort()) {
    runtime.reclaim(now);
    keyCode = writeKey(key);
  }
  const result = engine.decide(
    handle.open().id,
    asked,
    writeCost(cost),
    keyCode,
    planCode(plan),
    priority,
    timeout,
    now,
  );
  const code = result & ~NEEDS_POLL;
  if (code === WAITING) return enqueue(new CoreWaiter(handle, key, cost, plan, signal), priority, timeout, now);
  const error = code === NOTHING ? engine.takeError() : undefined;
  if (result & NEEDS_POLL) {
    // Serving waiters and listeners puts other answers in the frame.
    const answer = copyAnswer(handle.members.length);
    runtime.poll(now);
    numbers().set(answer);
  }
  if (code === NOTHING) throw error;
  return isAborted ? reasons.indexOf("aborted") : code;
}

// One executor serves all waiters, since garbage makes the collector copy a long queue more often.
let kept: ((lease: Lease) => void) | undefined;
function keepResolve(resolve: (lease: Lease) => void): void {
  kept = resolve;
}

/** The promise for the ticket in the frame. */
export function enqueue(waiter: CoreWaiter, priority: number, timeout: number, now: number): Promise<Lease> {
  const { runtime } = waiter.handle;
  const promise = new Promise(keepResolve);
  waiter.resolve = kept as (lease: Lease) => void;
  kept = undefined;
  runtime.register(waiter);
  try {
    if (runtime.watch !== undefined) watchWaiter(runtime.watch, waiter, priority, timeout, now);
    runtime.schedule(waiter, now);
    return promise;
  } catch (error) {
    // Without a timer it would hold up the queue for good.
    runtime.withdraw(waiter, now);
    return Promise.reject(error);
  }
}
