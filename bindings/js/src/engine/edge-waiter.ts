import type { RequestWatch, WatchedWaiter } from "../time/request-watch.js";
import type { Lease } from "../types/lease.js";
import { NONE, NOTHING, WAITING } from "../wasm/frame.js";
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
  waiter.registration = registration;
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
  if (waiter.signal?.aborted) return waiter.abandoned("aborted");
  const code = waiter.askAgain(priority, timeout, now);
  // The request was good before, so an error can only mean that the limiter has closed.
  if (code === NOTHING) return waiter.abandoned("closed");
  if (code !== WAITING) return waiter.read(code);
  waiter.handle.runtime.register(waiter);
  return undefined;
}
