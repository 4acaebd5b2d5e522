// Taking the steps that the core gives a request with own or shared members. The core decides; this only calls them.

import { CombinedLease } from "../engine/combined-lease.js";
import type { LimiterHandle } from "../engine/handle.js";
import type { Waiter } from "../engine/runtime.js";
import { badInput } from "../errors/bad-input.js";
import { attemptAll, joinErrors, throwAny } from "../errors/every-error.js";
import type { Lease } from "../types/lease.js";
import type { LimiterRecord } from "../types/limiter.js";
import type { RequestOptions } from "../types/request.js";
import { type CheckedKey, NONE } from "../wasm/frame.js";
import { reasons } from "../wasm/instance.js";
import { hostedAt, type OwnMember } from "./hosted.js";
import { checkLease, fullRequest } from "./record.js";
import { abandoned, type OwnAnswer, type Routed, readRoutedLease } from "./route.js";

// What `nextStep` gives beside a member's tag. `rust/routes.rs` has the same.
const CANCEL_ASK = -1;
const HAND_BACK = -2;
const WAIT = -3;

export interface AskOptions {
  /** Which of each member's functions to call. */
  readonly call: "attempt" | "acquire";
  /** Whether the caller can take a promise. */
  readonly canAwait: boolean;
  /** The longest wait, or `NONE`. */
  readonly timeout: number;
}

export class OwnRequest implements Waiter {
  readonly handle: LimiterHandle;
  readonly key: CheckedKey;
  readonly signal: AbortSignal | undefined;
  index = 0;
  generation = 0;
  /** Has `advance` called again, in the caller's own context. */
  wake = (): void => {};
  readonly #routed: Routed;
  readonly #options: AskOptions;
  readonly #deadline: number;
  /** The grants so far and, after a refusal, that too. */
  #answers: OwnAnswer[] = [];
  /** Stops the call that is under way. */
  #pending: AbortController | undefined;
  #lease: Lease | undefined;
  #errors: unknown[] = [];

  constructor(routed: Routed, options: AskOptions, now: number) {
    this.handle = routed.handle;
    this.key = routed.key;
    this.signal = routed.request.signal ?? undefined;
    this.#routed = routed;
    this.#options = options;
    this.#deadline = options.timeout === NONE ? Infinity : now + options.timeout;
  }

  answer(code: number): void {
    this.#lease = readRoutedLease(this.#routed, code, this.#answers);
    this.wake();
  }

  /** Takes every step that it can. Returns the lease, unless it has to wait. */
  advance(): Lease | undefined {
    const { runtime } = this.handle;
    try {
      throwAny(this.#errors.splice(0));
      while (this.#lease === undefined) {
        const step = runtime.engine.nextStep(this.index, this.generation);
        if (step === WAIT) return void runtime.stores?.sendFor(this.index, this.generation);
        if (step >= 0) this.#ask(hostedAt<OwnMember>(runtime, step).record);
        else if (step === CANCEL_ASK) this.#cancel();
        else if (step === HAND_BACK) throwAny(this.#handBack());
        else this.#collect();
      }
    } catch (error) {
      const errors = [error, ...this.giveUp()];
      runtime.poll();
      throw joinErrors(errors);
    }
    if (!this.#lease.granted) throwAny(this.giveUp());
    return this.#lease;
  }

  /** Ends the ticket and all that it has under way, and returns what handing back threw. */
  giveUp(): unknown[] {
    const { runtime } = this.handle;
    runtime.withdraw(this, runtime.clock.now());
    this.#cancel();
    return this.#handBack();
  }

  #collect(): void {
    const { runtime } = this.handle;
    const code = runtime.engine.takeAnswer(this.index, this.generation);
    this.#lease =
      code === undefined ? abandoned(this.#routed, "closed") : readRoutedLease(this.#routed, code, this.#answers);
    runtime.forget(this);
  }

  #ask(record: LimiterRecord): void {
    const { call, canAwait } = this.#options;
    const { runtime } = this.handle;
    // A controller is slow to make, and an attempt that is answered at once needs none.
    const forAcquire = call === "acquire" ? new AbortController() : undefined;
    const request = fullRequest(this.#routed.request);
    const isBlocked = call === "acquire" && lacksPermits(record, request);
    if (forAcquire) request.signal = forAcquire.signal;
    if (this.#deadline < Infinity) request.timeout = Math.max(this.#deadline - runtime.clock.now(), 0);
    const answer: unknown = record[call](request);
    if (typeof Object(answer).then !== "function") return void this.#reply(record, answer);
    const stop = forAcquire ?? new AbortController();
    const isAwaited = (): boolean => this.#pending === stop;
    Promise.resolve(answer)
      .then((lease) => (isAwaited() ? this.#reply(record, lease) : refund(checkLease(lease))))
      .catch((error: unknown) => {
        if (isAwaited() || !stop.signal.aborted) this.#errors.push(error);
        else if (error !== stop.signal.reason && Object(error).name !== "AbortError")
          console.error("paceline: a member failed after its request had ended", error);
      })
      .then(() => this.wake());
    this.#pending = stop;
    if (!canAwait)
      throw badInput("invalid-request", "a member answers later, so ask this chain with acquire, wait or run");
    if (isBlocked) runtime.engine.noteBlocked(this.index, this.generation, runtime.clock.now());
  }

  #reply(record: LimiterRecord, answer: unknown): void {
    const { runtime } = this.handle;
    this.#pending = undefined;
    const lease = checkLease(answer);
    this.#answers.push({ record, lease });
    const code = lease.granted
      ? 0
      : Math.max(reasons.indexOf(lease.reason ?? "limited"), 0) || reasons.indexOf("limited");
    const remaining = Number.isFinite(lease.limit) ? lease.remaining : Number.NaN;
    runtime.engine.reply(this.index, this.generation, code, remaining, runtime.clock.now());
  }

  #cancel(): void {
    const pending = this.#pending;
    this.#pending = undefined;
    pending?.abort(this.signal?.reason);
  }

  #handBack(): unknown[] {
    const granted = this.#answers.filter(({ lease }) => lease.granted).reverse();
    this.#answers = this.#answers.filter(({ lease }) => !lease.granted);
    return attemptAll(granted, ({ lease }) => refund(lease));
  }
}

/** An own lease need have only `release`. */
function refund(lease: Lease): void {
  if (lease.granted) new CombinedLease({}, [lease]).refund();
}

/** Whether its statistics say that it will not grant the request now. */
export function lacksPermits(record: LimiterRecord, request: RequestOptions): boolean {
  const needed = typeof request.cost === "number" ? Math.max(request.cost, 1) : 1;
  return (record.statistics(request)?.available ?? Infinity) < needed;
}
