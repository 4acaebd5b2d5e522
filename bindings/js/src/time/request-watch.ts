// Waiting where a timer dies with the request that set it, and a request dies without a word.
//
// Waiters keep a timer of their own request going, and do their work and take their answers only in that request.
// When the timer stops, they leave the line and any grant that they have not taken is refunded. That is a guess,
// so it is never final: if the timer does fire again, they join the line anew.

import type { Clock } from "../types/clock.js";
import { BATCH_BYTES, countOnHeap } from "../wasm/budget.js";
import { DeadlineTimer } from "./deadline-timer.js";
import { systemClock } from "./system-clock.js";

const HEARTBEAT_MS = 250;
/** Where one request cannot wake another, tasks are found only by looking. */
const POLL_MS = 20;
const LOST_AFTER_MS = 1000;
/** Up to this many batches all wake at each deadline. More leave that to one, or the work would be quadratic. */
const FEW_BATCHES = 8;

const host = globalThis as {
  navigator?: { userAgent?: string };
  EdgeRuntime?: unknown;
  Cloudflare?: { compatibilityFlags?: { handle_cross_request_promise_resolution?: boolean } };
};

export const isEdgeHost = (): boolean => host.navigator?.userAgent === "Cloudflare-Workers" || "EdgeRuntime" in host;

export function timersDieWithRequests(clock: Clock): boolean {
  return clock === systemClock && isEdgeHost();
}

/** A waiter, as the watch sees it. */
export interface WatchedWaiter {
  /** Its request seems to have died. It leaves the line, and returns a grant that it had not taken. */
  leave(now: number): { refund(): unknown } | undefined;
  /** Its request lives after all, and this call is made there. */
  rejoin(now: number): void;
}

export interface Registration {
  /** Has a task run in the waiter's own request. Any request may call it. */
  post(task: (now: number) => void): void;
  /** Runs those tasks now. Only the waiter's own request may call it. */
  visit(): void;
  /** To be called from a task, once the waiter has its answer. */
  end(): void;
}

/** Waiters that came in one synchronous run, and so in one request. A request may hold only so many timers. */
interface Batch {
  readonly waiters: Set<WatchedWaiter>;
  readonly tasks: ((now: number) => void)[];
  readonly timer: DeadlineTimer;
  seenAt: number;
  dueAt: number;
  /** Has the batch visited in its own request. Any request may call it. */
  wake: (() => void) | undefined;
}

export class RequestWatch {
  readonly #clock: Clock;
  readonly #poll: (now: number) => void;
  /** Without the flag, what awaits a promise runs in whichever request resolved it. */
  readonly #canWake =
    "EdgeRuntime" in host || host.Cloudflare?.compatibilityFlags?.handle_cross_request_promise_resolution === true;
  /** The batches that are taken to be alive, the longest unseen first. */
  readonly #batches = new Set<Batch>();
  #open: Batch | undefined;
  /** The batch whose timer is set for the deadline. If it dies, the next heartbeat takes over. */
  #keeper: Batch | undefined;
  #deadline = Infinity;
  /** Each request has its own view of the clock. This is the furthest on. */
  #latest = 0;
  #sweepAt = Infinity;

  /** `poll` moves the line. It is called at the deadline and at other times, in any request. */
  constructor(clock: Clock, poll: (now: number) => void) {
    this.#clock = clock;
    this.#poll = poll;
  }

  enter(waiter: WatchedWaiter, now: number): Registration {
    const open = this.#open;
    // A request that was killed in mid-run has left its batch open.
    const batch = open?.seenAt === Math.max(now, this.#latest) ? open : this.#openBatch(now);
    batch.waiters.add(waiter);
    return {
      post: (task) => {
        batch.tasks.push(task);
        this.#wake(batch);
      },
      visit: () => this.#visit(batch),
      end: () => batch.waiters.delete(waiter),
    };
  }

  setDeadline(deadline: number): void {
    this.#deadline = deadline;
    this.#keeper ??= this.#batches.values().next().value;
    if (this.#keeper !== undefined && this.#keeper.dueAt > deadline) this.#wake(this.#keeper);
  }

  /** Frees the places and permits of waiters whose timers have stopped. */
  sweep(now: number): void {
    if (now < this.#sweepAt) return;
    const untaken: ReturnType<WatchedWaiter["leave"]>[] = [];
    this.#sweepAt = Infinity;
    for (const batch of this.#batches) {
      if (now < batch.seenAt + LOST_AFTER_MS) {
        this.#sweepAt = batch.seenAt + LOST_AFTER_MS;
        break;
      }
      this.#drop(batch);
      for (const waiter of batch.waiters) untaken.push(waiter.leave(now));
    }
    // Only now, or the permits would go to the next of the dead.
    for (const grant of untaken) grant?.refund();
    this.#poll(now);
  }

  #openBatch(now: number): Batch {
    const timer = new DeadlineTimer(this.#clock, () => this.#visit(batch));
    const batch: Batch = { waiters: new Set(), tasks: [], timer, seenAt: now, dueAt: now, wake: undefined };
    // It throws outside a request, before anything is recorded.
    this.#arm(batch, now);
    this.#see(batch, now);
    this.#open = batch;
    Promise.resolve().then(() => {
      this.#open = undefined;
      this.#visit(batch);
    });
    return batch;
  }

  /** Runs only in the batch's own request. */
  #visit(batch: Batch): void {
    if (batch.waiters.size === 0) return;
    const now = this.#clock.now();
    const wasLost = !this.#batches.has(batch);
    this.#see(batch, now);
    this.sweep(now);
    if (wasLost) for (const waiter of batch.waiters) waiter.rejoin(now);
    this.#poll(now);
    for (const task of batch.tasks) task(now);
    batch.tasks.length = 0;
    if (batch.waiters.size > 0) {
      this.#arm(batch, now);
    } else {
      batch.timer.clear();
      this.#drop(batch);
      this.setDeadline(this.#deadline);
    }
  }

  #see(batch: Batch, now: number): void {
    this.#latest = Math.max(this.#latest, now);
    batch.seenAt = this.#latest;
    if (!this.#batches.delete(batch)) countOnHeap(1, BATCH_BYTES);
    this.#batches.add(batch);
    this.#sweepAt = Math.min(this.#sweepAt, batch.seenAt + LOST_AFTER_MS);
  }

  #drop(batch: Batch): void {
    if (this.#batches.delete(batch)) countOnHeap(-1, BATCH_BYTES);
    if (this.#keeper === batch) this.#keeper = undefined;
    if (this.#open === batch) this.#open = undefined;
  }

  #arm(batch: Batch, now: number): void {
    const keeper = this.#keeper !== undefined && this.#keeper.dueAt > now ? this.#keeper : batch;
    const keepsTime = keeper === batch || !this.#canWake || this.#batches.size <= FEW_BATCHES;
    const beat = now + (this.#canWake ? HEARTBEAT_MS : POLL_MS);
    batch.dueAt = keepsTime ? Math.min(beat, this.#deadline) : beat;
    batch.timer.set(batch.dueAt, now);
    this.#keeper = keeper;
    if (!this.#canWake || batch.wake !== undefined) return;
    new Promise<void>((resolve) => {
      batch.wake = resolve;
    }).then(() => this.#visit(batch));
  }

  #wake(batch: Batch): void {
    batch.wake?.();
    batch.wake = undefined;
  }
}
