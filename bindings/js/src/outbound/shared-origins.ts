// Which origins the processes of a shared limiter call, and which of those have asked for a wait. It is kept in the
// limiter's store, since a pause there holds every process, whichever origin that one calls.

import { chain } from "../compose/chain.js";
import { slidingLog } from "../policies/factories.js";
import { distributed } from "../shared/distributed.js";
import type { StoreLink } from "../shared/link.js";
import type { SharedLimiter } from "../shared/types.js";
import type { Clock } from "../types/clock.js";

/** How often a process says again that it calls an origin. */
const ENTER_EVERY_MS = 60_000;
/** How much later than was worked out here a store's pause may end, and still be the same one. */
export const PAUSE_SLACK_MS = 1000;
const MAX_REMEMBERED = 10_000;

/** A `scope` is the text of one part of a key, or empty if the limiter reads none. */
export class SharedOrigins {
  readonly #limiter: SharedLimiter;
  readonly #clock: Clock;
  /** When each origin and scope is next to be entered. */
  readonly #enterAt = new Map<string, number>();
  /** The scopes in which several origins are called. */
  readonly #mixed = new Set<string>();
  /** For each origin and scope, when the last hold ends that this process has published, and the last that it has read. */
  readonly #heldUntil = new Map<string, number>();
  readonly #read = new Map<string, number>();

  constructor({ store, name }: StoreLink, clock: Clock) {
    const members = [
      slidingLog({ limit: 1, per: "1h", by: "origin", clock }),
      slidingLog({ limit: 2, per: "1h", by: "scope", clock }),
    ];
    const options = { store, name: `${name.slice(0, 248)}:origins`, onError: "allow", rememberDenials: false } as const;
    this.#limiter = distributed(chain(members), options);
    // The limiter's own calls report the same failures.
    this.#limiter.on("store-error", () => {});
    this.#clock = clock;
  }

  isMixed(scope: string): boolean {
    return this.#mixed.has(scope);
  }

  isDue(origin: string, scope: string): boolean {
    return !this.isMixed(scope) && this.#clock.now() >= (this.#enterAt.get(`${origin} ${scope}`) ?? -Infinity);
  }

  /** Says that this process calls the origin, and learns whether any calls another. */
  async enter(origin: string, scope: string): Promise<void> {
    if (this.isMixed(scope)) return;
    const originKey = `${origin} ${scope}`;
    const { limits, degraded } = await this.#limiter.attempt({ key: { origin: originKey, scope: `in ${scope}` } });
    bounded(this.#enterAt).set(originKey, this.#clock.now() + ENTER_EVERY_MS);
    if (!degraded && (limits[1]?.used ?? 0) >= 2) bounded(this.#mixed).add(scope);
  }

  /** Whether this process has been told to wait, and the time is not up. */
  isHeld(origin: string, scope: string): boolean {
    return this.#clock.now() < (this.#heldUntil.get(`${origin} ${scope}`) ?? -Infinity);
  }

  /** Publishes an origin's hold. While it is the scope's only one, the hold is on the limiter too, which is noted. */
  async hold(origin: string, scope: string, ms: number): Promise<void> {
    bounded(this.#heldUntil).set(`${origin} ${scope}`, this.#clock.now() + ms);
    const holders = this.isMixed(scope) ? [origin] : [origin, "limiter"];
    await Promise.all(holders.map((holder) => this.#limiter.pause(ms, { key: `held ${holder} ${scope}` })));
  }

  /** What is left of an origin's published hold, unless this process has already read that one. */
  async newHoldOf(origin: string, scope: string): Promise<number> {
    const [originKey, ms] = [`${origin} ${scope}`, await this.holdOf(origin, scope)];
    const until = this.#clock.now() + ms;
    if (ms === 0 || until <= (this.#read.get(originKey) ?? -Infinity) + PAUSE_SLACK_MS) return 0;
    bounded(this.#read).set(originKey, until);
    return ms;
  }

  /** What is left of the published hold of an origin, or of `"limiter"`. */
  async holdOf(holder: string, scope: string): Promise<number> {
    return (await this.#limiter.peek({ key: `held ${holder} ${scope}` })).retryAfterMs ?? 0;
  }
}

/** What is forgotten is asked of the store again. */
function bounded<Kept extends { size: number; clear(): void }>(kept: Kept): Kept {
  if (kept.size >= MAX_REMEMBERED) kept.clear();
  return kept;
}
