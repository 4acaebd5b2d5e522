import { LimiterHandle, type Member } from "../engine/handle.js";
import { CoreLimiter } from "../engine/limiter.js";
import { Runtime } from "../engine/runtime.js";
import { mustBe } from "../errors/bad-input.js";
import { throwAny } from "../errors/every-error.js";
import { refuseExtra } from "../input/arguments.js";
import { checkOptions, flatten } from "../input/options.js";
import { checkKey } from "../input/request.js";
import { readClock } from "../time/clock.js";
import type { Limiter } from "../types/limiter.js";
import type { ChainOptions, KeysOptions } from "../types/options.js";
import type { RequestOptions } from "../types/request.js";
import { writeKey } from "../wasm/frame.js";
import { host, type Table } from "./hosted.js";
import { RoutedLimiter } from "./routed-limiter.js";
import { partitionAt, saveTable } from "./supplies.js";

export interface PartitionedOptions extends ChainOptions {
  /** Builds a partition's limiter, on its first use and again if it was dropped. */
  create(partition: string): Limiter;
  /** Which named key, or what function of a request, gives the partition. By default, the one key. */
  by?: string | ((request: RequestOptions) => string) | undefined;
  /** The cap on partitions. */
  keys?: KeysOptions | undefined;
}

export interface Partitioned extends Limiter {
  /** A partition's limiter, if it exists. */
  get(partition: string): Limiter | undefined;
  /** Forgets a partition, and abandons its waiters. Returns whether it existed. */
  delete(partition: string): boolean;
}

class PartitionedLimiter extends RoutedLimiter implements Partitioned {
  get(partition: string): Limiter | undefined {
    refuseExtra(arguments, 1, "get(partition)");
    const { runtime, id } = CoreLimiter.handleOf(this);
    return partitionAt(runtime, runtime.engine.partition(id, writeName(partition)))?.built.limiter as
      | Limiter
      | undefined;
  }

  delete(partition: string): boolean {
    refuseExtra(arguments, 1, "delete(partition)");
    const { runtime, id } = CoreLimiter.handleOf(this);
    const now = runtime.clock.now();
    // Partitions that ended earlier are not this call's to close.
    runtime.takeNotices();
    const existed = runtime.engine.deletePartition(id, writeName(partition), now);
    const errors = runtime.takeNotices(true);
    runtime.poll(now);
    throwAny(errors ?? []);
    return existed;
  }
}

function writeName(partition: unknown): number {
  const key = checkKey(partition);
  if (typeof key === "string") return writeKey(key);
  throw mustBe("invalid-request", "the partition", "text or a number", partition);
}

/** Gives each partition of the requests a limiter of its own, built on first use and dropped once fresh. */
export function partitioned(options: PartitionedOptions): Partitioned {
  refuseExtra(arguments, 1, "partitioned(options)");
  checkOptions(options);
  const { create, by, clock, ...rest } = options as PartitionedOptions;
  if (typeof create !== "function")
    throw mustBe("invalid-option", '"create"', "a function that builds a limiter", create);
  if (!["undefined", "string", "function"].includes(typeof by)) {
    throw mustBe("invalid-option", '"by"', "a key's name or a function", by);
  }
  const isByFunction = typeof by === "function";
  const triples = flatten({ ...rest, ...(isByFunction ? { byFunction: true } : { by }) });
  const table = { create, by: isByFunction ? by : undefined, partitions: new Map() } as Table;
  let restorePartitions: (() => void) | undefined;
  const onOpen = (handle: LimiterHandle, member: Member): void => {
    host(handle.runtime, member, Object.assign(table, { handle, member }));
    restorePartitions?.();
    restorePartitions = undefined;
  };
  const savePartitions = (): void => {
    restorePartitions = saveTable(table);
  };
  const runtime = Runtime.of(readClock(clock));
  return new PartitionedLimiter(
    new LimiterHandle(runtime, (engine) => engine.partitioned(triples), {
      onOpen,
      savePartitions,
      isMovable: clock === undefined,
    }),
  );
}
