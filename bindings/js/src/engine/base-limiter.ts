import { mustBe } from "../errors/bad-input.js";
import { attemptAll, joinErrors } from "../errors/every-error.js";
import { LimitError } from "../errors/limit-error.js";
import { refuseExtra } from "../input/arguments.js";
import type { Lease } from "../types/lease.js";
import type { Requests, Statistics } from "../types/limiter.js";
import type { LimitRequest } from "../types/request.js";
import { hold, type LetGo } from "./hold.js";

function signalOf(request: LimitRequest | undefined): AbortSignal | null | undefined {
  return typeof request === "object" ? request.signal : undefined;
}

/** Throws unless the work may start. An abort can come between a grant and its caller's turn to run. */
export function requireGrant<Answer extends Lease>(lease: Answer, request: LimitRequest | undefined): Answer {
  const signal = signalOf(request);
  if (signal?.aborted) {
    lease.refund();
    throw signal.reason;
  }
  if (!lease.granted) throw new LimitError(lease);
  return lease;
}

export function checkFunction(fn: unknown): void {
  if (typeof fn !== "function") throw mustBe("invalid-request", "the work to run", "a function", fn);
}

/** The ways to wait, which every kind of limiter builds on its one `admit`. */
export abstract class WaitingLimiter<Answer extends Lease> {
  #calls = 0;
  #running = 0;
  /** All who await `idle` share one watch. */
  #idle: Promise<void> | undefined;
  #onNoCalls: (() => void)[] = [];

  abstract close(): void;
  /** `acquire`, without a promise unless the request has to wait. */
  protected abstract admit(request: LimitRequest | undefined): Answer | Promise<Answer>;
  /** Resolves when no request waits or holds a slot. Returns nothing if that is so already. */
  protected abstract drained(): Promise<unknown> | undefined;

  /** The calls to `run` whose work is under way. */
  protected get runs(): number {
    return this.#running;
  }

  /** Has `idle` wait for a call that uses the limiter off and on, such as a fetch with its retries. */
  static during<Result>(limiter: object, call: Promise<Result>): Promise<Result> {
    if (!(#calls in limiter)) return call;
    limiter.#calls++;
    return call.finally(() => limiter.#endCall());
  }

  acquire(request?: LimitRequest): Promise<Answer> {
    try {
      if (arguments.length > 1) refuseExtra(arguments, 1, "acquire({ cost, key, … })");
      return Promise.resolve(this.admit(request));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  async wait(request?: LimitRequest): Promise<Answer> {
    if (arguments.length > 1) refuseExtra(arguments, 1, "wait({ cost, key, … })");
    const admitted = this.admit(request);
    return requireGrant(admitted instanceof Promise ? await admitted : admitted, request);
  }

  // It is not async, as a suspended function would double the memory that each waiter holds.
  run<Result>(fn: (lease: Answer) => Result, request?: LimitRequest): Promise<Awaited<Result>> {
    this.#calls++;
    try {
      if (arguments.length > 2) refuseExtra(arguments, 2, "run(fn, { cost, key, … })");
      checkFunction(fn);
      const admitted = this.admit(request);
      if (!(admitted instanceof Promise)) return this.#work(fn, admitted, request);
      return admitted.then((lease) => this.#work(fn, lease, request), this.#failCall);
    } catch (error) {
      return this.#failCall(error);
    }
  }

  async #work<Result>(
    fn: (lease: Answer) => Result,
    answer: Answer,
    request: LimitRequest | undefined,
  ): Promise<Awaited<Result>> {
    let lease: Answer | undefined;
    let isReported = false;
    let letGo: LetGo | undefined;
    try {
      lease = requireGrant(answer, request);
      this.#running++;
      letGo = hold(lease);
      const result = await fn(lease);
      isReported = true;
      lease.success();
      return result;
    } catch (error) {
      // Another limiter's refusal says nothing of the health of what this one guards.
      const end = (ended: Answer): unknown => (error instanceof LimitError ? ended.release() : ended.failure());
      throw joinErrors([error, ...attemptAll(lease === undefined || isReported ? [] : [lease], end)]);
    } finally {
      if (lease !== undefined) this.#running--;
      // A serverless host may stop at the response, so a run ends only when the store has heard.
      if (letGo !== undefined) await letGo();
      this.#endCall();
    }
  }

  readonly #failCall = (error: unknown): Promise<never> => {
    this.#endCall();
    return Promise.reject(error);
  };

  #endCall(): void {
    if (--this.#calls === 0 && this.#onNoCalls.length > 0) for (const resolve of this.#onNoCalls.splice(0)) resolve();
  }

  wrap<This, Args extends unknown[], Result>(
    fn: (this: This, ...args: Args) => Result,
    request?: LimitRequest | ((...args: Args) => LimitRequest | undefined),
  ): (this: This, ...args: Args) => Promise<Awaited<Result>> {
    refuseExtra(arguments, 2, "wrap(fn, { cost, key, … })");
    checkFunction(fn);
    const limiter = this;
    return async function (this: This, ...args: Args): Promise<Awaited<Result>> {
      return await limiter.run(() => fn.apply(this, args), typeof request === "function" ? request(...args) : request);
    };
  }

  async idle(): Promise<void> {
    refuseExtra(arguments, 0, "idle()");
    const first = this.#idle === undefined ? this.busy() : undefined;
    if (first !== undefined) this.#idle = this.#untilIdle(first);
    await this.#idle;
  }

  async #untilIdle(first: Promise<unknown>): Promise<void> {
    try {
      for (let busy: Promise<unknown> | undefined = first; busy !== undefined; busy = this.busy()) await busy;
    } finally {
      this.#idle = undefined;
    }
  }

  /** Resolves when it is worth asking again. Returns nothing if the limiter is idle. */
  protected busy(): Promise<unknown> | undefined {
    return this.#calls > 0 ? new Promise<void>((resolve) => this.#onNoCalls.push(resolve)) : this.drained();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}

/** A limiter that can also answer at once. */
export abstract class BaseLimiter extends WaitingLimiter<Lease> implements Requests {
  abstract attempt(request?: LimitRequest): Lease;
  abstract peek(request?: LimitRequest): Lease;
  abstract statistics(request?: LimitRequest): Statistics;
  abstract replenish(): boolean;
}
