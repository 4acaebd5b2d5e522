import { CoreLimiter } from "../engine/limiter.js";
import { create } from "../policies/factories.js";
import type { Clock } from "../types/clock.js";
import type { Lease } from "../types/lease.js";
import type { Portions } from "./schema.js";
import type { SharedDefinition, SharedLimit, StoreKeys, StoreOperation, StoreReading, StoreReply } from "./store.js";

/** What the copy answers, and the lease of each limit that it charged. */
export interface LocalAnswer {
  readonly reply: StoreReply;
  readonly leases: readonly (Lease | undefined)[];
}

/** This process's own copy of a shared limiter, which answers while the store cannot. */
export class LocalCopy {
  readonly #clock: Clock;
  readonly #share: number;
  #limits: readonly SharedLimit["options"][];
  readonly #limiters: CoreLimiter[];
  #pausedUntil = 0;

  constructor({ limits }: SharedDefinition, share: number, clock: Clock) {
    this.#clock = clock;
    this.#share = share;
    this.#limits = limits.map(({ options }) => scaled(options, share));
    this.#limiters = limits.map(({ policy }, at) => new CoreLimiter(create(policy, { ...this.#limits[at], clock })));
  }

  redefine({ limits }: SharedDefinition): void {
    this.#limits = limits.map(({ options }) => scaled(options, this.#share));
    for (const [at, { initial: _, ...numbers }] of this.#limits.entries()) this.#limiters[at]?.reconfigure(numbers);
  }

  decide({ keys, costs }: Portions, charges: boolean): LocalAnswer {
    const ask = (call: "peek" | "attempt"): (Lease | undefined)[] =>
      this.#limiters.map((limiter, at) => {
        const { limit, burst = limit } = this.#limits[at] as SharedLimit["options"];
        // A cost that the whole limit could admit takes all of the share, rather than never passing.
        const cost = Math.min(costs[at] ?? 0, burst);
        return costs[at] === null ? undefined : limiter[call]({ cost, ...this.#keyAt(keys, at) });
      });
    const pausedMs = Math.max(Math.ceil(this.#pausedUntil - this.#clock.now()), 0);
    const peeks = ask("peek");
    const passes = pausedMs === 0 && peeks.every((peek) => peek?.granted !== false);
    const leases = passes && charges ? ask("attempt") : peeks;
    const readings = leases.map((lease, at): StoreReading => {
      const { remaining, resetMs = 0 } =
        lease !== undefined && lease.granted === passes
          ? lease
          : (this.#limiters[at] as CoreLimiter).peek({ cost: 0, ...this.#keyAt(keys, at) });
      const reason = lease?.reason;
      const waitMs = lease?.retryAfterMs ?? 0;
      return { remaining, resetMs, waitMs, ...((reason === "paused" || reason === "keys-full") && { reason }) };
    });
    return { reply: { ...(passes && { grant: "" }), pausedMs, readings }, leases };
  }

  available(keys: StoreKeys): number {
    return Math.min(...this.#limiters.map((limiter, at) => limiter.statistics(this.#keyAt(keys, at)).available));
  }

  /** Mirrors a control call, so that this process's own pauses outlast an outage. */
  follow(operation: StoreOperation): void {
    const each = (keys: StoreKeys, call: (limiter: CoreLimiter, key: { key?: string }) => void): void => {
      for (const [at, limiter] of this.#limiters.entries()) if (keys[at] !== null) call(limiter, this.#keyAt(keys, at));
    };
    const pause = (ms: number, keys: StoreKeys | undefined): void => {
      if (keys !== undefined) each(keys, (limiter, key) => limiter.pause(ms, key));
      else this.#pausedUntil = Math.max(this.#pausedUntil, this.#clock.now() + ms);
    };
    if (operation.type === "pause") pause(operation.ms, operation.keys);
    if (operation.type === "sync" && operation.pauseMs > 0) {
      pause(operation.pauseMs, operation.pausesKeys ? operation.keys : undefined);
    }
    if (operation.type === "resume" || operation.type === "reset") {
      if (operation.keys !== undefined) each(operation.keys, (limiter, key) => limiter[operation.type](key));
      else this.#pausedUntil = 0;
      if (operation.keys === undefined && operation.type === "reset") for (const each of this.#limiters) each.reset();
    }
  }

  close(): void {
    for (const limiter of this.#limiters) limiter.close();
  }

  #keyAt(keys: StoreKeys, at: number): { key?: string } {
    const key = keys[at];
    return this.#limits[at]?.by === undefined || typeof key !== "string" ? {} : { key };
  }
}

function scaled(options: SharedLimit["options"], share: number): SharedLimit["options"] {
  // The nudge keeps 100 × 0.29 from coming out as 28.
  const part = (count: number): number => Math.min(count, Math.max(Math.floor(count * share + 1e-9), 1));
  const { limit, burst, initial } = options;
  return {
    ...options,
    limit: part(limit),
    ...(burst !== undefined && { burst: part(burst) }),
    ...(initial !== undefined && { initial: part(initial) }),
  };
}
