import type { SharedEvents, StoreOptions } from "../shared/types.js";
import type { Clock } from "../types/clock.js";
import type { KeysOptions } from "../types/options.js";

export interface CounterOptions {
  keys?: KeysOptions | undefined;
  clock?: Clock | undefined;
}

export interface SharedCounterOptions extends CounterOptions, StoreOptions {}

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

/** The calls of `Counter`, on a store. By default they reject with a `StoreError` if it fails. */
export interface SharedCounter extends Disposable {
  hit(key: string | number, window?: string, hits?: number): Promise<number>;
  attempt<Result>(
    key: string | number,
    max: number,
    callback: () => Result,
    window?: string,
  ): Promise<Attempted<Awaited<Result>>>;
  attempts(key: string | number): Promise<number>;
  remaining(key: string | number, max: number): Promise<number>;
  tooManyAttempts(key: string | number, max: number): Promise<boolean>;
  availableIn(key: string | number): Promise<number>;
  clear(key: string | number): Promise<void>;
  /** Listens for failures of the store. Returns a function that stops listening. */
  on(type: "store-error", listener: (event: SharedEvents["store-error"]) => void): () => void;
  /** Frees this process's own copy. The store and its client stay open. */
  close(): void;
}
