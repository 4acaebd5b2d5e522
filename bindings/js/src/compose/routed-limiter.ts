import { CombinedLease } from "../engine/combined-lease.js";
import type { LimiterHandle } from "../engine/handle.js";
import { CoreLimiter } from "../engine/limiter.js";
import { badInput } from "../errors/bad-input.js";
import { attemptAll, throwAny } from "../errors/every-error.js";
import { checkSyncOptions } from "../http/rate-headers.js";
import { refuseExtra } from "../input/arguments.js";
import { checkTarget } from "../input/control.js";
import { checkDelta, checkKey, requestOptions } from "../input/request.js";
import type { HeadersLike, SyncOptions } from "../types/headers.js";
import type { Lease } from "../types/lease.js";
import type { Limiter, LimiterRecord, Statistics } from "../types/limiter.js";
import type { Duration } from "../types/options.js";
import type { ControlOptions, LimitRequest, RequestOptions } from "../types/request.js";
import { ACQUIRE, ATTEMPT, LIST, PEEK, writeKey } from "../wasm/frame.js";
import { ask } from "./asking.js";
import { hasOwnMembers, hostedAt, type OwnMember } from "./hosted.js";
import { lacksPermits } from "./own-request.js";
import { checkLease, fullRequest, keyFor, noteOwnMembers, ownMembersOf } from "./record.js";
import { readPartitions, startRun } from "./route.js";
import { withSupplies } from "./supplies.js";

const COUNTS = ["succeeded", "failed", "running", "keys", "evicted"] as const;

/** A limiter of the core that has partitioned, own or shared members, and so needs steps taken for it. */
export class RoutedLimiter extends CoreLimiter {
  readonly #handle: LimiterHandle;

  constructor(handle: LimiterHandle, parts: readonly CoreLimiter[] = [], own: readonly LimiterRecord[] = []) {
    super(handle, parts);
    this.#handle = handle;
    noteOwnMembers(this, own);
  }

