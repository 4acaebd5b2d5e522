// The counter's calls, as requests to a first-hit window. The maximum and the window are the request's plan.

import { CoreLimiter } from "../engine/limiter.js";
import { badInput } from "../errors/bad-input.js";
import { refuseExtra } from "../input/arguments.js";
import type { Lease } from "../types/lease.js";
import type { RequestOptions } from "../types/request.js";
import { checkCount, checkFunction, counterKey, windowMs } from "./checks.js";

export const NO_MAXIMUM = Number.MAX_SAFE_INTEGER;

/** At once in memory, and later on a store. */
type Answer<Value> = Value | Promise<Value>;

export type Tally = Pick<Lease, "reason" | "used" | "resetMs">;

/** What a counter needs of its limiter. */
export interface Windows {
  attempt(request: RequestOptions): Answer<Tally>;
  peek(request: RequestOptions): Answer<Tally>;
  reset(options: { key: string }): Answer<void>;
  close(): void;
}

function map<Value, Result>(answer: Answer<Value>, read: (value: Value) => Answer<Result>): Answer<Result> {
  return answer instanceof Promise ? answer.then(read) : read(answer);
}

/** A read has a plan too, so that a store that knows nothing of plans is found out. */
const READING = Object.freeze({ limit: NO_MAXIMUM });

export class WindowCounter {
  readonly #windows: Windows;

  constructor(windows: Windows) {
    this.#windows = windows;
  }

  hit(key: string | number, window?: string, hits = 1): Answer<number> {
    refuseExtra(arguments, 3, "hit(key, window, hits)");
    const request = {
      key: counterKey(key),
      cost: checkCount(hits, "the number of hits"),
      plan: { limit: NO_MAXIMUM, per: windowMs(window) },
    };
    if (request.cost === 0) return this.attempts(key);
    return map(this.#windows.attempt(request), ({ reason, used }) => {
      if (reason === "keys-full") throw this.#noRoom(request.key);
      // A count stops at the largest whole number.
      return reason === "limited" && used < NO_MAXIMUM ? this.hit(key, window, NO_MAXIMUM - used) : used;
    });
  }

  attempt(key: string | number, max: number, callback: () => unknown, window?: string): unknown {
    refuseExtra(arguments, 4, "attempt(key, max, callback, window)");
    checkFunction(callback, "the callback");
    const request = { key: counterKey(key), plan: { limit: checkCount(max, "the maximum"), per: windowMs(window) } };
    return map(this.#windows.attempt(request), ({ reason }) => {
      // A callback with no result must not come out falsy, even once awaited.
      return reason === undefined && map(callback(), (result) => (result === undefined ? true : result));
    });
  }

  attempts(key: string | number): Answer<number> {
    refuseExtra(arguments, 1, "attempts(key)");
    return map(this.#read(key), ({ used }) => used);
  }

  remaining(key: string | number, max: number): Answer<number> {
    refuseExtra(arguments, 2, "remaining(key, max)");
    const most = checkCount(max, "the maximum");
    return map(this.attempts(key), (used) => Math.max(most - used, 0));
  }

  tooManyAttempts(key: string | number, max: number): Answer<boolean> {
    refuseExtra(arguments, 2, "tooManyAttempts(key, max)");
    return map(this.remaining(key, max), (left) => left === 0);
  }

  availableIn(key: string | number): Answer<number> {
    refuseExtra(arguments, 1, "availableIn(key)");
    return map(this.#read(key), ({ used, resetMs = 0 }) => (used === 0 ? 0 : Math.ceil(resetMs / 1000)));
  }

  clear(key: string | number): Answer<void> {
    refuseExtra(arguments, 1, "clear(key)");
    return this.#windows.reset({ key: counterKey(key) });
  }

  close(): void {
    this.#windows.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }

  #read(key: string | number): Answer<Tally> {
    return this.#windows.peek({ key: counterKey(key), cost: 0, plan: READING });
  }

  #noRoom(key: string): Error {
    if (this.#windows instanceof CoreLimiter) {
      // A refusal does not tell the cap from a lack of memory. This throws the error that does.
      this.#windows.adjust(-1, { key });
      this.#windows.reset({ key });
    }
    return badInput("invalid-request", 'keys-full: there is no room for the key; raise "keys.max"');
  }
}
