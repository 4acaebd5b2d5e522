// Applies each server's pauses and quotas to the calls that go to it. The core's `Origins` decides whether the limiter
// follows them, or a second limiter that is keyed by origin.

import type { Origins } from "../../wasm/paceline.js";
import { partsOf } from "../compose/chain.js";
import { coreOf } from "../compose/shared-core.js";
import { requireGrant } from "../engine/base-limiter.js";
import { LimiterHandle } from "../engine/handle.js";
import { CoreLimiter } from "../engine/limiter.js";
import { Runtime } from "../engine/runtime.js";
import { listFields } from "../http/rate-headers.js";
import type { Verdict } from "../http/verdict.js";
import { flatten, isRecord } from "../input/options.js";
import { toMillis } from "../input/values.js";
import type { StoreLink } from "../shared/link.js";
import { readClock, wallTime } from "../time/clock.js";
import type { Clock } from "../types/clock.js";
import type { SyncOptions } from "../types/headers.js";
import type { Lease } from "../types/lease.js";
import type { Key, KeyOption, RequestOptions } from "../types/request.js";
import { wasm } from "../wasm/instance.js";
import { PAUSE_SLACK_MS, SharedOrigins } from "./shared-origins.js";

/** What `throttledFetch` needs of a limiter. A shared limiter's answers may be promises. */
export interface FetchLimiter<Granted extends Lease = Lease> {
  acquire(request: RequestOptions): Granted | Promise<Granted>;
  sync(headers: Headers, options: SyncOptions): unknown;
  /** With these two, a hold that one server has put on the limiter is lifted for the calls to another. */
  peek?(request: RequestOptions): Lease | Promise<Lease>;
  resume?(options: KeyOption): unknown;
  readonly clock?: Clock | undefined;
}

/** One call, as the core names it: its origin, its path, and the text of each of `keys`. */
export interface Destination {
  readonly names: string[];
  /** The parts of its key, which are held apart. */
  readonly keys: readonly (Key | undefined)[];
  /** A key that no built-in member reads. A response then binds all keys, but a custom member is told this one. */
  readonly unreadKey: Key | undefined;
}

interface Followed {
  readonly verdict: Verdict;
  readonly synced: Promise<void>;
}

/** A shorter hold does little harm to other origins, and is not worth the calls to the store. */
const SHARED_HOLD_MS = 1000;
const known = new WeakMap<object, Servers>();

export function retryAfter(ms: number): Headers {
  return new Headers({ "retry-after": (ms / 1000).toFixed(6) });
}

export class Servers {
  /** Of the limiter's built-in members, where they can be seen. */
  readonly handle: LimiterHandle | undefined;
  readonly clock: Clock;
  readonly #limiter: FetchLimiter;
  readonly #origins: Origins = new (wasm().Origins)(Math.random());
  readonly #shared: SharedOrigins | undefined;
  #originLimiter: CoreLimiter | undefined;

  private constructor(limiter: FetchLimiter) {
    const core = coreOf(limiter);
    this.handle = core instanceof CoreLimiter ? CoreLimiter.handleOf(core) : undefined;
    this.clock = readClock(limiter.clock);
    this.#limiter = limiter;
    const link = this.handle?.links[0] as StoreLink | undefined;
    this.#shared = link && new SharedOrigins(link, this.clock);
  }

  /** All throttled functions on one limiter share what they hear. */
  static of(limiter: FetchLimiter): Servers {
    const servers = known.get(limiter) ?? new Servers(limiter);
    known.set(limiter, servers);
    return servers;
  }

  destination({ origin, pathname }: Pick<URL, "origin" | "pathname">, key: Key | null | undefined): Destination {
    const { handle } = this;
    const readsKeys = !handle || handle.hasPartitions || handle.members.some(({ by }) => by !== undefined);
    const named = isRecord(key) ? Object.entries(key).filter(([, value]) => value !== undefined) : [];
    const parts = named.length > 0 ? named.map(([name, value]) => ({ [name]: value })) : [key ?? undefined];
    const keys = readsKeys ? parts : [undefined];
    const texts = keys.map((part) => (isRecord(part) ? Object.entries(part).join() : String(part ?? "")));
    return { names: [origin, pathname, ...texts], keys, unreadKey: readsKeys ? undefined : (key ?? undefined) };
  }

