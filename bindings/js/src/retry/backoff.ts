import { refuseExtra } from "../input/arguments.js";
import { flatten } from "../input/options.js";
import type { Duration } from "../types/options.js";
import { wasm } from "../wasm/instance.js";

export interface BackoffOptions {
  /** `"exponential"` by default. */
  curve?: "constant" | "linear" | "exponential" | undefined;
  /** The curve's first value, and a linear curve's step; 100 ms by default. */
  base?: Duration | undefined;
  /** An exponential curve's growth; 2 by default. */
  factor?: number | undefined;
  /** The ceiling; 30 seconds by default. */
  max?: Duration | undefined;
  /** `"decorrelated"` by default. That makes its own curve, so with another curve or factor it is `"equal"`. */
  jitter?: "none" | "full" | "equal" | "decorrelated" | undefined;
  /** Makes the jitter repeatable. */
  seed?: number | undefined;
}

/** An endless sequence of delays, in milliseconds. */
export interface Backoff extends IterableIterator<number> {
  next(): IteratorYieldResult<number>;
  /** Starts the curve again, as after a success. */
  reset(): void;
}

export class CoreBackoff implements Backoff {
  readonly #options: BackoffOptions;
  readonly #sequence;
  /** It is seeded at first use: a Worker has no randomness at module scope. */
  #hasStarted = false;

  constructor(options: BackoffOptions) {
    this.#sequence = new (wasm().Backoff)(flatten(options));
    this.#options = { ...options };
  }

  static optionsOf(backoff: unknown): unknown {
    return backoff instanceof CoreBackoff ? backoff.#options : backoff;
  }

  next(): IteratorYieldResult<number> {
    if (!this.#hasStarted) this.#sequence.restart(Math.random());
    this.#hasStarted = true;
    return { done: false, value: this.#sequence.nextDelay() };
  }

  reset(): void {
    refuseExtra(arguments, 0, "reset()");
    this.#hasStarted = false;
  }

  [Symbol.iterator](): this {
    return this;
  }
}

/** Delays for a loop of one's own. `retry` takes the same options, or the result. */
export function backoff(options: BackoffOptions = {}): Backoff {
  refuseExtra(arguments, 1, "backoff(options)");
  return new CoreBackoff(options);
}
