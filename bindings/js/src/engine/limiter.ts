import { closedError, mustBe } from "../errors/bad-input.js";
import { throwAny } from "../errors/every-error.js";
import { checkSyncOptions, listFields } from "../http/rate-headers.js";
import { refuseExtra, tooMany } from "../input/arguments.js";
import { checkName, checkOverride, checkTarget, EVERYONE, refuseKey, type Target } from "../input/control.js";
import { bytesOf, definitionText } from "../input/definition.js";
import { flatten } from "../input/options.js";
import { checkPlan, planCode } from "../input/plan.js";
import { checkDelta, checkKey, requestCost, requestOptions, uncheckedOptions } from "../input/request.js";
import { toMillis } from "../input/values.js";
import { after, wallTime } from "../time/clock.js";
import type { Clock } from "../types/clock.js";
import type { Definition, DefinitionData } from "../types/definition.js";
import type { LimiterEvents, ListenOptions } from "../types/events.js";
import type { HeadersLike, SyncOptions } from "../types/headers.js";
import type { Lease } from "../types/lease.js";
import type { Changes, Limiter, Statistics } from "../types/limiter.js";
import type { Duration } from "../types/options.js";
import type { Override } from "../types/plan.js";
import type { ControlOptions, KeyOption, LimitRequest, OverrideOptions, RequestOptions } from "../types/request.js";
import { ACQUIRE, ATTEMPT, LIST, numbers, PEEK, tagOfId, writeKey } from "../wasm/frame.js";
import type { Engine } from "../wasm/instance.js";
import { unescapeKey } from "../wasm/key-escapes.js";
import { BaseLimiter } from "./base-limiter.js";
import { decide } from "./decide.js";
import { type Build, LimiterHandle, type Member } from "./handle.js";
import { readLease } from "./lease.js";
import { Listeners } from "./listeners.js";
import { readOverride } from "./overrides.js";
import { STANDINGS, type Standing } from "./standings.js";

const NO_PARTS: ReadonlySet<CoreLimiter> = new Set();

/** A limiter that lives in the wasm core: a lone one, or a chain of such. */
export class CoreLimiter extends BaseLimiter implements Limiter {
  name: string | undefined;
  readonly #handle: LimiterHandle;
  /** The limiters that it was chained from, at any depth, and those that `member` has made. */
  #parts: ReadonlySet<CoreLimiter>;

  constructor(handle: LimiterHandle, parts: readonly CoreLimiter[] = []) {
    super();
    this.name = handle.runtime.engine.name(handle.id);
    this.#handle = handle;
    this.#parts = parts.length === 0 ? NO_PARTS : new Set(parts.flatMap((part) => [part, ...part.#parts]));
  }

  /** For the package's own modules. It is static so that users do not find it on a limiter. */
  static handleOf(limiter: CoreLimiter): LimiterHandle {
    return limiter.#handle.open();
  }

  get clock(): Clock {
    return this.#handle.open().runtime.clock;
  }

