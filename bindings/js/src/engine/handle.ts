import { badInput } from "../errors/bad-input.js";
import type { OptionTriple } from "../input/options.js";
import type { CheckedCost } from "../wasm/frame.js";
import type { Engine } from "../wasm/instance.js";
import type { Listeners } from "./listeners.js";
import { type Member, mergeMembers } from "./members.js";
import type { Runtime } from "./runtime.js";
import type { Strategies } from "./strategies.js";

export type { Member };

/** What a lease needs of the limiter that made it. */
export interface LeaseSource {
  readonly runtime: Runtime;
  readonly id: bigint;
  /** The built-in members. */
  readonly members: readonly Member[];
  /** The members that care when a lease ends, and how. */
  readonly holders: readonly Member[];
  /** Of those members that are adaptive limits with a caller's own strategy. */
  readonly strategies: Strategies;
  /** Where those depend on the request: checks a real cost, and gives the members to settle it with. */
  membersToSettle?(real: CheckedCost, isDue: boolean): readonly Member[];
}

/** Makes a limiter in a runtime's engine, given the ids of its parts there. */
export type Build = (engine: Engine, parts: readonly bigint[]) => bigint;

export interface HandleOptions {
  /** What it is chained from, if it is made in this runtime. */
  parts?(runtime: Runtime): readonly LimiterHandle[];
  /** True if nothing has told it its clock yet, so that it can move to that of a limiter that it meets. */
  readonly isMovable?: boolean;
  /** Hears of each time that it is made. */
  onOpen?(handle: LimiterHandle, home: Member): void;
  /** Of a table that is about to be freed: keeps its partitions for the next `onOpen`. */
  savePartitions?(): void;
}

/** Frees limiters that were never closed. Some edge runtimes have no finalizers. */
const unclosed =
  typeof FinalizationRegistry === "undefined"
    ? undefined
    : new FinalizationRegistry<[Engine, bigint, Map<bigint, Listeners>]>(([engine, id, listeners]) => {
        engine.close(id, 0);
        listeners.delete(id);
      });

const NO_OPTIONS: HandleOptions = {};
const NONE: readonly never[] = [];

/** The handles made so far by the partition factory that is running. */
let madeByFactory: Set<LimiterHandle> | undefined;

/**
 * A limiter in the core. While any lease or waiter has its handle, it lives.
 *
 * What a factory builds for a partition is freed when that is dropped, since the collector cannot see how much
 * wasm memory it holds. The factory may have kept it all the same, so its usage moves to the JavaScript heap,
 * and it is made again from that on its next use.
 */
export class LimiterHandle implements LeaseSource {
  // With no first value these are written once in most programs, and V8 then folds them into a decision.
  declare runtime: Runtime;
  declare id: bigint;
  declare members: readonly Member[];
  holders: readonly Member[] = NONE;
  strategies: Strategies = NONE;
  /** False if it has partitioned or own members. */
  isAllBuiltIn = true;
  hasPartitions = false;
  /** What ties its shared members to their stores. */
  links: readonly object[] = NONE;
  /** A shared limiter's other id, whose members an update changes too. */
  declare alias?: LimiterHandle;
  /** If middleware alone chooses its keys, gives those that a user's id or an address has there. */
  declare clientKeys?: ((key: string) => readonly string[]) | undefined;
  waiting = 0;
  isClosed = false;
  isMovable: boolean;
  listeners: Listeners | undefined;
  /** The partition that it is freed with, unless something else uses it too. */
  owner: object | undefined;
  readonly #build: Build;
  readonly #options: HandleOptions;
  #parts: readonly LimiterHandle[] = NONE;
  #changes: OptionTriple[] | undefined;
  #usage: Uint8Array | undefined;
  #isFreed = true;

  constructor(runtime: Runtime, build: Build, options = NO_OPTIONS) {
    this.runtime = runtime;
    this.isMovable = options.isMovable ?? false;
    this.#build = build;
    this.#options = options;
    madeByFactory?.add(this);
    this.open();
  }

  /** Calls a factory, and gives `owner` those of the limiters that it made that are part of its result. */
  static ownedBy(owner: object, factory: () => LimiterHandle): LimiterHandle[] {
    const [outer, made, owned] = [madeByFactory, new Set<LimiterHandle>(), [] as LimiterHandle[]];
    const claim = (handle: LimiterHandle): void => {
      if (made.delete(handle)) {
        handle.owner = owner;
        owned.push(handle);
        handle.#parts.forEach(claim);
      } else if (handle.owner !== owner) handle.share();
    };
    madeByFactory = made;
    try {
      claim(factory());
      return owned;
    } finally {
      madeByFactory = outer;
      for (const handle of made) handle.#disown();
    }
  }

