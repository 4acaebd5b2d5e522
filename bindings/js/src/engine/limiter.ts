import { closedError, mustBe } from "../errors/bad-input.js";
import { checkSyncOptions, listFields } from "../http/rate-headers.js";
import { clipped, flatten } from "../input/options.js";
import { checkDelta, checkKey, checkKeyOption, requestCost, requestOptions } from "../input/request.js";
import { toMillis } from "../input/values.js";
import { after, wallTime } from "../time/clock.js";
import type { Clock } from "../types/clock.js";
import type { LimiterEvents } from "../types/events.js";
import type { HeadersLike, SyncOptions } from "../types/headers.js";
import type { Lease } from "../types/lease.js";
import type { Changes, Limiter, Statistics } from "../types/limiter.js";
import type { Duration } from "../types/options.js";
import type { KeyOption, LimitRequest } from "../types/request.js";
import { ACQUIRE, ATTEMPT, type CheckedKey, PEEK, writeKey } from "../wasm/frame.js";
import type { Engine } from "../wasm/instance.js";
import { unescapeKey } from "../wasm/key-escapes.js";
import { BaseLimiter } from "./base-limiter.js";
import { decide } from "./decide.js";
import type { LimiterHandle, Member } from "./handle.js";
import { readLease } from "./lease.js";
import { Listeners } from "./listeners.js";
import type { Runtime } from "./runtime.js";

/** Frees limiters that were never closed. Some edge runtimes have no finalizers. */
const unclosed =
  typeof FinalizationRegistry === "undefined"
    ? undefined
    : new FinalizationRegistry<[Engine, bigint, Map<bigint, Listeners>]>(([engine, id, listeners]) => {
        engine.close(id, 0);
        listeners.delete(id);
      });

/** A limiter that lives in the wasm core: a lone one, or a chain of such. */
export class CoreLimiter extends BaseLimiter implements Limiter {
  readonly name: string | undefined;
  readonly #handle: LimiterHandle;
  /** The limiters that it was chained from, at any depth, and those that `member` has made. */
  readonly #parts: Set<CoreLimiter>;
  #isClosed = false;

  constructor(runtime: Runtime, id: bigint, parts: readonly CoreLimiter[] = []) {
    super();
    const members: Member[] = runtime.engine.members(id);
    this.name = runtime.engine.name(id);
    this.#handle = {
      runtime,
      id,
      members,
      holders: members.filter((member) => member.holds),
      strategies: parts.flatMap((part) => part.#handle.strategies),
      waiting: 0,
    };
    this.#parts = new Set(parts.flatMap((part) => [part, ...part.#parts]));
    unclosed?.register(this.#handle, [runtime.engine, id, runtime.listeners]);
  }

  /** For the package's own modules. It is static so that users do not find it on a limiter. */
  static handleOf(limiter: CoreLimiter): LimiterHandle {
    return limiter.#handle;
  }

  get clock(): Clock {
    return this.#handle.runtime.clock;
  }

  get #readsKeys(): boolean {
    return this.#handle.members.some((member) => member.by !== undefined);
  }

