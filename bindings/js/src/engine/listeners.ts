import { mustBe } from "../errors/bad-input.js";
import type { CircuitState, LimiterEvents } from "../types/events.js";
import type { Reason } from "../types/lease.js";

export interface CoreEvent {
  limiter: bigint;
  kind: keyof LimiterEvents;
  value: number;
  reason: Reason | undefined;
}

/** The field in which each type of event carries the core's one value. */
const VALUE_FIELDS: Record<keyof LimiterEvents, string | undefined> = {
  grant: "waitedMs",
  denial: "waitedMs",
  wait: "waitedMs",
  queue: "depth",
  overflow: "waitedMs",
  timeout: "waitedMs",
  eviction: undefined,
  change: "limit",
  circuit: "state",
  retry: "delayMs",
};

/** By the value of the core's event. */
const CIRCUIT_STATES: readonly CircuitState[] = ["closed", "half-open", "open"];

interface Subscription {
  readonly type: string;
  readonly listener: (event: never) => void;
}

/** The listeners of one limiter. */
export class Listeners {
  name: string | undefined;
  readonly #fields: Record<string, string | undefined>;
  #subscriptions: readonly Subscription[] = [];

  /** `ownFields` adds types of event that the core does not have. */
  constructor(name: string | undefined, ownFields?: Record<string, string>) {
    this.name = name;
    this.#fields = { ...VALUE_FIELDS, ...ownFields };
  }

  get isEmpty(): boolean {
    return this.#subscriptions.length === 0;
  }

  has(type: string): boolean {
    return this.#subscriptions.some((subscription) => subscription.type === type);
  }

  /** Returns a function that removes the listener. */
  add(type: string, listener: (event: never) => void): () => void {
    if (!Object.hasOwn(this.#fields, type)) {
      throw mustBe("invalid-request", "the event", `one of: ${Object.keys(this.#fields).join(", ")}`, type);
    }
    if (typeof listener !== "function") throw mustBe("invalid-request", "the listener", "a function", listener);
    const added = { type, listener };
    this.#subscriptions = [...this.#subscriptions, added];
    return () => {
      this.#subscriptions = this.#subscriptions.filter((subscription) => subscription !== added);
    };
  }

  emit({ kind, value, reason }: { kind: string; value: unknown; reason?: Reason | undefined }): void {
    const field = this.#fields[kind];
    const shown = kind === "circuit" ? CIRCUIT_STATES[value as number] : value;
    for (const { type, listener } of this.#subscriptions) {
      if (type !== kind) continue;
      try {
        listener({ name: this.name, ...(field && { [field]: shown }), ...(reason && { reason }) } as never);
      } catch (error) {
        // The request that caused the event has been charged, and must still get its lease.
        console.error(`paceline: a "${kind}" listener threw`, error);
      }
    }
  }
}
