// The global `fetch` is read at each call, so that a stub put there later is used. Yet it may by then be the throttled
// function itself, or a wrapper of it, and so lead back to where the call came from. A wrapper may await something
// first, so telling the two apart takes the runtime's async context. Where there is none, a later global is not used.

import type { Fetch } from "./outgoing.js";

/** A call that a throttled function is making to the global `fetch`. */
interface Sending {
  readonly number: number;
  readonly through: Fetch;
}

interface AsyncContext {
  run<Result>(store: Sending, work: () => Result): Result;
  getStore(): Sending | undefined;
}

interface Platform {
  AsyncLocalStorage?: new () => AsyncContext;
  process?: { getBuiltinModule?(name: string): Platform | undefined };
}

let made = 0;
let context: AsyncContext | undefined;
/** By its `init`, for a wrapper that passes that on from a queue, where the context is lost. */
const sent = new WeakMap<RequestInit, Sending>();
/** The global functions that have led back to a throttled one. */
const wrappers = new WeakSet<Fetch>();

function openContext(): AsyncContext | undefined {
  const platform = globalThis as Platform;
  // The global comes first: Vercel's edge runtime has it, and throws if asked for a module.
  const AsyncLocalStorage =
    platform.AsyncLocalStorage ?? platform.process?.getBuiltinModule?.("node:async_hooks")?.AsyncLocalStorage;
  context ??= AsyncLocalStorage && new AsyncLocalStorage();
  return context;
}

/** One throttled function's way to the global `fetch`. */
export class GlobalFetch {
  readonly #number = made++;
  /** The global `fetch` from before the throttled function was made, which cannot lead back to it. */
  readonly original: Fetch = globalThis.fetch;

  /** Whether a call that arrives now has been through this function, or through one that lies below it. */
  isLoopingBack(init: RequestInit | undefined): boolean {
    const sending = context?.getStore() ?? (init && sent.get(init));
    if (!sending || sending.number > this.#number) return false;
    wrappers.add(sending.through);
    return true;
  }

  /** Spares the first call through this function a second pass. */
  static skip(throttled: Fetch): void {
    wrappers.add(throttled);
  }

  readonly send: Fetch = (input, init) => {
    // Browsers refuse a `fetch` that is called as another object's method.
    const [through, original] = [globalThis.fetch, this.original];
    const traced = through === original || wrappers.has(through) ? undefined : openContext();
    if (traced === undefined) return (original ?? through)(input, init);
    const [sending, marked] = [{ number: this.#number, through }, { ...init }];
    sent.set(marked, sending);
    return traced.run(sending, () => through(input, marked));
  };
}
