import { BaseLimiter } from "../engine/base-limiter.js";
import { CombinedLease } from "../engine/combined-lease.js";
import { CoreLimiter } from "../engine/limiter.js";
import { badInput, closedError, describe, mustBe } from "../errors/bad-input.js";
import { checkSyncOptions } from "../http/rate-headers.js";
import { checkOptions, isRecord, refuseUnknown } from "../input/options.js";
import { checkKey, checkKeyOption, requestOptions } from "../input/request.js";
import { sharedPartsOf } from "../shared/parts.js";
import { systemClock } from "../time/system-clock.js";
import type { HeadersLike, SyncOptions } from "../types/headers.js";
import type { Lease } from "../types/lease.js";
import type { Limiter, LimiterRecord, Requests, Statistics } from "../types/limiter.js";
import type { Duration, KeysOptions } from "../types/options.js";
import type { Key, KeyOption, LimitRequest, RequestOptions } from "../types/request.js";
import { MixedChain } from "./mixed-chain.js";
import { PARTITIONS, type Partitions } from "./partitions.js";
import { checkRecord, fullRequest, keyFor, sumStatistics } from "./record.js";

export interface PartitionedOptions {
  /** Builds a partition's limiter, on its first use and again if it was dropped. */
  create(partition: string): Limiter;
  /** Which named key, or what function of a request, gives the partition. By default, the one key. */
  by?: string | ((request: RequestOptions) => string) | undefined;
  /** The cap on partitions: `max` is 10,000 by default. */
  keys?: KeysOptions | undefined;
}

export interface Partitioned extends Requests {
  /** The keys of the partitions that exist. */
  keys(): string[];
  /** A partition's limiter, if it exists. */
  get(partition: string): Limiter | undefined;
  /** Closes and forgets a partition. Returns whether it existed. */
  delete(partition: string): boolean;
  /** Holds the partition of this key. */
  pause(duration: Duration, options: { key: Key }): void;
  resume(options: { key: Key }): void;
  /** Has the partition of this key follow a response's headers. */
  sync(headers: HeadersLike, options: SyncOptions): void;
}

const MAX_KEY_LENGTH = 64 * 1024;
/** How many partitions are looked at on each creation, and to choose one to evict. */
const SWEEP = 2;
const SAMPLE = 32;

class PartitionedLimiter extends BaseLimiter implements Partitioned {
  readonly #create: PartitionedOptions["create"];
  readonly #by: PartitionedOptions["by"];
  readonly #max: number;
  readonly #evicts: boolean;
  readonly #partitions = new Map<string, Limiter>();
  #hand = this.#partitions.entries();
  #newest = "";
  /** What dropped partitions had counted, and what was decided without any. */
  readonly #past = { succeeded: 0, failed: 0, evicted: 0 };
  /** The chains' requests that wait on each limiter, whose own counts miss those that another member holds up. */
  readonly #kept = new Map<LimiterRecord, Set<() => void>>();
  #isClosed = false;

  readonly [PARTITIONS]: Partitions = {
    obtain: (request) => this.#obtain(this.#partitionOf(request)) ?? this.#refuser(),
    read: (request) => this.#find(this.#partitionOf(request)),
    keep: (limiter, onClose) => {
      const keepers = this.#kept.get(limiter) ?? new Set();
      this.#kept.set(limiter, keepers.add(onClose));
      return () => void (keepers.delete(onClose) && keepers.size === 0 && this.#kept.delete(limiter));
    },
    chosenBy: (key, mustExist) => {
      const by = this.#by;
      if (isRecord(key) && typeof by !== "function" && (by === undefined || key[by] === undefined)) return undefined;
      return mustExist ? this.#requirePartition(key) : this.#find(this.#partitionOf({ key }));
    },
    all: () => this.#limiters(),
    drained: () => this.drained(),
  };

  constructor({ create, by, keys }: PartitionedOptions) {
    super();
    this.#create = create;
    this.#by = by;
    this.#max = keys?.max ?? 10_000;
    this.#evicts = keys?.whenFull?.trim().toLowerCase() !== "deny";
  }

  attempt(request?: LimitRequest): Lease {
    return this.#route(request, (limiter, options) => limiter.attempt(options));
  }

  protected admit(request: LimitRequest | undefined): Lease | Promise<Lease> {
    return this.#route(request, (limiter, options) => limiter.acquire(options));
  }

  peek(request?: LimitRequest): Lease {
    return this.#read(requestOptions(request), (limiter, options) =>
      // A chain knows how to judge a caller's own limiter that has no `peek`.
      (has(limiter, "peek") ? limiter : new MixedChain([limiter], undefined, undefined, systemClock)).peek(options),
    );
  }

