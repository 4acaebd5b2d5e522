import { DeadlineTimer } from "../time/deadline-timer.js";
import { RequestWatch, timersDieWithRequests } from "../time/request-watch.js";
import { systemClock } from "../time/system-clock.js";
import type { Clock } from "../types/clock.js";
import type { Lease } from "../types/lease.js";
import type { RequestOptions } from "../types/request.js";
import { applyBudget, countOnHeap, EXTRA_STEPS_BYTES, SIGNAL_BYTES, WAITER_BYTES } from "../wasm/budget.js";
import {
  type CheckedCost,
  type CheckedKey,
  DEADLINE,
  HAS_STEPS,
  NOTHING,
  numbers,
  QUIET,
  TICKET_GENERATION,
  TICKET_INDEX,
} from "../wasm/frame.js";
import { type Engine, wasm } from "../wasm/instance.js";
import { newSeed } from "../wasm/seed.js";
import type { CoreEvent, Listeners } from "./listeners.js";

/** Whoever holds a ticket. */
export interface Waiter {
  /** Counts the waiters of its limiter. */
  readonly handle: { waiting: number };
  readonly key: CheckedKey;
  readonly signal: AbortSignal | undefined;
  index: number;
  generation: number;
  /** Takes the answer that is in the frame. */
  answer(code: number): void;
  /** Hears that it has steps to take, if it has own or shared members. */
  wake?(): void;
}

/** What is kept for a partition while the core has it. */
export interface Partition {
  /** `isClosing` if a caller has closed or deleted it. */
  end(isClosing: boolean): void;
}

/** Carries the core's calls to stores. A runtime has none until it has a shared limiter. */
export interface Stores {
  /** Puts a request to a limiter that has shared members, and no partitioned or own ones. */
  ask(handle: object, mode: number, options: RequestOptions): Lease | Promise<Lease>;
  /** Sends the calls that are no ticket's. */
  sendAll(): void;
  /** Sends a ticket's call, if it has one. `then` is called in the same request, once the result is taken. */
  sendFor(index: number, generation: number, then?: () => void): void;
  /** Adds what stores said of the core's last answer to its lease. */
  withOutcome(lease: Lease, handle: { readonly links: readonly object[] }, key: CheckedKey, cost: CheckedCost): Lease;
  /** The same kind of lease, for a request that the core has no answer for. */
  abandoned(reason: "aborted" | "closed"): Lease;
}

/** The waiters that share a signal share one listener, so that none is granted while they abort. */
interface AbortGroup {
  readonly waiters: Set<Waiter>;
  readonly abort: () => void;
}

const heapBytesOf = (waiter: Waiter): number => WAITER_BYTES + (waiter.wake === undefined ? 0 : EXTRA_STEPS_BYTES);

const runtimes = new WeakMap<Clock, Runtime>();

/** Joins a clock to the engine of its limiters, and turns tickets into promises. */
export class Runtime {
  readonly clock: Clock;
  readonly engine: Engine = new (wasm().Engine)();
  /** Of the engine, in wasm memory. */
  readonly address = this.engine.address();
  readonly listeners = new Map<bigint, Listeners>();
  /** By their tags. */
  readonly partitions = new Map<number, Partition>();
  /** By a limiter's tag, what to call when it may be idle. */
  readonly idlers = new Map<number, Set<() => void>>();
  /** Takes the place of the one timer on hosts such as Cloudflare Workers. */
  readonly watch: RequestWatch | undefined;
  /** Whether reading the time leaves the frame alone: it is the system clock, with no watch to sweep. */
  readonly isClockPlain: boolean;
  stores: Stores | undefined;
  #isSeeded = false;
  /** By the index of their tickets, which the engine reuses. */
  readonly #waiters: (Waiter | undefined)[] = [];
  readonly #abortGroups = new Map<AbortSignal, AbortGroup>();
  readonly #timer: DeadlineTimer;
  #isEmitting = false;

  static of(clock: Clock): Runtime {
    const runtime = runtimes.get(clock) ?? new Runtime(clock);
    runtimes.set(clock, runtime);
    return runtime;
  }

  private constructor(clock: Clock) {
    applyBudget();
    this.clock = clock;
    this.#timer = new DeadlineTimer(clock, () => this.poll());
    this.watch = timersDieWithRequests(clock) ? new RequestWatch(clock, (now) => this.poll(now)) : undefined;
    this.isClockPlain = clock === systemClock && this.watch === undefined;
  }