  /** Waits for the server and for the limiter. Rejects with `LimitError` if either refuses. */
  async admit(to: Destination, request: RequestOptions, options: SyncOptions): Promise<Lease> {
    const start = this.clock.now();
    const rest = (): RequestOptions =>
      request.timeout === undefined
        ? request
        : { ...request, timeout: Math.max(toMillis(request.timeout, '"timeout"') - (this.clock.now() - start), 0) };
    for (const [part, originKey, pauseMs] of this.#origins.enter(to.names, start) as [number, string, number][]) {
      const hold = (ms: number): void => this.#openOriginLimiter().sync(retryAfter(ms), { ...options, key: originKey });
      await logFailure(() => this.#takeBack(to.keys[part], request, pauseMs, hold));
    }
    const [origin = "", , ...scopes] = to.names;
    const shared = this.#shared;
    if (shared && scopes.some((scope) => shared.isDue(origin, scope))) await this.#findOthers(to, request);
    for (let asked = request; ; asked = rest()) {
      const [originKeys, pauses] = this.#heldKeys(to);
      for (const key of originKeys) {
        const { priority, timeout, signal } = asked;
        requireGrant(await this.#openOriginLimiter().acquire({ key, priority, timeout, signal }), request);
        asked = rest();
      }
      const lease = requireGrant(await this.#limiter.acquire(asked), request);
      // The server may have spoken while the call waited for the limiter.
      if (shared && scopes.some((scope) => shared.isMixed(scope) || shared.isHeld(origin, scope))) {
        await this.#readHolds(to, options);
      }
      const [heldNow, pausesNow] = this.#heldKeys(to);
      const unpassed = pausesNow === pauses ? heldNow.filter((originKey) => !originKeys.includes(originKey)) : heldNow;
      if (unpassed.every((key) => this.#openOriginLimiter().attempt({ key }).granted)) return lease;
      lease.refund();
    }
  }

  /** What a response means, with nobody told of it. */
  judge(headers: Headers, options: SyncOptions): Verdict {
    return wasm().judge(listFields(headers), flatten(options), wallTime(this.clock));
  }

  /** Has whatever holds calls to this server follow a response. In memory, that is done before it returns. */
  follow(to: Destination, headers: Headers, given: SyncOptions): Followed {
    const options = { ...given, attempt: this.#origins.attempt(to.names, this.clock.now()) };
    const shared = this.#shared;
    const verdict = shared && this.judge(headers, { status: 429, ...options });
    // GitHub's other quotas hold only their own calls.
    const isForAll = (headers.get("x-ratelimit-resource") ?? "core") === "core" || headers.has("retry-after");
    if (!shared || !verdict || verdict.waitMs < SHARED_HOLD_MS || !isForAll) return this.#follow(to, headers, options);
    const [origin = "", , ...scopes] = to.names;
    const publish = async (): Promise<void> => {
      await this.#findOthers(to);
      const { synced } = this.#follow(to, headers, options);
      await Promise.all([synced, ...scopes.map((scope) => shared.hold(origin, scope, verdict.waitMs))]);
    };
    return { verdict, synced: logFailure(publish) };
  }

  /** Where other processes call other origins, this one is held apart. A request lifts the limiter's hold. */
  async #findOthers(to: Destination, request?: RequestOptions): Promise<void> {
    const [[origin = "", , ...scopes], shared] = [to.names, this.#shared as SharedOrigins];
    for (const [part, scope] of scopes.entries()) {
      await shared.enter(origin, scope);
      if (!shared.isMixed(scope)) continue;
      // As a call to a second origin would. What was held is read from the store after each grant.
      for (const each of [origin, "another"]) this.#origins.enter([each, "", scope], this.clock.now());
      const pauseMs = request && (await shared.holdOf("limiter", scope));
      if (pauseMs) await logFailure(() => this.#takeBack(to.keys[part], request, pauseMs, () => {}));
    }
  }

  /** Applies the holds that this origin has asked of any process. */
  async #readHolds(to: Destination, options: SyncOptions): Promise<void> {
    const [[origin = "", path = "", ...scopes], shared] = [to.names, this.#shared as SharedOrigins];
    // A grant during a hold may mean that a process with another origin has lifted it.
    if (!scopes.every((scope) => shared.isMixed(scope))) await this.#findOthers(to);
    for (const [part, scope] of scopes.entries()) {
      const ms = shared.isMixed(scope) ? await shared.newHoldOf(origin, scope) : 0;
      const alone = { ...to, names: [origin, path, scope], keys: [to.keys[part]] };
      if (ms > 0) await this.#follow(alone, retryAfter(ms), options).synced;
    }
  }

  #follow(to: Destination, headers: Headers, options: SyncOptions): Followed {
    const [verdict, parts, originKeys]: [Verdict, number[], string[]] = this.#origins.hear(
      to.names,
      listFields(headers),
      flatten(options),
      this.clock.now(),
      wallTime(this.clock),
    );
    for (const key of originKeys) this.#openOriginLimiter().sync(headers, { ...options, key });
    const keys = parts.map((part) => to.keys[part]);
    const key = isRecord(keys[0]) ? Object.assign({}, ...keys) : (keys[0] ?? to.unreadKey);
    const sync = (): unknown => this.#limiter.sync(headers, { ...options, revocable: true, ...keyOption(key) });
    return { verdict, synced: parts.length > 0 ? logFailure(sync) : Promise.resolve() };
  }

  #heldKeys(to: Destination): [string[], number] {
    return this.#originLimiter === undefined ? [[], 0] : this.#origins.heldKeys(to.names, this.clock.now());
  }

  /** The limiter knows best what is left of the pause: a probe or `resume` may have ended it. */
  async #takeBack(
    part: Key | undefined,
    { key, cost, plan }: RequestOptions,
    pauseMs: number,
    hold: (ms: number) => void,
  ): Promise<void> {
    // A chain's `peek` and `resume` do not reach the store, which its `sync` has paused.
    const parts = partsOf(this.#limiter) as FetchLimiter[];
    const isChain = parts[0] !== this.#limiter;
    const stored = isChain ? parts.filter((it) => coreOf(it) !== it && (part === undefined || keyIn(it, part))) : [];
    const [first] = stored;
    const peeked = isChain
      ? await (first?.peek?.({ key: keyIn(first, key) }) ?? { reason: "paused", retryAfterMs: pauseMs })
      : await this.#limiter.peek?.({ key, cost, plan });
    const leftMs = peeked?.reason === "paused" ? (peeked.retryAfterMs ?? pauseMs) : 0;
    hold(Math.min(pauseMs, leftMs));
    // A longer pause is someone else's.
    if (leftMs > (pauseMs && pauseMs + PAUSE_SLACK_MS)) return;
    for (const limiter of [...stored, this.#limiter]) await limiter.resume?.(keyOption(part));
  }

  #openOriginLimiter(): CoreLimiter {
    this.#originLimiter ??= new CoreLimiter(
      new LimiterHandle(Runtime.of(this.clock), (engine) => engine.originLimiter()),
    );
    return this.#originLimiter;
  }
}

/** As much of a chain's key as this shared member reads. */
function keyIn(member: object, key: Key | null | undefined): Key | undefined {
  const bys = CoreLimiter.handleOf(coreOf(member) as CoreLimiter).members.flatMap(({ by }) => by ?? []);
  if (!isRecord(key)) return bys.length > 0 ? (key ?? undefined) : undefined;
  const read = Object.entries(key).filter(([name]) => bys.includes(name));
  return read.length > 0 ? (Object.fromEntries(read) as Key) : undefined;
}

function keyOption(key: Key | undefined): KeyOption {
  return key === undefined ? {} : { key };
}

/** The limiter may have closed, or dropped the key, while the call was out. The response is still good. */
async function logFailure(act: () => unknown): Promise<void> {
  try {
    await act();
  } catch (error) {
    if (Object(error).code !== "closed") console.error("paceline: following a response's headers failed", error);
  }
}
