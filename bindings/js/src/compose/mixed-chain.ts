import { BaseLimiter } from "../engine/base-limiter.js";
import { CombinedLease, type Part } from "../engine/combined-lease.js";
import { CoreLimiter } from "../engine/limiter.js";
import { badInput, closedError } from "../errors/bad-input.js";
import { checkSyncOptions } from "../http/rate-headers.js";
import { isRecord } from "../input/options.js";
import { checkKeyOption } from "../input/request.js";
import { toMillis } from "../input/values.js";
import { sharedPartsOf } from "../shared/parts.js";
import { after } from "../time/clock.js";
import type { Clock } from "../types/clock.js";
import type { LimiterEvents } from "../types/events.js";
import type { HeadersLike, SyncOptions } from "../types/headers.js";
import type { Lease, Reason } from "../types/lease.js";
import type { Changes, Limiter, LimiterRecord, Statistics } from "../types/limiter.js";
import type { Duration, QueueOptions } from "../types/options.js";
import type { Key, KeyOption, LimitRequest, RequestOptions } from "../types/request.js";
import { builtInChain, Join } from "./joins.js";
import { type Partitions, partitionsOf } from "./partitions.js";
import { checkLease, costFor, fullRequest, keyFor, keyReadBy, sumStatistics } from "./record.js";

/** Whom one request is put to: own limiters in order, and then all that is built in, as one core chain. */
interface MemberPath {
  readonly own: LimiterRecord[];
  builtIn: CoreLimiter | undefined;
  /** Of `builtIn`, if partitions are part of it. */
  join?: Join;
}

/**
 * A chain with partitioned members or members of the caller's own. The core cannot call those, so they are asked
 * from here. A partition that is built in joins the other built-in members, since permits that were taken before
 * the wait for those would age, and let calls through in a bunch.
 */
export class MixedChain extends BaseLimiter implements Limiter {
  readonly name: string | undefined;
  readonly clock: Clock;
  readonly #own: readonly LimiterRecord[];
  readonly #builtIn: CoreLimiter | undefined;
  readonly #queue: QueueOptions;
  #joins = new Join();
  /** Each ends a wait that closing `#builtIn` would not. An own member may know nothing of signals or timeouts. */
  readonly #interrupts = new Map<(reason: Reason) => void, Promise<unknown>>();
  #isClosed = false;

  constructor(
    own: readonly LimiterRecord[],
    builtIn: CoreLimiter | undefined,
    name: string | undefined,
    clock: Clock,
    queue: QueueOptions = {},
  ) {
    super();
    this.#queue = queue;
    this.name = name;
    this.clock = clock;
    this.#own = own;
    this.#builtIn = builtIn;
  }

  static partsOf(chain: MixedChain): LimiterRecord[] {
    return chain.#parts();
  }

  static hasSharedPart(limiter: unknown): limiter is MixedChain {
    return limiter instanceof MixedChain && limiter.#own.some(isShared);
  }

  /** `attempt` for a caller that can await a store. `onAnswer` sees each member's own lease. */
  static async attemptLater(
    chain: MixedChain,
    request: LimitRequest,
    onAnswer: (part: LimiterRecord, lease: Lease) => void,
  ): Promise<Lease> {
    const options = chain.#open(request);
    const route = chain.#route(options, obtain);
    const leases: Lease[] = [];
    try {
      for (const part of route.own.concat(route.builtIn ?? [])) {
        const lease = checkLease(await part.attempt(requestFor(route, part, options)));
        leases.push(lease);
        onAnswer(part, lease);
        if (!lease.granted) break;
      }
    } catch (error) {
      handBack(leases);
      throw error;
    }
    return chain.#combine(route, leases, 0);
  }

  attempt(request?: LimitRequest): Lease {
    return this.#askInOrder(request, obtain, (part, options) => part.attempt(options));
  }