  /** Called before any key is stored, and no sooner: a Worker has no randomness at module scope. */
  seed(): void {
    if (this.#isSeeded) return;
    this.engine.seed(newSeed());
    this.#isSeeded = true;
  }

  /** If memory is short, frees fresh keys and partitions. A request does too, but too late for its own use of the heap. */
  reclaim(now: number): void {
    this.engine.reclaim(now);
    this.takeNotices();
  }

  /** Sets the timer for a waiter that has just been registered. */
  schedule(waiter: Waiter, now: number): void {
    // A timer can be dropped without a word: by a test that clears its fake timers, or with the request that set it.
    if (waiter.handle.waiting === 1 || now >= this.#timer.setAt + 1) this.#timer.clear();
    this.poll(now);
  }

  /** Gives the ticket in the frame to a waiter. */
  register(waiter: Waiter): void {
    const frame = numbers();
    waiter.index = (frame[TICKET_INDEX] as number) | 0;
    waiter.generation = (frame[TICKET_GENERATION] as number) >>> 0;
    waiter.handle.waiting++;
    countOnHeap(1, heapBytesOf(waiter), waiter.key);
    this.#waiters[waiter.index] = waiter;
    if (waiter.signal !== undefined) this.#abortGroup(waiter.signal).waiters.add(waiter);
  }

  /** Takes a waiter out of the line, and gives it no answer. */
  withdraw(waiter: Waiter, now: number): void {
    this.engine.withdraw(waiter.index, waiter.generation, now);
    this.forget(waiter);
  }

  /** Settles the waiters that have their answers, sets the timer for the rest, and tells listeners. */
  poll(now: number = this.clock.now()): void {
    const { engine } = this;
    for (let code = engine.collect(now); code !== NOTHING; code = engine.collect(now)) {
      if (code === QUIET) {
        this.#setDeadline(numbers()[DEADLINE] as number, now);
        return;
      }
      const waiter = this.#waiters[(numbers()[TICKET_INDEX] as number) | 0];
      if (code === HAS_STEPS) waiter?.wake?.();
      else this.settle(waiter as Waiter, code);
    }
    this.stores?.sendAll();
    this.takeNotices();
    this.#setDeadline(engine.nextDeadline(), now);
    if (this.listeners.size > 0) this.#emit();
  }

  #setDeadline(deadline: number, now: number): void {
    if (this.watch === undefined) this.#timer.set(deadline, now);
    else this.watch.setDeadline(deadline);
  }

  /** Returns what closing a caller's own limiters threw, which only happens if `isClosing`. */
  takeNotices(isClosing = false): unknown[] | undefined {
    let errors: unknown[] | undefined;
    for (let tag = this.engine.nextNotice(); !Number.isNaN(tag); tag = this.engine.nextNotice()) {
      for (const idler of this.idlers.get(-1 - tag) ?? []) idler();
      const partition = this.partitions.get(tag);
      this.partitions.delete(tag);
      try {
        partition?.end(isClosing);
      } catch (error) {
        errors ??= [];
        errors.push(error);
      }
    }
    return errors;
  }

  #emit(): void {
    // A listener that uses the limiter adds to the events that this loop is taking.
    if (this.#isEmitting) return;
    this.#isEmitting = true;
    for (let event: CoreEvent | undefined = this.engine.nextEvent(); event; event = this.engine.nextEvent()) {
      this.listeners.get(event.limiter)?.emit(event);
    }
    this.#isEmitting = false;
  }

  /** Gives a waiter the answer that is in the frame. */
  settle(waiter: Waiter, code: number): void {
    waiter.answer(code);
    this.forget(waiter);
  }

  /** Lets go of a waiter whose ticket has ended. */
  forget(waiter: Waiter): void {
    if (this.#waiters[waiter.index] !== waiter) return;
    this.#waiters[waiter.index] = undefined;
    waiter.handle.waiting--;
    countOnHeap(-1, heapBytesOf(waiter), waiter.key);
    const { signal } = waiter;
    const group = signal && this.#abortGroups.get(signal);
    if (signal && group?.waiters.delete(waiter) && group.waiters.size === 0) {
      signal.removeEventListener("abort", group.abort);
      this.#abortGroups.delete(signal);
      countOnHeap(-1, SIGNAL_BYTES);
    }
  }

  #abortGroup(signal: AbortSignal): AbortGroup {
    const known = this.#abortGroups.get(signal);
    if (known !== undefined) return known;
    const waiters = new Set<Waiter>();
    const abort = (): void => {
      const now = this.clock.now();
      for (const waiter of waiters) this.settle(waiter, this.engine.withdraw(waiter.index, waiter.generation, now));
      this.poll(now);
    };
    this.#abortGroups.set(signal, { waiters, abort });
    countOnHeap(1, SIGNAL_BYTES);
    signal.addEventListener("abort", abort);
    return { waiters, abort };
  }
}
