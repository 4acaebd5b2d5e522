// Calling a partitioned member's functions when the core needs them.

import { LimiterHandle } from "../engine/handle.js";
import { CoreLimiter } from "../engine/limiter.js";
import type { Partition, Runtime } from "../engine/runtime.js";
import { badInput, mustBe } from "../errors/bad-input.js";
import { isRecord } from "../input/options.js";
import { checkKey } from "../input/request.js";
import type { Limiter, LimiterRecord } from "../types/limiter.js";
import type { RequestOptions } from "../types/request.js";
import { countOnHeap, LIMITER_BYTES } from "../wasm/budget.js";
import { tagOfId, writeKey } from "../wasm/frame.js";
import { unescapeKey } from "../wasm/key-escapes.js";
import { hostedAt, type OwnMember, ownMember, type Table } from "./hosted.js";
import { checkRecord } from "./record.js";
import { coreOf } from "./shared-core.js";

/** What a factory returned. It lasts while the call that it was built for, or a partition, has it. */
class Built {
  limiter!: LimiterRecord;
  handle!: LimiterHandle;
  own: OwnMember | undefined;
  readonly owned: LimiterHandle[];
  /** The factory's closures may keep it. */
  readonly key: string;
  #users = 1;

  constructor({ handle, create }: Pick<Table, "handle" | "create">, key: string) {
    this.owned = LimiterHandle.ownedBy(this, () => {
      const limiter = checkCreated(create(key));
      this.limiter = limiter;
      this.own = limiter instanceof CoreLimiter ? undefined : ownMember(limiter, handle.runtime);
      this.handle = this.own?.handle ?? CoreLimiter.handleOf(limiter as CoreLimiter);
      return this.handle;
    });
    this.key = key;
    this.#count(1);
  }

  retain(): void {
    this.#users++;
  }

  release(): void {
    if (--this.#users > 0) return;
    this.#count(-1);
    for (const handle of this.owned) handle.release(this);
  }

  #count(change: 1 | -1): void {
    countOnHeap(change, Math.max(this.owned.length, 1) * LIMITER_BYTES, this.key);
  }
}

export class KeptPartition implements Partition {
  readonly id: bigint;
  readonly built: Built;
  hasEnded = false;
  /** The calls to `run` whose work is under way in it. */
  runs = 0;
  /** Those of its table. It must not keep the table itself from being collected. */
  readonly #siblings: Map<string, Partition>;

  constructor({ partitions }: Table, id: bigint, built: Built) {
    this.id = id;
    this.built = built;
    this.#siblings = partitions.set(built.key, this);
    built.retain();
    if (built.own !== undefined) built.own.partitions++;
  }

  end(isClosing: boolean): void {
    const { own, key } = this.built;
    this.hasEnded = true;
    if (this.#siblings.get(key) === this) this.#siblings.delete(key);
    this.built.release();
    if (own !== undefined && --own.partitions === 0 && isClosing) (own.record as Partial<Limiter>).close?.();
  }
}

export function partitionAt(runtime: Runtime, tag: number): KeptPartition | undefined {
  return runtime.partitions.get(tag) as KeptPartition | undefined;
}

/**
 * For a table that is freed with the partition that it was built for, and that the factory may have kept. Its partitions
 * end with it, and keep their own usage. The function that is returned puts them back, if the table is made again.
 */
export function saveTable(table: Table): () => void {
  const saved = Array.from(table.partitions.values(), (partition) => (partition as KeptPartition).built);
  return () => {
    const { handle, member } = table;
    const { runtime } = handle;
    for (const { key, limiter, owned } of saved) {
      const create = (): Limiter => {
        for (const each of owned) each.adopt();
        return limiter as Limiter;
      };
      const built = new Built({ handle, create }, key);
      try {
        const [now, source] = [runtime.clock.now(), built.handle.open().moveTo(runtime).id];
        const id = runtime.engine.restorePartition(member.id, writeKey(key), source, now);
        runtime.partitions.set(tagOfId(id), new KeptPartition(table, id, built));
      } finally {
        built.release();
      }
    }
  };
}

interface Supply {
  readonly key: string;
  readonly built: Built | undefined;
}

/** Makes a call of the core, and repeats it with what it needs until it needs no more. `act` runs no caller's code. */
export function withSupplies<Result>(handle: LimiterHandle, request: RequestOptions, act: () => Result): Result {
  let supplies: Map<Table, Supply> | undefined;
  try {
    for (;;) {
      const { runtime } = handle.open();
      let need: [table: number, key?: string];
      try {
        if (supplies !== undefined) for (const [table, supply] of supplies) give(handle, table, supply);
        return act();
      } catch (thrown) {
        if (!Array.isArray(thrown)) throw thrown;
        need = thrown as typeof need;
      } finally {
        if (supplies !== undefined) runtime.engine.clearSupplies();
      }
      const table = hostedAt<Table>(runtime, need[0]);
      supplies ??= new Map();
      const key =
        supplies.get(table)?.key ?? (need[1] === undefined ? keyByFunction(table, request) : unescapeKey(need[1]));
      const built = need[1] === undefined ? undefined : new Built(table, key);
      supplies.set(table, { key, built });
      // A table learns its clock from its first partition, and so does a chain that has no other.
      if (built !== undefined && !built.handle.canMoveTo(table.handle.runtime))
        table.handle.moveTo(built.handle.runtime);
      handle.moveTo(table.handle.runtime);
    }
  } finally {
    if (supplies !== undefined) {
      for (const { built } of supplies.values()) built?.release();
      // This frees what was not kept. It leaves the frame alone, where the result may be.
      handle.runtime.takeNotices();
    }
  }
}

function give(handle: LimiterHandle, table: Table, { key, built }: Supply): void {
  const { runtime } = handle;
  const limiter = built?.handle.open().moveTo(runtime).id;
  const id = runtime.engine.supply(table.member.id, writeKey(key), limiter);
  if (id === undefined || built === undefined) return;
  runtime.partitions.set(tagOfId(id), new KeptPartition(table, id, built));
  // A partition that is itself a table has no clock to pass on until it has a partition.
  if (!built.handle.isMovable) for (const bound of [handle, table.handle]) bound.bind();
}

function keyByFunction({ by }: Table, request: RequestOptions): string {
  const key = checkKey(by?.(request));
  if (typeof key === "string") return key;
  throw badInput(
    "invalid-request",
    'the key is missing: the function "by" must give the partition, as text or a number',
  );
}

function checkCreated(created: unknown): LimiterRecord {
  if (created instanceof Promise) {
    // The error below names the cause, and a rejection that nobody awaits must not end the process.
    created.catch(() => {});
    throw badInput("invalid-option", '"create" must return a limiter, not a promise: look up what it needs beforehand');
  }
  if (!isRecord(created)) throw mustBe("invalid-option", 'what "create" returns', "a limiter", created);
  // The core refuses a shared one.
  return coreOf(checkRecord(created));
}