  /** With a key, the statistics of its partition; without, the sum over all. */
  statistics(request?: LimitRequest): Statistics {
    const options = requestOptions(request);
    if (options.key !== undefined) return this.#read(options, (limiter, forwarded) => limiter.statistics(forwarded));
    const sum = sumStatistics([this.#past, ...this.#limiters().map((limiter) => limiter.statistics())]);
    return { ...sum, running: Math.max(sum.running, this.runs), keys: this.#partitions.size };
  }

  replenish(): boolean {
    return this.#limiters()
      .map((limiter) => limiter.replenish())
      .includes(true);
  }

  keys(): string[] {
    return [...this.#open().keys()];
  }

  get(partition: string): Limiter | undefined {
    return this.#open().get(String(partition));
  }

  delete(partition: string): boolean {
    const limiter = this.get(partition);
    if (limiter === undefined) return false;
    this.#drop(String(partition), limiter);
    if (!this.#limiters().includes(limiter)) this.#close(limiter);
    return true;
  }

  pause(duration: Duration, options: KeyOption): void {
    checkKeyOption(options);
    const limiter = this.#requirePartition(options?.key);
    if (!has(limiter, "pause")) throw badInput("invalid-request", 'the partition\'s limiter has no function "pause"');
    limiter.pause(duration);
  }

  sync(headers: HeadersLike, options: SyncOptions): void {
    checkSyncOptions(options);
    const limiter = this.#requirePartition(options?.key);
    const { key: given, ...keyless } = options;
    const key = keyFor(limiter, given);
    if (has(limiter, "sync")) limiter.sync(headers, key === undefined ? keyless : { ...keyless, key });
  }

  resume(options: KeyOption): void {
    checkKeyOption(options);
    const limiter = this.get(this.#partitionOf(options ?? {}));
    if (limiter !== undefined && has(limiter, "resume")) limiter.resume();
  }

  protected drained(): Promise<unknown> | undefined {
    // A chain counts its own members' work but does not wait for it, so its statistics alone would make this spin.
    const busy = (this.#isClosed ? [] : this.#limiters().filter(isBusy)).flatMap((limiter) => {
      if (limiter instanceof BaseLimiter) return BaseLimiter.busyOf(limiter) ?? [];
      return has(limiter, "idle") ? limiter.idle() : [];
    });
    return busy.length === 0 ? undefined : Promise.all(busy);
  }

  close(): void {
    for (const limiter of this.#partitions.values()) this.#close(limiter);
    this.#partitions.clear();
    this.#isClosed = true;
  }

  #open(): Map<string, Limiter> {
    if (this.#isClosed) throw closedError();
    return this.#partitions;
  }

  /** A factory may give one limiter to many partitions. */
  #limiters(): Limiter[] {
    return [...new Set(this.#open().values())];
  }

  #partitionOf(options: RequestOptions): string {
    const by = this.#by;
    const given =
      typeof by === "function"
        ? by(options)
        : by !== undefined && isRecord(options.key)
          ? options.key[by]
          : options.key;
    const partition = checkKey(given);
    if (typeof partition !== "string") {
      const which = typeof by === "string" ? `the key ${describe(by)}` : "one key";
      throw badInput(
        "invalid-request",
        `the key is missing: a partitioned limiter needs ${which} to choose the partition`,
      );
    }
    if (partition.length > MAX_KEY_LENGTH) throw badInput("invalid-request", "the key is too long: the most is 64 KiB");
    return partition;
  }

  #route<Result>(
    request: LimitRequest | undefined,
    ask: (limiter: Limiter, options: RequestOptions) => Result,
  ): Result | Lease {
    const options = requestOptions(request);
    const limiter = this.#obtain(this.#partitionOf(options));
    if (limiter !== undefined) return ask(limiter, requestFor(limiter, options));
    return this.#refuse();
  }

  /** Reads a partition, through a limiter that is not kept if it has none. */
  #read<Result>(options: RequestOptions, ask: (limiter: Limiter, options: RequestOptions) => Result): Result {
    const limiter = this.#find(this.#partitionOf(options));
    return ask(limiter, requestFor(limiter, options));
  }

  #find(partition: string): Limiter {
    return this.get(partition) ?? this.#build(partition);
  }

  #refuse(): Lease {
    this.#past.failed++;
    return new CombinedLease({ reason: "keys-full" });
  }

  /** Stands in a chain for a partition that there is no room for. */
  #refuser(): LimiterRecord {
    return {
      attempt: () => this.#refuse(),
      acquire: async () => this.#refuse(),
      statistics: () => ({ available: 0 }),
      replenish: () => false,
    };
  }

  #close(limiter: Limiter): void {
    for (const onClose of this.#kept.get(limiter) ?? []) onClose();
    if (has(limiter, "close")) limiter.close();
  }

  #build(partition: string): Limiter {
    const created: unknown = this.#create(partition);
    if (created instanceof Promise) {
      // The error below names the cause, and a rejection that nobody awaits must not end the process.
      created.catch(() => {});
      throw badInput(
        "invalid-option",
        '"create" must return a limiter, not a promise: look up what it needs beforehand',
      );
    }
    if (!isRecord(created)) throw mustBe("invalid-option", 'what "create" returns', "a limiter", created);
    const limiter = checkRecord(created);
    if (sharedPartsOf(limiter) === undefined && !MixedChain.hasSharedPart(limiter)) return limiter as Limiter;
    throw badInput(
      "invalid-option",
      'a partition cannot be or contain a shared limiter, which answers later: make one distributed() limiter with "by" for each plan, and choose among them',
    );
  }

