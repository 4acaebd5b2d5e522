import type { RequestWatch, WatchedWaiter } from "../time/request-watch.js";
import type { Lease } from "../types/lease.js";
import { ACQUIRE, NEEDS_POLL, NONE, NOTHING, WAITING, writeCost, writeKey } from "../wasm/frame.js";
import { CombinedLease } from "./combined-lease.js";
import { readLease } from "./lease.js";
import type { CoreWaiter } from "./waiter.js";

/** Stands between a new waiter of the core and its caller. */
export function watchWaiter(
  watch: RequestWatch,
  waiter: CoreWaiter,
  priority: number,
  timeout: number,
  since: number,
): void {
  const deliver = waiter.resolve;
  let answer: Lease | undefined;
  let hasRejoined = false;
  const watched: WatchedWaiter = {
    leave(now) {
      if (answer === undefined) waiter.handle.runtime.withdraw(waiter, now);
      if (!answer?.granted) return undefined;
      const untaken = answer;
      answer = undefined;
      return untaken;
    },
    rejoin(now) {
      if (answer !== undefined) return;
      hasRejoined = true;
      const lease = askAgain(waiter, priority, timeout === NONE ? NONE : Math.max(since + timeout - now, 0), now);
      if (lease !== undefined) waiter.resolve(lease);
    },
  };
  const registration = watch.enter(watched, since);
  waiter.resolve = (lease) => {
    answer = lease;
    registration.post((now) => {
      if (answer !== lease) return;
      registration.end();
      deliver(hasRejoined ? Object.assign(lease, { waitedMs: now - since }) : lease);
    });
  };
}

/** Returns the answer, unless the waiter has to wait again. */
function askAgain(waiter: CoreWaiter, priority: number, timeout: number, now: number): Lease | undefined {
  const { handle, key, cost, signal } = waiter;
  const { runtime, id } = handle;
  if (signal?.aborted) return new CombinedLease({ reason: "aborted" });
  const keyCode = writeKey(key);
  const code = runtime.engine.decide(id, ACQUIRE, writeCost(cost), keyCode, priority, timeout, now) & ~NEEDS_POLL;
  // The request was good before, so an error can only mean that the limiter has closed.
  if (code === NOTHING) return new CombinedLease({ reason: "closed" });
  if (code !== WAITING) return readLease(handle, code, key, cost);
  runtime.register(waiter);
  return undefined;
}
