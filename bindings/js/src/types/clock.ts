/** Where a limiter gets the time and its timers. */
export interface Clock {
  /** Milliseconds, from the Unix epoch if windows are to align with it. */
  now(): number;
  /** Calls `fire` after about `ms` milliseconds. Returns a function that cancels. */
  setTimer(ms: number, fire: () => void): () => void;
}
