import type { Reason } from "./lease.js";

export type CircuitState = "closed" | "half-open" | "open";

interface Named {
  /** The name of the limiter that was listened to. Events never carry a key. */
  readonly name: string | undefined;
}

export interface RefusalEvent extends Named {
  readonly reason: Reason;
  readonly waitedMs: number;
}

/** What a listener is given, by the type of event. */
export interface LimiterEvents {
  grant: Named & { readonly waitedMs: number };
  /** Any denial, those that also come as `overflow` or `timeout` included. */
  denial: RefusalEvent;
  /** A request left the queue. It has a reason unless it was granted. */
  wait: Named & { readonly waitedMs: number; readonly reason?: Reason };
  /** The queue grew or shrank. */
  queue: Named & { readonly depth: number };
  /** A full queue refused or dropped a request. */
  overflow: RefusalEvent;
  timeout: RefusalEvent;
  /** A live key was dropped to make room. */
  eviction: Named;
  /** A limit was reconfigured, or an adaptive one moved. */
  change: Named & { readonly limit: number };
  /** A breaker changed state. It becomes half-open with its first trial. */
  circuit: Named & { readonly state: CircuitState };
  /** `throttledFetch` will retry a call. */
  retry: Named & { readonly delayMs: number };
}
