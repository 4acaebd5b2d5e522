// The global `fetch` is read at each call, so that a stub put there later is used. Yet it may by then be
// the throttled function itself, or a wrapper of it, and so lead back to where the call came from.

import type { Fetch } from "./outgoing.js";

let made = 0;
/** The number of the route that is inside its call of the global `fetch`. */
let sending = Number.POSITIVE_INFINITY;

/** One throttled function's way to the global `fetch`. */
export class GlobalFetch {
  readonly #number = made++;
  /** The global `fetch` from before the throttled function was made, which cannot lead back to it. */
  readonly original: Fetch = globalThis.fetch;

  /** Whether a call that arrives now has been through this route, or through those that lie above it. */
  get isLoopingBack(): boolean {
    return sending <= this.#number;
  }

  readonly send: Fetch = (input, init) => {
    const outer = sending;
    sending = this.#number;
    try {
      return fetch(input, init);
    } finally {
      sending = outer;
    }
  };
}
