// The promise of a request whose own members have yet to answer, or to be asked.

import type { Registration } from "../time/request-watch.js";
import type { Lease } from "../types/lease.js";
import type { OwnRequest } from "./own-request.js";

/**
 * Its steps run from its own promise, and so in its caller's context, whoever woke it. `askAgain` puts the
 * request anew, on hosts where it may be taken for dead.
 */
export async function awaitOwn(request: OwnRequest, askAgain?: () => Lease | Promise<Lease>): Promise<Lease> {
  const { runtime } = request.handle;
  let resume = (): void => {};
  let wasLost = false;
  let registration: Registration | undefined;
  try {
    const leave = (): { refund(): void } => {
      wasLost = true;
      const errors = request.giveUp();
      return {
        refund: () => errors.forEach((error) => void console.error("paceline: handing back a lease failed", error)),
      };
    };
    registration = askAgain && runtime.watch?.enter({ leave, rejoin: () => resume() }, runtime.clock.now());
    request.wake = () => (registration === undefined ? resume() : registration.post(() => resume()));
    for (;;) {
      await new Promise<void>((resolve) => {
        resume = resolve;
        runtime.schedule(request, runtime.clock.now());
      });
      if (wasLost && askAgain !== undefined) return askAgain();
      const lease = request.advance();
      if (lease === undefined) continue;
      runtime.poll();
      return lease;
    }
  } catch (error) {
    // Without a timer it would hold up the queue for good.
    request.giveUp();
    throw error;
  } finally {
    request.wake = () => {};
    registration?.post(() => registration?.end());
  }
}