  /** An own member that has no `peek` is judged by its statistics, since asking it would count. */
  peek(request?: LimitRequest): Lease {
    return this.#askInOrder(request, read, (part, options) => {
      if ("peek" in part && typeof part.peek === "function") return part.peek(options);
      const needed = typeof options.cost === "number" ? Math.max(options.cost, 1) : 1;
      return new CombinedLease((part.statistics(options).available ?? Infinity) < needed ? { reason: "limited" } : {});
    });
  }

  protected async admit(request: LimitRequest | undefined): Promise<Lease> {
    const options = this.#open(request);
    const start = this.clock.now();
    const deadline = start + toMillis(options.timeout ?? Infinity, "the timeout");
    const leases: Lease[] = [];
    const endings: (() => void)[] = [];
    let route: MemberPath | undefined;
    let isClosed = false;
    const close = (): void => {
      isClosed = true;
      route?.join?.close();
    };
    try {
      route = this.#route(options, (partitions) => {
        const limiter = partitions.obtain(options);
        endings.push(partitions.keep(limiter, close));
        return limiter;
      });
      for (const part of route.own) {
        if (options.signal?.aborted) leases.push(new CombinedLease({ reason: "aborted" }));
        else leases.push(await this.#acquireOwn(part, requestFor(route, part, this.#within(options, deadline))));
        if (!leases.at(-1)?.granted) return this.#combine(route, leases, this.clock.now() - start);
      }
      if (this.#isClosed || isClosed) leases.push(new CombinedLease({ reason: "closed" }));
      else if (route.builtIn) {
        const answer = route.builtIn.acquire(requestFor(route, route.builtIn, this.#within(options, deadline)));
        if (route.join) this.#interrupts.set(close, answer);
        leases.push(await answer);
      }
      return this.#combine(route, leases, this.clock.now() - start);
    } catch (error) {
      handBack(leases);
      throw error;
    } finally {
      this.#interrupts.delete(close);
      for (const end of endings) end();
    }
  }

  statistics(request?: LimitRequest): Statistics {
    const options = fullRequest(request);
    const parts = this.#parts().filter((part) => !isShared(part));
    const route = { own: parts, builtIn: this.#builtIn };
    return sumStatistics(parts.map((part) => part.statistics(requestFor(route, part, options))));
  }

  replenish(): boolean {
    return this.#parts()
      .map((part) => part.replenish())
      .includes(true);
  }

  protected drained(): Promise<unknown> | undefined {
    if (this.#interrupts.size > 0) return Promise.allSettled(this.#interrupts.values());
    if (this.#isClosed) return undefined;
    const { waiting, running } = this.#builtIn?.statistics() ?? { waiting: 0, running: 0 };
    if (waiting + running > 0) return this.#builtIn?.idle();
    let busy: Promise<unknown> | undefined;
    for (const partitions of this.#partitioned()) busy ??= partitions.drained();
    return busy;
  }

  close(): void {
    this.#isClosed = true;
    for (const interrupt of this.#interrupts.keys()) interrupt("closed");
    this.#builtIn?.close();
    this.#joins = new Join();
  }

  reconfigure(changes: Changes): void {
    this.#controlled().reconfigure(changes);
  }

  pause(duration: Duration, options?: KeyOption): void {
    for (const [limiter, key] of this.#targets("pause", options)) limiter.pause(duration, key);
  }

  resume(options?: KeyOption): void {
    for (const [limiter, key] of this.#targets("resume", options)) limiter.resume(key);
  }

  adjust(delta: number, options?: KeyOption): void {
    const targets = this.#targets("adjust", options);
    if (targets.length > 1) {
      throw badInput("invalid-request", "adjust is ambiguous here, as several members read the key; adjust one member");
    }
    for (const [limiter, key] of targets) limiter.adjust(delta, key);
  }

  /** Own members that have a `sync` get it too. A key that only they read holds no one else. */
  sync(headers: HeadersLike, options: SyncOptions = {}): void {
    checkSyncOptions(options);
    const followers = this.#parts().filter((part): part is Limiter => part !== this.#builtIn && "sync" in part);
    // Nobody awaits a shared member's promise, and a rejection must not end the process.
    for (const follower of followers) Promise.resolve(follower.sync(headers, options)).catch(reportSyncFailure);
    const key = keyFor(this.#builtIn, options.key);
    const isRead = isRecord(key) ? Object.keys(key).length > 0 : key !== undefined;
    if (isRead || options.key === undefined || followers.length === 0) {
      const { key: _, ...keyless } = options;
      this.#builtIn?.sync(headers, isRead ? { ...keyless, key } : keyless);
    }
  }

  reset(options?: KeyOption): void {
    for (const [limiter, key] of this.#targets("reset", options)) limiter.reset(key);
  }

  keys(): string[] {
    const holders = this.#parts().filter((part) => part === this.#builtIn || partitionsOf(part) !== undefined);
    return [...new Set(holders.flatMap((part) => (part as Limiter).keys()))];
  }

  member(name: string): Limiter | undefined {
    return this.#builtIn?.member(name);
  }

  snapshot(): Uint8Array {
    return this.#saved().snapshot();
  }

  restore(snapshot: Uint8Array): void {
    this.#saved().restore(snapshot);
  }

  on<Type extends keyof LimiterEvents>(type: Type, listener: (event: LimiterEvents[Type]) => void): () => void {
    return this.#controlled().on(type, listener);
  }

  #controlled(): CoreLimiter {
    if (this.#builtIn !== undefined) return this.#builtIn;
    throw badInput("invalid-request", "this call acts on a chain's built-in members, and this chain has none");
  }

  #saved(): CoreLimiter {
    if (this.#partitioned().length === 0) return this.#controlled();
    throw badInput(
      "invalid-request",
      'a snapshot cannot hold a partitioned member: use "by", or save the other members and each partition apart',
    );
  }

  #partitioned(): Partitions[] {
    return this.#parts().flatMap((part) => partitionsOf(part) ?? []);
  }

  /** The limiters that a control call acts on, each with what it reads of the key. */
  #targets(call: "pause" | "resume" | "adjust" | "reset", options: KeyOption | undefined): Target[] {
    checkKeyOption(options);
    const key = options?.key;
    const partitions = this.#partitioned().flatMap((member) => {
      if (key === undefined) return call === "reset" ? member.all() : [];
      return member.chosenBy(key, call === "pause" || call === "adjust") ?? [];
    });
    if (partitions.some((limiter) => typeof limiter[call] !== "function")) {
      throw badInput("invalid-request", `the partition's limiter has no function "${call}"`);
    }
    const targets = partitions.map((limiter) => targetOf(limiter, key));
    const resetsAll = call === "reset" && key === undefined && this.#partitioned().length > 0;
    if (targets.length === 0 && !resetsAll) return [[this.#controlled(), options]];
    const group = this.#builtIn && targetOf(this.#builtIn, key);
    return group && (key === undefined || group[1] !== undefined) ? [...targets, group] : targets;
  }

  #parts(): LimiterRecord[] {
    if (this.#isClosed) throw closedError();
    return this.#builtIn ? [...this.#own, this.#builtIn] : [...this.#own];
  }

  #open(request: LimitRequest | undefined): RequestOptions {
    if (this.#isClosed) throw closedError();
    return fullRequest(request);
  }

  /** Puts each partitioned member's partition in its place, and finds any fault before a member is charged. */
  #route(options: RequestOptions, choose: Choice): MemberPath {
    const route: MemberPath = { own: [], builtIn: this.#builtIn };
    const joined: CoreLimiter[] = [];
    const add = (part: LimiterRecord): void => {
      const partitions = partitionsOf(part);
      if (partitions !== undefined) add(choose(partitions, options));
      else if (part instanceof MixedChain) part.#parts().forEach(add);
      else if (part instanceof CoreLimiter) joined.push(part);
      else route.own.push(part);
    };
    this.#own.forEach(add);
    if (joined.length > 0) {
      route.join = joined.reduce((join, limiter) => join.with(limiter), this.#joins);
      route.builtIn = route.join.chain(() =>
        builtInChain(joined.concat(this.#builtIn ?? []), { name: this.name, queue: this.#queue }, joined.length),
      );
    }
    if (route.own.length > 0) route.builtIn?.peek(requestFor(route, route.builtIn, options));
    return route;
  }

  #within(options: RequestOptions, deadline: number): RequestOptions {
    return deadline === Infinity ? options : { ...options, timeout: Math.max(deadline - this.clock.now(), 0) };
  }

  #askInOrder(
    request: LimitRequest | undefined,
    choose: Choice,
    ask: (part: LimiterRecord, options: RequestOptions) => Lease,
  ): Lease {
    if (this.#own.some(isShared)) {
      throw badInput("invalid-request", "a shared member answers later, so ask this chain with acquire, wait or run");
    }
    const options = this.#open(request);
    const route = this.#route(options, choose);
    if (options.signal?.aborted) return new CombinedLease({ reason: "aborted", name: this.name });
    const leases: Lease[] = [];
    try {
      for (const part of route.own.concat(route.builtIn ?? [])) {
        leases.push(checkLease(ask(part, requestFor(route, part, options))));
        if (!leases.at(-1)?.granted) break;
      }
    } catch (error) {
      handBack(leases);
      throw error;
    }
    return this.#combine(route, leases, 0);
  }

  async #acquireOwn(part: LimiterRecord, options: RequestOptions): Promise<Lease> {
    if (this.#isClosed) return new CombinedLease({ reason: "closed" });
    const { signal, timeout } = options;
    const stop = new AbortController();
    const answer = Promise.resolve(part.acquire({ ...options, signal: stop.signal })).then(checkLease);
    let interrupt: (reason: Reason) => void = () => {};
    const outcome = new Promise<Lease>((resolve, reject) => {
      answer.then(resolve, reject);
      interrupt = (reason) => {
        resolve(new CombinedLease({ reason }));
        stop.abort(signal?.reason);
      };
    });
    const abort = (): void => interrupt("aborted");
    const cancelTimer =
      typeof timeout === "number" && timeout < Infinity
        ? after(this.clock, timeout, () => interrupt("timeout"))
        : undefined;
    signal?.addEventListener("abort", abort);
    this.#interrupts.set(interrupt, outcome);
    try {
      const lease = await outcome;
      // A member that grants after the wait has ended gets its permits straight back.
      if (stop.signal.aborted) answer.then((late) => late === lease || handBack([late])).catch(() => {});
      return lease;
    } finally {
      cancelTimer?.();
      signal?.removeEventListener("abort", abort);
      this.#interrupts.delete(interrupt);
    }
  }

  /** One lease for all that were taken. If the last is a refusal, the others are handed back. */
  #combine(route: MemberPath, leases: readonly Lease[], waitedMs: number): Lease {
    const last = leases.at(-1) as Lease;
    const tightest = leases.reduce((least, lease) => (lease.remaining <= least.remaining ? lease : least));
    const { name = this.name, limit, remaining, resetMs, retryAfterMs } = last.granted ? tightest : last;
    const limits = leases.flatMap((lease) => lease.limits ?? []);
    const fields = { name, limit, remaining, resetMs, retryAfterMs, waitedMs, lagMs: last.lagMs, limits };
    if (!last.granted) {
      handBack(leases);
      return new CombinedLease({ ...fields, reason: last.reason ?? "limited" });
    }
    const { builtIn } = route;
    if (builtIn === undefined || route.own.length === 0) return new CombinedLease(fields, leases);
    const builtInPart: Part = {
      settle: (cost) => last.settle(costFor(builtIn, cost)),
      release: () => last.release(),
      refund: () => last.refund(),
      success: () => last.success(),
      failure: (kind) => last.failure(kind),
    };
    return new CombinedLease(fields, [builtInPart, ...leases.slice(0, -1)]);
  }
}

type Choice = (partitions: Partitions, options: RequestOptions) => LimiterRecord;
const obtain: Choice = (partitions, options) => partitions.obtain(options);
const read: Choice = (partitions, options) => partitions.read(options);

type Target = [Limiter, KeyOption | undefined];

function targetOf(limiter: Limiter, key: Key | undefined): Target {
  const readKey = key !== undefined && limiter instanceof CoreLimiter ? keyReadBy(limiter, key) : key;
  return [limiter, readKey === undefined ? undefined : { key: readKey }];
}

/** A unit that no built-in member reads is an error, unless an own member may read it. */
function requestFor({ own, builtIn }: MemberPath, part: LimiterRecord, options: RequestOptions): RequestOptions {
  const shared = sharedPartsOf(part);
  if (shared !== undefined) return { ...options, key: keyFor(shared.source, options.key) };
  if (part !== builtIn) return options;
  const { key, cost = 1 } = options;
  return { ...options, key: keyFor(builtIn, key), cost: own.length === 0 ? cost : costFor(builtIn, cost) };
}

function isShared(part: LimiterRecord): boolean {
  return sharedPartsOf(part) !== undefined;
}

function reportSyncFailure(error: unknown): void {
  console.error("paceline: a member failed to follow a response's headers", error);
}

function handBack(leases: readonly Lease[]): void {
  new CombinedLease({}, leases.filter((lease) => lease.granted).reverse()).refund();
}