  #obtain(partition: string): Limiter | undefined {
    const known = this.get(partition);
    if (known !== undefined) return known;
    const limiter = this.#build(partition);
    if (!this.#makeRoom()) return undefined;
    this.#partitions.set(partition, limiter);
    this.#newest = partition;
    return limiter;
  }

  #requirePartition(key: Key | undefined): Limiter {
    const limiter = this.#obtain(this.#partitionOf({ key }));
    if (limiter !== undefined) return limiter;
    throw badInput("invalid-request", 'keys-full: there is no room for the partition; raise "keys.max"');
  }

  /** Drops the fresh partitions among the next few and, at the cap, the idle one that owes least. */
  #makeRoom(): boolean {
    const partitions = this.#partitions;
    const sample = this.#next(partitions.size < this.#max ? SWEEP : SAMPLE);
    for (const [partition, limiter] of sample)
      if (!this.#kept.has(limiter) && isFresh(limiter)) this.#drop(partition, limiter);
    if (partitions.size < this.#max) return true;
    // Always weighing the newest makes a flood of new keys replace itself.
    const newest = partitions.get(this.#newest);
    const idle = [...sample, ...(newest ? [[this.#newest, newest] as const] : [])].filter(
      ([, limiter]) => this.#evicts && !this.#kept.has(limiter) && canGo(limiter),
    );
    if (idle.length === 0) return false;
    const share = (limiter: Limiter): number => limiter.statistics().available;
    const [partition, limiter] = idle.reduce((best, other) => (share(other[1]) > share(best[1]) ? other : best));
    this.#drop(partition, limiter);
    this.#past.evicted++;
    return true;
  }

  #next(count: number): [string, Limiter][] {
    return Array.from({ length: Math.min(count, this.#partitions.size) }, () => {
      let next = this.#hand.next();
      if (next.done) {
        this.#hand = this.#partitions.entries();
        next = this.#hand.next();
      }
      return next.value as [string, Limiter];
    });
  }

  /** It is not closed, as the factory or a caller may still have it. The collector frees it. */
  #drop(partition: string, limiter: Limiter): void {
    const { succeeded = 0, failed = 0 } = limiter.statistics();
    this.#past.succeeded += succeeded;
    this.#past.failed += failed;
    this.#partitions.delete(partition);
  }
}

/** A caller's own limiter need have only the four functions of a record. */
function has(limiter: Limiter, name: keyof Limiter): boolean {
  return typeof limiter[name] === "function";
}

function requestFor(limiter: Limiter, options: RequestOptions): RequestOptions {
  return limiter instanceof CoreLimiter ? { ...options, key: keyFor(limiter, options.key) } : fullRequest(options);
}

function isBusy(limiter: Limiter): boolean {
  const { waiting = 0, running = 0 } = limiter.statistics();
  return waiting + running > 0;
}

function isFresh(limiter: Limiter): boolean {
  if (!(limiter instanceof CoreLimiter)) return false;
  const { runtime, id } = CoreLimiter.handleOf(limiter);
  return runtime.engine.isFresh(id, runtime.clock.now()) && !isBusy(limiter);
}

function canGo(limiter: Limiter): boolean {
  if (!(limiter instanceof CoreLimiter)) return !isBusy(limiter);
  const { runtime, id } = CoreLimiter.handleOf(limiter);
  return !isBusy(limiter) && !runtime.engine.isPaused(id, runtime.clock.now());
}

/** Gives each partition of the requests a limiter of its own, built on first use and dropped once fresh. */
export function partitioned(options: PartitionedOptions): Partitioned {
  checkOptions(options);
  refuseUnknown(options, ["create", "by", "keys"]);
  const { create, by, keys = {} } = options as PartitionedOptions;
  if (typeof create !== "function")
    throw mustBe("invalid-option", '"create"', "a function that builds a limiter", create);
  if (!["undefined", "string", "function"].includes(typeof by))
    throw mustBe("invalid-option", '"by"', "a key's name or a function", by);
  checkOptions(keys);
  refuseUnknown(keys, ["max", "whenFull"], "keys.");
  const { max = 1, whenFull = "evict" } = keys as KeysOptions;
  if (!Number.isSafeInteger(max) || max < 1)
    throw mustBe("invalid-option", '"keys.max"', "a whole number from 1 up", max);
  if (!/^\s*(evict|deny)\s*$/i.test(whenFull))
    throw mustBe("invalid-option", '"keys.whenFull"', "one of: evict, deny", whenFull);
  return new PartitionedLimiter(options);
}