  /** `attempt` for a caller that can await a store. */
  static attemptLater(limiter: RoutedLimiter, request: LimitRequest): Lease | Promise<Lease> {
    return ask(limiter.#handle, limiter.name, requestOptions(request), { mode: ATTEMPT, canAwait: true });
  }

  override attempt(request?: LimitRequest): Lease {
    refuseExtra(arguments, 1, "attempt({ cost, key, … })");
    this.#checkAnswersNow();
    return ask(this.#handle, this.name, requestOptions(request), { mode: ATTEMPT }) as Lease;
  }

  /** An own member that has no `peek` is judged by its statistics, since asking it would count. */
  override peek(request?: LimitRequest): Lease {
    refuseExtra(arguments, 1, "peek({ cost, key, … })");
    this.#checkAnswersNow();
    const options = requestOptions(request);
    const lease = ask(this.#handle, this.name, options, { mode: PEEK }) as Lease;
    const asked = fullRequest(options);
    for (const record of lease.granted && hasOwnMembers(this.#handle.runtime) ? this.#ownMet(options) : []) {
      const answer = has(record, "peek") ? checkLease(record.peek(asked)) : undefined;
      if (answer === undefined ? lacksPermits(record, asked) : !answer.granted) {
        return answer ?? new CombinedLease({ reason: "limited", name: this.name });
      }
    }
    return lease;
  }

  protected override admit(request: LimitRequest | undefined): Lease | Promise<Lease> {
    return ask(this.#handle, this.name, requestOptions(request), { mode: ACQUIRE, canAwait: true });
  }

  /** The core sees no end to a rate limit's lease, so the partitions are kept here for as long as the work lasts. */
  override run<Result>(fn: (lease: Lease) => Result, ...rest: [request?: LimitRequest]): Promise<Awaited<Result>> {
    const work = async (lease: Lease): Promise<Awaited<Result>> => {
      const end = startRun(lease);
      try {
        return await fn(lease);
      } finally {
        end?.();
      }
    };
    return super.run(typeof fn === "function" ? work : (fn as typeof work), ...rest);
  }

  override statistics(request?: LimitRequest): Statistics {
    refuseExtra(arguments, 1, "statistics({ key, plan })");
    const options = requestOptions(request);
    const sum = super.statistics(options);
    if (!hasOwnMembers(this.#handle.runtime)) return sum;
    for (const record of this.#ownMet(options)) {
      const counts = record.statistics(fullRequest(options));
      sum.available = Math.min(sum.available, counts.available ?? Infinity);
      for (const count of COUNTS) sum[count] += counts[count] ?? 0;
    }
    return sum;
  }

  protected override runsFor(request: RequestOptions, all: number): number {
    const handle = this.#handle;
    const key = checkKey(request.key);
    if (key === undefined || !handle.hasPartitions) return all;
    const [partition] = this.call(request, () => {
      const { runtime, id } = handle;
      return readPartitions(runtime, LIST, LIST + runtime.engine.partitionsMet(id, writeKey(key)));
    });
    return partition?.runs ?? 0;
  }

  override replenish(): boolean {
    refuseExtra(arguments, 0, "replenish()");
    const results = [super.replenish()];
    throwAny(attemptAll(this.#ownMet({}), (record) => results.push(record.replenish())));
    return results.includes(true);
  }

  override pause(duration: Duration, options?: ControlOptions): void {
    refuseExtra(arguments, 2, "pause(duration, { key, member })");
    super.pause(duration, options);
    // Moving to another clock would lose the pause.
    this.#handle.bind();
  }

  override adjust(delta: number, options?: ControlOptions): number {
    refuseExtra(arguments, 2, "adjust(delta, { key, member })");
    const own = this.#ownPartitions("adjust", options);
    if (options?.key === undefined || own.length === 0) return super.adjust(delta, options);
    // One that does not say is taken to have given it all.
    const given = [checkDelta(delta)];
    throwAny(attemptAll(own, (record) => given.push(record.adjust(delta, options))));
    return Math.min(...given.filter(Number.isFinite));
  }

  override reset(options?: ControlOptions): void {
    refuseExtra(arguments, 1, "reset({ key, member })");
    const own = this.#ownPartitions("reset", options);
    super.reset(options);
    throwAny(attemptAll(own, (record) => record.reset(options)));
  }

  /** Own members that have a `sync` get it too. A key that only they read holds no one else. */
  override sync(headers: HeadersLike, options: SyncOptions = {}): void {
    refuseExtra(arguments, 2, "sync(headers, options)");
    const [{ member }] = checkSyncOptions(options);
    const { key } = options;
    const own = member !== undefined ? [] : key === undefined ? ownMembersOf(this) : this.#ownMet({ key });
    const followers = own.filter((record) => has(record, "sync"));
    const { hasPartitions, members, links } = this.#handle;
    const readsKeys = hasPartitions || links.length > 0 || members.some(({ by }) => by !== undefined);
    if (key === undefined || followers.length === 0 || readsKeys) super.sync(headers, options);
    const follow = (record: Limiter): unknown => {
      const read = keyFor(record, key);
      const { key: _, ...rest } = options;
      // Nobody awaits a member's promise, and a rejection must not end the process.
      return Promise.resolve(record.sync(headers, read === undefined ? rest : { ...rest, key: read })).catch(
        reportSyncFailure,
      );
    };
    throwAny(attemptAll(followers, follow));
  }

  protected override call<Result>(request: RequestOptions, act: () => Result): Result {
    return withSupplies(this.#handle, request, act);
  }

  /** The own members that a call with this key meets. With no key, those of every partition. */
  #ownMet(request: RequestOptions, isWanted = (_: OwnMember): boolean => true): LimiterRecord[] {
    const key = checkKey(request.key);
    return this.call(request, () => {
      const { runtime, id } = this.#handle;
      const tags: number[] = runtime.engine.outsideMembers(id, writeKey(key));
      return tags
        .map((tag) => hostedAt<OwnMember>(runtime, tag))
        .filter(isWanted)
        .map(({ record }) => record);
    });
  }

  /** The partitions that a control call means and that are limiters of one's own, whose usage only they can change. */
  #ownPartitions(call: "adjust" | "reset", options: ControlOptions | undefined): Limiter[] {
    checkTarget(options);
    const own = this.#ownMet({ key: options?.key }, ({ partitions }) => partitions > 0);
    if (own.every((record) => has(record, call))) return own;
    throw badInput("invalid-request", `the partition's limiter has no function "${call}"`);
  }

  #checkAnswersNow(): void {
    if (this.#handle.links.length > 0) {
      throw badInput("invalid-request", "a shared member answers later, so ask this chain with acquire, wait or run");
    }
  }
}

/** A caller's own limiter need have only the four functions of a record. */
function has(record: LimiterRecord, name: keyof Limiter): record is Limiter {
  return typeof (record as Limiter)[name] === "function";
}

function reportSyncFailure(error: unknown): void {
  console.error("paceline: a member failed to follow a response's headers", error);
}
