import { RequestWatch, type WatchedWaiter } from "../time/request-watch.js";
import type { Clock } from "../types/clock.js";
import type { Decider, Decision, Request } from "./decider.js";
import { Heap } from "./heap.js";
import type { Outcome } from "./lease.js";
import { summaryWithoutReply } from "./summary.js";
import { type Ask, type Resolve, WaitQueue } from "./wait-queue.js";

interface PendingTimer {
  readonly due: number;
  readonly fire: () => void;
}

/** A clock whose timers belong to no request. Whichever waiting request is awake fires them. */
class WatchedClock implements Clock {
  readonly watch: RequestWatch;
  readonly #clock: Clock;
  readonly #timers = new Heap<PendingTimer>((a, b) => a.due < b.due);

  constructor(clock: Clock) {
    this.#clock = clock;
    this.watch = new RequestWatch(clock, (now) => this.#fire(now));
  }

  now(): number {
    return this.#clock.now();
  }

  setTimer(ms: number, fire: () => void): () => void {
    const timer = { due: this.now() + ms, fire };
    this.#timers.add(timer);
    this.#tellDeadline();
    return () => this.#timers.delete(timer);
  }

  #fire(now: number): void {
    for (let timer = this.#timers.first; timer !== undefined && timer.due <= now; timer = this.#timers.first) {
      this.#timers.delete(timer);
      timer.fire();
    }
    this.#tellDeadline();
  }

  #tellDeadline(): void {
    this.watch.setDeadline(this.#timers.first?.due ?? Infinity);
  }
}

/** The line for a store, in which each waiter calls the store from its own request, since calls die with it too. */
export class EdgeWaitQueue extends WaitQueue {
  readonly #decider: Decider;
  readonly #clock: WatchedClock;
  #isClosed = false;

  constructor(decider: Decider, hostClock: Clock, onResize: () => void) {
    const clock = new WatchedClock(hostClock);
    super(decider, clock, onResize);
    this.#decider = decider;
    this.#clock = clock;
  }

  override sweep(): void {
    this.#clock.watch.sweep(this.#clock.now());
  }

  override join(request: Request, deliver: Resolve): void {
    this.sweep();
    const since = this.#clock.now();
    const refusal = (reason: "aborted" | "closed") => ({
      summary: summaryWithoutReply(this.#decider.schema, request, reason),
    });
    let answer: Outcome | undefined;
    let leaveLine: (() => void) | undefined;
    /** Takes the store's decision, while one is wanted. */
    let onDecision: ((decision: Decision) => void) | undefined;

    const endCall = (decision: Decision): void => {
      const take = onDecision;
      onDecision = undefined;
      take?.(decision);
    };
    const ask: Ask = (take) => {
      onDecision = take;
      registration.post(() => {
        if (onDecision !== take) return;
        void this.#decider
          .decide(request, true)
          .then((decision) => (onDecision === take ? endCall(decision) : decision.grant?.refund()));
      });
    };
    const resolve: Resolve = (outcome, waitedMs) => {
      answer = outcome;
      registration.post(() => {
        if (answer !== outcome) return;
        // The request may now end, and a call that it has under way with it.
        endCall(refusal("aborted"));
        registration.end();
        deliver(outcome, waitedMs);
      });
    };
    const joinLine = (now: number): void => {
      const waited = now - since;
      const again = { ...request, timeoutMs: Math.max(request.timeoutMs - waited, 0) };
      leaveLine = this.register(again, (outcome, waitedMs) => resolve(outcome, waited + waitedMs), ask);
    };
    const waiter: WatchedWaiter = {
      leave: () => {
        const had = answer;
        if (had === undefined) leaveLine?.();
        endCall(refusal("aborted"));
        // A refusal stands, but not the one that leaving has just caused.
        if (had?.summary.reason === undefined) answer = undefined;
        return had?.grant;
      },
      rejoin: (now) => {
        if (answer !== undefined) return;
        if (this.#isClosed || request.signal?.aborted)
          resolve(refusal(this.#isClosed ? "closed" : "aborted"), now - since);
        else joinLine(now);
      },
    };
    const registration = this.#clock.watch.enter(waiter, since);
    joinLine(since);
  }

  override close(): void {
    this.#isClosed = true;
    super.close();
  }
}
