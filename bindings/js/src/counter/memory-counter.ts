import { badInput, describe, mustBe } from "../errors/bad-input.js";
import { clipped } from "../input/options.js";
import { checkKey } from "../input/request.js";
import { toMillis, toNumber } from "../input/values.js";
import { checkCount, checkFunction, checkWindow } from "./checks.js";
import { HitTable, type HitTableOptions } from "./hit-table.js";

/** What `attempt` gives: `false` if the callback did not run, and `true` in place of `undefined`. */
export type Attempted<Result> = false | (Result extends Promise<infer Later> ? Promise<Ran<Later>> : Ran<Result>);
type Ran<Result> = Result extends void ? true : Result;

/** Counts hits by key. A key's first hit opens its window, and the count ends with that window. */
export interface Counter extends Disposable {
  /** Counts `hits` (1), whatever the count is already, and returns the new count. The window is `"1m"` by default. */
  hit(key: string | number, window?: string, hits?: number): number;
  /** If the key has had fewer than `max` hits, counts one and then calls `callback`. */
  attempt<Result>(key: string | number, max: number, callback: () => Result, window?: string): Attempted<Result>;
  /** The hits in the key's window. */
  attempts(key: string | number): number;
  /** How many more hits the key has before it reaches `max`. */
  remaining(key: string | number, max: number): number;
  /** Whether the key has reached `max`. */
  tooManyAttempts(key: string | number, max: number): boolean;
  /** Whole seconds until the key's window ends; 0 if it has none. */
  availableIn(key: string | number): number;
  /** Forgets the key's hits and its window. */
  clear(key: string | number): void;
  /** Frees the memory. Later calls throw. */
  close(): void;
}

export function counterKey(key: unknown): string {
  const text = checkKey(key);
  if (typeof text === "string") return clipped(text);
  throw mustBe("invalid-request", "the key", "text or a number", key);
}

let lastWindow: unknown = "1m";
let lastWindowMs = 60_000;

/** A bare number could be in either unit: other durations are milliseconds, but `availableIn` answers in seconds. */
export function windowMs(window: unknown = "1m"): number {
  // A program tends to give the same window with every call.
  if (window === lastWindow) return lastWindowMs;
  const bare = toNumber(window, "invalid-request", "the window");
  if (bare > 0 && bare < Infinity) {
    const spellings = `"${bare}s" for seconds, or "${bare}ms" for milliseconds`;
    throw badInput("invalid-request", `the window is ambiguous: instead of ${describe(window)}, write ${spellings}`);
  }
  lastWindowMs = checkWindow(toMillis(window, "the window"), window);
  lastWindow = window;
  return lastWindowMs;
}

export function attempted<Result>(result: Result): Attempted<Result> {
  return (result === undefined ? true : result) as Attempted<Result>;
}

export class MemoryCounter implements Counter {
  readonly #table: HitTable;

  constructor(options: HitTableOptions) {
    this.#table = new HitTable(options);
  }

  hit(key: string | number, window?: string, hits = 1): number {
    return this.#table.hit(counterKey(key), checkCount(hits, "the number of hits"), windowMs(window));
  }

  attempt<Result>(key: string | number, max: number, callback: () => Result, window?: string): Attempted<Result> {
    checkFunction(callback, "the callback");
    const budget = { key: counterKey(key), max: checkCount(max, "the maximum"), windowMs: windowMs(window) };
    if (this.#table.attempt([budget]).reason !== undefined) return false;
    const result = callback();
    // An async callback with no result must not come out falsy once awaited.
    return attempted(result instanceof Promise ? (result.then(attempted) as Result) : result);
  }

  attempts(key: string | number): number {
    return this.#table.attempts(counterKey(key));
  }

  remaining(key: string | number, max: number): number {
    return Math.max(checkCount(max, "the maximum") - this.attempts(key), 0);
  }

  tooManyAttempts(key: string | number, max: number): boolean {
    return this.remaining(key, max) === 0;
  }

  availableIn(key: string | number): number {
    return Math.ceil(this.#table.resetMs(counterKey(key)) / 1000);
  }

  clear(key: string | number): void {
    this.#table.clear(counterKey(key));
  }

  close(): void {
    this.#table.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}
