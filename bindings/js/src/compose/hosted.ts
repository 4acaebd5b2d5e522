// The members that need a caller's code, by the tags with which the core names them.

import { LimiterHandle, type Member } from "../engine/handle.js";
import type { Partition, Runtime } from "../engine/runtime.js";
import type { Limiter, LimiterRecord } from "../types/limiter.js";
import type { RequestOptions } from "../types/request.js";

/** A partitioned member. */
export interface Table {
  handle: LimiterHandle;
  member: Member;
  create(partition: string): Limiter;
  /** Set if a function of the request gives the partition. */
  readonly by: ((request: RequestOptions) => string) | undefined;
  /** Its partitions, by their keys. */
  readonly partitions: Map<string, Partition>;
}

/** A caller's own limiter, and what stands for it in one runtime's engine. */
export interface OwnMember {
  readonly record: LimiterRecord;
  readonly handle: LimiterHandle;
  /** How many partitions it is the limiter of. */
  partitions: number;
}

interface Reference {
  deref(): object | undefined;
}

const byRuntime = new WeakMap<Runtime, Map<number, Reference>>();
const ownMembers = new WeakMap<LimiterRecord, Map<Runtime, OwnMember>>();

const withOwnMembers = new WeakSet<Runtime>();

/** Most programs have none, and are spared looking for them. */
export const hasOwnMembers = (runtime: Runtime): boolean => withOwnMembers.has(runtime);

/** The low half of a tag. The engine reuses it, so no entry needs removing. */
const indexOf = (tag: number): number => tag % 2 ** 32;

/** It is held weakly where that can be done, so that it can be collected with its limiters. */
export function host(runtime: Runtime, { tag }: Pick<Member, "tag">, hosted: object): void {
  const reference = typeof WeakRef === "undefined" ? { deref: () => hosted } : new WeakRef(hosted);
  byRuntime.set(runtime, (byRuntime.get(runtime) ?? new Map()).set(indexOf(tag), reference));
}

export function hostedAt<Hosted extends object>(runtime: Runtime, tag: number): Hosted {
  return byRuntime.get(runtime)?.get(indexOf(tag))?.deref() as Hosted;
}

/** A record has one stand-in for each runtime, so that it counts once however often it is repeated. */
export function ownMember(record: LimiterRecord, runtime: Runtime): OwnMember {
  const known = ownMembers.get(record) ?? new Map<Runtime, OwnMember>();
  const onOpen = (handle: LimiterHandle, member: Member): void => {
    const own = known.get(runtime) ?? { record, handle, partitions: 0 };
    ownMembers.set(record, known.set(runtime, own));
    host(runtime, member, own);
    withOwnMembers.add(runtime);
  };
  if (!known.has(runtime)) new LimiterHandle(runtime, (engine) => engine.outside(), { onOpen });
  return known.get(runtime) as OwnMember;
}