  // It repeats `#ask` so that its lease meets no promise on the way out. An engine that inlines it can then
  // leave out a lease that is read and dropped, which spares the garbage collector and the caches.
  attempt(request?: LimitRequest): Lease {
    const options = requestOptions(request);
    const key = checkKey(options.key);
    const cost = requestCost(options);
    return readLease(this.#handle, decide(this.#handle, ATTEMPT, key, cost, options) as number, key, cost);
  }

  peek(request?: LimitRequest): Lease {
    return this.#ask(PEEK, request) as Lease;
  }

  protected admit(request: LimitRequest | undefined): Lease | Promise<Lease> {
    return this.#ask(ACQUIRE, request);
  }

  #ask(mode: number, request: LimitRequest | undefined): Lease | Promise<Lease> {
    const options = requestOptions(request);
    const key = checkKey(options.key);
    const cost = requestCost(options);
    const answer = decide(this.#handle, mode, key, cost, options);
    return typeof answer === "number" ? readLease(this.#handle, answer, key, cost) : answer;
  }

  statistics(request?: LimitRequest): Statistics {
    const { runtime, id, holders } = this.#handle;
    const key = checkKey(requestOptions(request).key);
    const now = runtime.clock.now();
    runtime.watch?.sweep(now);
    const statistics: Statistics = runtime.engine.statistics(id, writeKey(key), now);
    // The core sees a lease end only where it holds a slot.
    if (holders.length === 0) statistics.running += this.runs;
    for (const part of this.#parts) if (part.#handle.holders.length === 0) statistics.running += part.runs;
    return statistics;
  }

  keys(): string[] {
    const { runtime, id } = this.#handle;
    return runtime.engine.keys(id, runtime.clock.now()).map(unescapeKey);
  }

  member(name: string): Limiter | undefined {
    if (typeof name !== "string") throw mustBe("invalid-request", "a member's name", "text", name);
    const { runtime } = this.#handle;
    const id = runtime.engine.member(this.#handle.id, clipped(name));
    const parts = [this, ...this.#parts].filter((part) => !part.#isClosed);
    if (id === undefined) return parts.find((part) => part !== this && part.name === name);
    const found = new CoreLimiter(runtime, id);
    found.#handle.strategies.push(...this.#handle.strategies);
    const foundId = found.#handle.members[0]?.id;
    const known = parts.find(
      (part) => part.#parts.size === 0 && part.#handle.members.every(({ id }) => id === foundId),
    );
    if (known === undefined) this.#parts.add(found);
    else found.close();
    return known ?? found;
  }

  replenish(): boolean {
    return this.#change(undefined, (engine, id, _, now) => engine.replenish(id, now));
  }

  reconfigure(changes: Changes): void {
    const triples = flatten(changes);
    this.#change(undefined, (engine, id, _, now) => {
      engine.reconfigure(id, triples, now);
      this.#handle.members = engine.members(id);
    });
  }

  pause(duration: Duration, options?: KeyOption): void {
    const ms = toMillis(duration, "the pause");
    this.#change(checkKeyOption(options), (engine, id, key, now) => engine.pause(id, ms, key, now));
  }

  resume(options?: KeyOption): void {
    this.#change(checkKeyOption(options), (engine, id, key) => engine.resume(id, key));
  }

  adjust(delta: number, options?: KeyOption): void {
    const permits = checkDelta(delta);
    this.#change(checkKeyOption(options), (engine, id, key, now) => engine.adjust(id, permits, key, now));
  }

  sync(headers: HeadersLike, options?: SyncOptions): void {
    const [checkedKey, triples] = checkSyncOptions(options);
    const fields = listFields(headers);
    const wall = wallTime(this.clock);
    this.#change(checkedKey, (engine, id, key, now) => engine.sync(id, fields, triples, key, now, wall));
  }

  reset(options?: KeyOption): void {
    this.#change(checkKeyOption(options), (engine, id, key) => engine.reset(id, key));
  }

  snapshot(): Uint8Array {
    const { runtime, id } = this.#handle;
    return runtime.engine.snapshot(id, runtime.clock.now(), wallTime(runtime.clock));
  }

  restore(snapshot: Uint8Array): void {
    const isBuffer = snapshot instanceof ArrayBuffer;
    if (!isBuffer && !ArrayBuffer.isView(snapshot))
      throw mustBe("invalid-snapshot", "a snapshot", "a Uint8Array", snapshot);
    const bytes = isBuffer
      ? new Uint8Array(snapshot)
      : new Uint8Array(snapshot.buffer, snapshot.byteOffset, snapshot.byteLength);
    const { runtime } = this.#handle;
    if (this.#readsKeys) runtime.seed();
    this.#change(undefined, (engine, id, _, now) => engine.restore(id, bytes, now, wallTime(runtime.clock)));
  }

  on<Type extends keyof LimiterEvents>(type: Type, listener: (event: LimiterEvents[Type]) => void): () => void {
    const { runtime, id } = this.#handle;
    const listeners = runtime.listeners.get(id) ?? new Listeners(this.name);
    const remove = listeners.add(type, listener);
    runtime.engine.watch(id, true);
    runtime.listeners.set(id, listeners);
    return () => {
      remove();
      if (listeners.isEmpty && runtime.listeners.get(id) === listeners) {
        runtime.listeners.delete(id);
        runtime.engine.watch(id, false);
      }
    };
  }

  override async idle(): Promise<void> {
    if (this.#isClosed) throw closedError();
    await super.idle();
  }

  protected override busy(): Promise<unknown> | undefined {
    let busy = super.busy();
    for (const part of this.#parts) busy ??= part.busy();
    return busy;
  }

  protected drained(): Promise<void> | undefined {
    const { runtime, id } = this.#handle;
    const idleIn = (): number => (this.#isClosed ? 0 : runtime.engine.idleIn(id, runtime.clock.now()));
    const expected = idleIn();
    if (expected === 0) return undefined;
    return new Promise((resolve) => {
      const askAgain = (): void => {
        runtime.idleChecks.delete(check);
        cancelTimer?.();
        resolve();
      };
      // With a slot that expires, time alone can make it idle, and no waiter's timer would tell.
      const cancelTimer = expected === Infinity ? undefined : after(runtime.clock, expected, askAgain);
      const check = (): void => {
        const left = idleIn();
        if (left === 0 || left < expected) askAgain();
      };
      runtime.idleChecks.add(check);
    });
  }

  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    const { runtime, id } = this.#handle;
    // Closing an unused limiter needs no clock.
    const now = this.#handle.waiting > 0 || runtime.engine.nextDeadline() !== Infinity ? runtime.clock.now() : 0;
    runtime.engine.close(id, now);
    runtime.poll(now);
    runtime.listeners.delete(id);
  }

  /** Makes a change, and then serves whoever it has let through. */
  #change<Result>(key: CheckedKey, change: (engine: Engine, id: bigint, key: number, now: number) => Result): Result {
    const { runtime, id } = this.#handle;
    if (key !== undefined) runtime.seed();
    const now = runtime.clock.now();
    const result = change(runtime.engine, id, writeKey(key), now);
    runtime.poll(now);
    return result;
  }
}