  get #readsKeys(): boolean {
    return this.#handle.members.some((member) => member.by !== undefined);
  }

  // It repeats `#ask` so that its lease meets no promise on the way out. An engine that inlines it can then
  // leave out a lease that is read and dropped, which spares the garbage collector and the caches. V8 inlines it only
  // while it and all that it inlines are small, so the names of the options are checked in `decide`.
  attempt(request?: LimitRequest, extra?: unknown): Lease {
    if (extra !== undefined) throw tooMany("attempt({ cost, key, … })");
    const options = uncheckedOptions(request);
    const key = checkKey(options.key);
    const cost = requestCost(options);
    return readLease(this.#handle, decide(this.#handle, ATTEMPT, key, cost, options) as number, key, cost);
  }

  peek(request?: LimitRequest): Lease {
    refuseExtra(arguments, 1, "peek({ cost, key, … })");
    return this.#ask(PEEK, request) as Lease;
  }

  protected admit(request: LimitRequest | undefined): Lease | Promise<Lease> {
    return this.#ask(ACQUIRE, request);
  }

  #ask(mode: number, request: LimitRequest | undefined): Lease | Promise<Lease> {
    const options = uncheckedOptions(request);
    const key = checkKey(options.key);
    const cost = requestCost(options);
    const answer = decide(this.#handle, mode, key, cost, options);
    return typeof answer === "number" ? readLease(this.#handle, answer, key, cost) : answer;
  }

  statistics(request?: LimitRequest): Statistics {
    refuseExtra(arguments, 1, "statistics({ key, plan })");
    const options = requestOptions(request);
    const key = checkKey(options.key);
    const plan = checkPlan(options.plan);
    const handle = this.#handle.open();
    handle.runtime.watch?.sweep(handle.runtime.clock.now());
    this.call(options, () => {
      const now = handle.runtime.clock.now();
      handle.runtime.engine.statistics(handle.id, writeKey(key), planCode(plan), now);
    });
    const statistics = readStatistics();
    let runs = this.runs;
    for (const part of this.#parts) runs += part.runs;
    // The core counts only leases that hold a slot, and those may be the runs' own.
    if (runs > 0) statistics.running = Math.max(statistics.running, this.runsFor(options, runs));
    return statistics;
  }

  [STANDINGS](key: string | undefined): readonly Standing[] {
    const { runtime, id } = this.#handle.open();
    return this.call({ key }, () => {
      const now = runtime.clock.now();
      return JSON.parse(runtime.engine.standings(id, writeKey(key), now));
    });
  }

  /** How many of all the calls to `run` count in the statistics for this request. */
  protected runsFor(_request: RequestOptions, all: number): number {
    return all;
  }

  keys(): string[] {
    refuseExtra(arguments, 0, "keys()");
    const { runtime, id } = this.#handle.open();
    return runtime.engine.keys(id, runtime.clock.now()).map(unescapeKey);
  }

  member(name: string): Limiter | undefined {
    refuseExtra(arguments, 1, "member(name)");
    const { runtime, id } = this.#handle.open();
    const parts = [this, ...this.#parts].filter((part) => !part.#handle.isClosed);
    const probe = runtime.engine.member(id, checkName(name));
    const member: Member | undefined = probe === undefined ? undefined : runtime.engine.members(probe)[0];
    if (probe !== undefined) runtime.engine.close(probe, 0);
    if (member?.kind !== "built-in") return parts.find((part) => part !== this && part.name === name);
    const known = parts.find(
      (part) =>
        part.#parts.size === 0 && part.#handle.members.length === 1 && part.#handle.members[0]?.id === member.id,
    );
    if (known !== undefined) return known;
    const build: Build = (engine, [chain]) => engine.member(chain as bigint, name) as bigint;
    const found = new CoreLimiter(new LimiterHandle(runtime, build, { parts: () => [this.#handle] }));
    this.#parts = new Set([...this.#parts, found]);
    return found;
  }

  replenish(): boolean {
    refuseExtra(arguments, 0, "replenish()");
    return this.#change(EVERYONE, (engine, id, _, now) => engine.replenish(id, now));
  }

  reconfigure(changes: Changes): void {
    refuseKey(...arguments);
    refuseExtra(arguments, 1, "reconfigure(changes)");
    const triples = flatten(changes);
    this.#change(EVERYONE, (engine, id, _, now) => {
      engine.reconfigure(id, triples, now);
      this.#handle.reconfigured(triples);
    });
  }

  definition(): Definition {
    refuseExtra(arguments, 0, "definition()");
    const { runtime, id } = this.#handle.open();
    return JSON.parse(runtime.engine.definition(id));
  }

  update(data: DefinitionData): void {
    refuseExtra(arguments, 1, "update(data)");
    const text = definitionText(data);
    const handle = this.#handle;
    this.#change(EVERYONE, (engine, id, _, now) => {
      engine.update(id, text, now);
      handle.updated();
      this.rename(engine.name(id));
    });
  }

  protected rename(name: string | undefined): void {
    this.name = name;
    if (this.#handle.listeners !== undefined) this.#handle.listeners.name = name;
  }

  override(plan: object, options?: OverrideOptions): void {
    refuseExtra(arguments, 2, "override(plan, { key, expireAfter })");
    const [checked, target, expireAfter] = checkOverride(plan, options);
    this.#change(target, (engine, id, key, now) => engine.setOverride(id, planCode(checked), key, expireAfter, now));
  }

  clearOverride(options?: KeyOption): void {
    refuseExtra(arguments, 1, "clearOverride({ key })");
    this.#change(checkTarget(options, ["key"]), (engine, id, key, now) => engine.clearOverride(id, key, now));
  }

  overrides(): Override[] {
    refuseExtra(arguments, 0, "overrides()");
    const { runtime, id } = this.#handle.open();
    return JSON.parse(runtime.engine.overrides(id, runtime.clock.now())).map(readOverride);
  }

  pause(duration: Duration, options?: ControlOptions): void {
    refuseExtra(arguments, 2, "pause(duration, { key, member })");
    const [ms, target] = [toMillis(duration, "the pause"), checkTarget(options)];
    this.#change(target, (engine, id, key, now) => engine.pause(id, target.member, ms, key, now));
  }

  resume(options?: ControlOptions): void {
    refuseExtra(arguments, 1, "resume({ key, member })");
    const target = checkTarget(options);
    this.#change(target, (engine, id, key) => engine.resume(id, target.member, key));
  }

  adjust(delta: number, options?: ControlOptions): number {
    refuseExtra(arguments, 2, "adjust(delta, { key, member })");
    const [permits, target] = [checkDelta(delta), checkTarget(options)];
    return this.#change(target, (engine, id, key, now) => engine.adjust(id, target.member, permits, key, now));
  }

  sync(headers: HeadersLike, options?: SyncOptions): void {
    refuseExtra(arguments, 2, "sync(headers, options)");
    const [target, triples] = checkSyncOptions(options);
    const fields = listFields(headers);
    const wall = wallTime(this.clock);
    this.#change(target, (engine, id, key, now) => engine.sync(id, target.member, fields, triples, key, now, wall));
  }

  reset(options?: ControlOptions): void {
    refuseExtra(arguments, 1, "reset({ key, member })");
    const target = checkTarget(options);
    const others = (typeof target.key === "string" && this.#handle.clientKeys?.(target.key)) || [];
    for (const each of [target, ...others.map((key) => ({ key, options: { key } }))]) {
      this.#change(each, (engine, id, key) => engine.reset(id, target.member, key));
    }
  }

  snapshot(): Uint8Array {
    refuseExtra(arguments, 0, "snapshot()");
    const { runtime, id } = this.#handle.open();
    return runtime.engine.snapshot(id, runtime.clock.now(), wallTime(runtime.clock));
  }

  restore(snapshot: Uint8Array): void {
    refuseExtra(arguments, 1, "restore(bytes)");
    const bytes = bytesOf(snapshot);
    if (bytes === undefined) throw mustBe("invalid-snapshot", "a snapshot", "a Uint8Array", snapshot);
    const { runtime } = this.#handle;
    if (this.#readsKeys) runtime.seed();
    this.#change(EVERYONE, (engine, id, _, now) => engine.restore(id, bytes, now, wallTime(runtime.clock)));
  }

  on<Type extends keyof LimiterEvents>(
    type: Type,
    listener: (event: LimiterEvents[Type]) => void,
    options?: ListenOptions,
  ): () => void {
    refuseExtra(arguments, 3, "on(type, listener, options)");
    const handle = this.#handle.open();
    const listeners = handle.listeners ?? new Listeners(this.name);
    const remove = listeners.add(type, listener, options);
    handle.listen(listeners);
    return () => {
      remove();
      if (handle.listeners !== listeners) return;
      if (listeners.isEmpty) handle.listen(undefined);
      else if (!handle.isClosed) handle.listen(listeners);
    };
  }

  override async idle(): Promise<void> {
    refuseExtra(arguments, 0, "idle()");
    if (this.#handle.isClosed) throw closedError();
    await super.idle();
  }

  protected override busy(): Promise<unknown> | undefined {
    let busy = super.busy();
    for (const part of this.#parts) busy ??= part.busy();
    return busy;
  }

  protected drained(): Promise<void> | undefined {
    const { runtime, id } = this.#handle.open();
    const left = this.#handle.isClosed ? 0 : runtime.engine.watchIdle(id, runtime.clock.now());
    if (left === 0) return undefined;
    const tag = tagOfId(id);
    const idlers = runtime.idlers.get(tag) ?? new Set();
    return new Promise((resolve) => {
      const askAgain = (): void => {
        if (idlers.delete(askAgain) && idlers.size === 0) runtime.idlers.delete(tag);
        cancelTimer?.();
        resolve();
      };
      // With a slot that expires, time alone can make it idle, and no waiter's timer would tell.
      const cancelTimer = left === Infinity ? undefined : after(runtime.clock, left, askAgain);
      runtime.idlers.set(tag, idlers.add(askAgain));
    });
  }

  close(): void {
    refuseExtra(arguments, 0, "close()");
    const handle = this.#handle;
    if (handle.isClosed) return;
    const { runtime } = handle;
    handle.close();
    const errors = runtime.takeNotices(true);
    // Closing an unused limiter needs no clock.
    runtime.poll(runtime.engine.nextDeadline() === Infinity ? 0 : runtime.clock.now());
    throwAny(errors ?? []);
  }

  /** Makes a call of the core. A limiter with partitions repeats it with those that the core asks for. */
  protected call<Result>(_request: RequestOptions, act: () => Result): Result {
    return act();
  }

  /** Makes a change, and then serves whoever it has let through. */
  #change<Result>(
    { key, options }: Target,
    change: (engine: Engine, id: bigint, key: number, now: number) => Result,
  ): Result {
    const handle = this.#handle;
    handle.runtime.reclaim(handle.runtime.clock.now());
    const result = this.call(options, () => {
      const { runtime, id } = handle.open();
      if (key !== undefined) runtime.seed();
      const now = runtime.clock.now();
      return change(runtime.engine, id, writeKey(key), now);
    });
    handle.runtime.poll();
    return result;
  }
}

function readStatistics(): Statistics {
  const frame = numbers();
  const count = (at: number): number => frame[LIST + at] as number;
  return {
    available: count(0),
    queued: count(1),
    succeeded: count(2),
    failed: count(3),
    waiting: count(4),
    running: count(5),
    keys: count(6),
    evicted: count(7),
  };
}
