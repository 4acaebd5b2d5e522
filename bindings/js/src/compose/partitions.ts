import type { Limiter, LimiterRecord } from "../types/limiter.js";
import type { Key, RequestOptions } from "../types/request.js";

/** Lets `chain` reach into a partitioned limiter without importing, and so bundling, `partitioned`. */
export const PARTITIONS = Symbol("partitions");

export interface Partitions {
  /** The limiter of a request's partition, or one that refuses if there is no room for it. */
  obtain(request: RequestOptions): LimiterRecord;
  /** The same, but a partition that does not exist is not kept. */
  read(request: RequestOptions): LimiterRecord;
  /** Keeps a limiter from being dropped until the returned function is called. Tells if it is closed meanwhile. */
  keep(limiter: LimiterRecord, onClose: () => void): () => void;
  /** The limiter of the partition that a control call's key chooses, if it chooses one. */
  chosenBy(key: Key, mustExist: boolean): Limiter | undefined;
  all(): Limiter[];
  drained(): Promise<unknown> | undefined;
}

export function partitionsOf(limiter: object): Partitions | undefined {
  return (limiter as { [PARTITIONS]?: Partitions })[PARTITIONS];
}
