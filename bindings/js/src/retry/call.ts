import type { Attempts, RetryRules } from "../../wasm/paceline.js";
import { mustBe } from "../errors/bad-input.js";
import { checkFunctions, checkOptions, flatten, isRecord } from "../input/options.js";
import { toMillis } from "../input/values.js";
import { after, readClock } from "../time/clock.js";
import type { Clock } from "../types/clock.js";
import type { Duration } from "../types/options.js";
import { wasm } from "../wasm/instance.js";
import { type Backoff, type BackoffOptions, CoreBackoff } from "./backoff.js";

/** True to retry, false to give up, a duration to retry after, or nothing for the usual answer. */
export type RetryVerdict = boolean | Duration | undefined;

export interface RetryEvent {
  /** The attempt that failed, from 1. */
  readonly attempt: number;
  /** What was thrown or, in `throttledFetch`, the response. */
  readonly error: unknown;
}

export interface RetryOptions {
  /** The most attempts, with the first; 5 by default. */
  attempts?: number | undefined;
  backoff?: BackoffOptions | Backoff | undefined;
  /** It gives up if a server or the classifier asks for a longer wait; 5 minutes by default. */
  maxRetryAfter?: Duration | undefined;
  /** The time allowed for all of a call's attempts and waits. */
  deadline?: Duration | undefined;
  /** Keeps retries to a `ratio` of the calls (0.1), beyond `minPerSecond` (5). Off by default. */
  budget?: boolean | { ratio?: number | undefined; minPerSecond?: number | undefined } | undefined;
  classify?: ((error: unknown, attempt: number) => RetryVerdict | Promise<RetryVerdict>) | undefined;
  onRetry?: ((event: RetryEvent & { readonly delayMs: number }) => void) | undefined;
  /** Hears of a failure that was worth retrying and is not retried. */
  onGiveUp?: ((event: RetryEvent & { readonly reason: GiveUpReason }) => void) | undefined;
  clock?: Clock | undefined;
}

export type GiveUpReason = "attempts" | "retry-after" | "deadline" | "budget";

/** What all the calls of one policy share. */
export interface Rules extends Pick<RetryOptions, "classify" | "onRetry" | "onGiveUp"> {
  readonly core: RetryRules;
  readonly clock: Clock;
}

export function readRules(options: unknown, usualClock?: Clock): Rules {
  checkOptions(options);
  const { classify, onRetry, onGiveUp, clock = usualClock, backoff, budget, ...numbers } = options as RetryOptions;
  checkFunctions({ classify, onRetry, onGiveUp });
  const curve = CoreBackoff.optionsOf(backoff) ?? {};
  if (!isRecord(curve)) throw mustBe("invalid-option", '"backoff"', 'options such as { base: "1s" }', curve);
  const triples = [
    ...flatten({ ...numbers, budget: isRecord(budget) || budget }),
    ...flatten(isRecord(budget) ? budget : {}, "budget."),
    ...flatten(curve, "backoff."),
  ];
  return { classify, onRetry, onGiveUp, clock: readClock(clock), core: new (wasm().RetryRules)(triples) };
}

export function eitherSignal(one: AbortSignal | undefined, other: AbortSignal | undefined): AbortSignal | undefined {
  return one && other && one !== other ? AbortSignal.any([one, other]) : (one ?? other);
}

/** One call's way through its attempts. It must be ended. */
export class RetryCall {
  attempt = 1;
  /** Aborts when the caller's signal does, or at the deadline. */
  readonly signal: AbortSignal | undefined;
  readonly #rules: Rules;
  readonly #attempts: Attempts;
  readonly #cancelDeadline: (() => void) | undefined;

  constructor(rules: Rules, signal: AbortSignal | undefined) {
    const now = rules.clock.now();
    this.#rules = rules;
    this.#attempts = rules.core.begin(Math.random(), now);
    this.signal = signal;
    const timeLeft = this.#attempts.timeLeft(now);
    if (timeLeft === undefined) return;
    const deadline = new AbortController();
    this.signal = eitherSignal(signal, deadline.signal);
    this.#cancelDeadline = after(rules.clock, timeLeft, () =>
      deadline.abort(new DOMException(`the retry deadline of ${timeLeft} ms has passed`, "TimeoutError")),
    );
  }

  /**
   * The wait before the next attempt, or nothing if there is none to be. `isWorthIt` and `retryAfterMs`
   * are the usual answer, which the classifier can overrule.
   */
  async delayAfter(error: unknown, isWorthIt: boolean, retryAfterMs: number | undefined): Promise<number | undefined> {
    const { core, clock, classify, onRetry, onGiveUp } = this.#rules;
    const { attempt } = this;
    const verdict = (classify && (await this.race(classify(error, attempt)))) ?? isWorthIt;
    if (verdict === false) return undefined;
    const asked = verdict === true ? retryAfterMs : toMillis(verdict, "a classifier's answer, if not true or false,");
    const next: number | GiveUpReason = core.afterFailure(this.#attempts, asked, clock.now());
    if (typeof next === "string") {
      if (onGiveUp) await this.race(onGiveUp({ attempt, error, reason: next }));
      return undefined;
    }
    if (onRetry) await this.race(onRetry({ attempt, error, delayMs: next }));
    this.attempt++;
    return next;
  }

  async sleep(ms: number): Promise<void> {
    let cancel: (() => void) | undefined;
    try {
      await this.race(
        new Promise<void>((resolve) => {
          cancel = after(this.#rules.clock, ms, resolve);
        }),
      );
    } finally {
      cancel?.();
    }
  }

  /** Settles as `work` does, or rejects as soon as the signal aborts. */
  race<Result>(work: Result): Result | Promise<Awaited<Result>> {
    const { signal } = this;
    if (signal === undefined) return work;
    return new Promise((resolve, reject) => {
      const abort = (): void => reject(signal.reason);
      const stopWatching = signal.aborted ? abort() : watchAbort(signal, abort);
      Promise.resolve(work)
        .then(resolve, reject)
        .finally(stopWatching ?? undefined);
    });
  }

  end(): void {
    this.#cancelDeadline?.();
    this.#attempts.free();
  }
}

const watchers = new WeakMap<AbortSignal, Set<() => void>>();

function tellWatchers(this: AbortSignal): void {
  for (const watcher of watchers.get(this) ?? []) watcher();
  watchers.delete(this);
}

/** The calls that share a signal share one listener, since Node warns of a leak at eleven. */
function watchAbort(signal: AbortSignal, watcher: () => void): () => void {
  const group = watchers.get(signal) ?? new Set();
  watchers.set(signal, group.add(watcher));
  signal.addEventListener("abort", tellWatchers, { once: true });
  return () => {
    group.delete(watcher);
    if (group.size === 0) signal.removeEventListener("abort", tellWatchers);
  };
}