  /** Counts it as made by the factory that is running, if it is yet to be made again. */
  adopt(): void {
    if (this.#isFreed) madeByFactory?.add(this);
  }

  /** Makes it again if it was freed. Whatever reads `id` calls this first. */
  open(): this {
    if (this.isClosed) return this;
    if (this.#isFreed) this.#make();
    // A member may have learnt its clock elsewhere.
    const moved = this.isMovable ? this.#parts.find((part) => part.open().runtime !== this.runtime) : undefined;
    return moved === undefined ? this : this.moveTo(moved.runtime);
  }

  #make(): void {
    const { runtime } = this;
    const { engine } = runtime;
    this.#parts = this.#options.parts?.(runtime) ?? NONE;
    for (const part of this.#parts) if (part.owner !== this.owner) part.share();
    const parts = this.#parts.map((part) => part.open().moveTo(runtime).id);
    this.id = this.#build(engine, parts);
    this.#isFreed = false;
    if (this.#changes !== undefined) engine.reconfigure(this.id, this.#changes, runtime.clock.now());
    if (this.#usage !== undefined) engine.restore(this.id, this.#usage, runtime.clock.now(), runtime.clock.now());
    this.#usage = undefined;
    const members = this.#readMembers(true);
    this.strategies = this.#parts.flatMap((part) => part.strategies);
    if (this.#parts.length > 0) this.links = this.#parts.flatMap((part) => part.links);
    this.#options.onOpen?.(this, members[0] as Member);
    if (this.listeners !== undefined) this.listen(this.listeners);
    // One that has only moved to another clock is still its partition's.
    if (this.owner === undefined && !madeByFactory?.has(this)) this.#leaveToCollector();
  }

  #readMembers(isRemade = false): Member[] {
    const members: Member[] = this.runtime.engine.members(this.id);
    const builtIn = members.filter((member) => member.kind === "built-in");
    this.members = mergeMembers(builtIn, this.members, isRemade);
    this.holders = this.members.filter((member) => member.holds);
    this.hasPartitions = members.some((member) => member.kind === "partitioned");
    this.isAllBuiltIn = this.members.length === members.length;
    return members;
  }

  /** Notes a change that the core has accepted. */
  reconfigured(changes: OptionTriple[]): void {
    const isKept = ([name]: OptionTriple): boolean => changes.every(([changed]) => changed !== name);
    this.#changes = [...(this.#changes ?? []).filter(isKept), ...changes];
    this.#readMembers();
  }

  /** Notes that the core has given it another definition. It cannot be made again, so only the collector frees it. */
  updated(): void {
    if (madeByFactory?.delete(this) || this.owner !== undefined) this.#disown();
    this.#readMembers();
    this.alias?.updated();
  }

  listen(listeners: Listeners | undefined): void {
    const { runtime, id } = this;
    if (listeners !== undefined || !this.#isFreed)
      runtime.engine.watch(id, listeners !== undefined, listeners?.wantKeys ?? false);
    this.listeners = listeners;
    if (listeners === undefined) runtime.listeners.delete(id);
    else runtime.listeners.set(id, listeners);
  }

  /** Puts it on a runtime's clock, if it is not there and can move. */
  moveTo(runtime: Runtime): this {
    if (this.runtime === runtime) return this;
    if (!this.canMoveTo(runtime)) {
      throw badInput(
        "invalid-option",
        'the members of a chain, and all partitions, must share one clock: give each, and a partitioned limiter too, the same "clock"',
      );
    }
    this.#free();
    this.runtime = runtime;
    this.isMovable = false;
    return this.open();
  }

  /** Keeps it on its clock from now on. */
  bind(): void {
    if (this.isMovable) for (const part of this.#parts) part.bind();
    this.isMovable = false;
  }

  canMoveTo(runtime: Runtime): boolean {
    if (this.runtime === runtime) return true;
    if (!this.isMovable || this.waiting > 0) return false;
    return (this.#options.parts?.(runtime) ?? NONE).every((part) => part.canMoveTo(runtime));
  }

  /** Notes that more than one thing uses it, so that only the collector may free it. */
  share(): void {
    if (this.owner !== undefined) this.#disown();
  }

  #disown(): void {
    this.#leaveToCollector();
    for (const part of this.#parts) part.share();
  }

  /** Frees it if it is still this owner's alone. */
  release(owner: object): void {
    if (this.owner !== owner) return;
    this.owner = undefined;
    if (this.isClosed || this.#parts.length > 0 || this.#saveUsage()) this.#free();
    else this.#leaveToCollector();
  }

  /** Returns whether freeing it would now lose nothing. An own member's usage is its record's. */
  #saveUsage(): boolean {
    const { engine, clock } = this.runtime;
    const now = clock.now();
    if (engine.isFresh(this.id, now) || !(this.isAllBuiltIn || this.hasPartitions)) return true;
    const { savePartitions } = this.#options;
    if (savePartitions !== undefined && this.waiting === 0 && !engine.isTablePaused(this.id, now)) {
      savePartitions();
      return true;
    }
    try {
      // A snapshot has no partitions, and no leases.
      if (this.isAllBuiltIn && engine.watchIdle(this.id, now) === 0) this.#usage = engine.snapshot(this.id, now, now);
    } catch (error) {
      if (Object(error).code !== "out-of-memory") throw error;
    }
    return this.#usage !== undefined;
  }

  close(): void {
    this.isClosed = true;
    this.#free();
  }

  #free(): void {
    const { runtime, id } = this;
    this.#isFreed = true;
    // Closing an unused limiter needs no clock.
    runtime.engine.close(id, this.waiting > 0 ? runtime.clock.now() : 0);
    runtime.listeners.delete(id);
  }

  #leaveToCollector(): void {
    this.owner = undefined;
    unclosed?.register(this, [this.runtime.engine, this.id, this.runtime.listeners]);
  }
}
