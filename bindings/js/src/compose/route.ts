// The lease of a request whose members depend on its partitions, or include a caller's own.

import { CombinedLease } from "../engine/combined-lease.js";
import type { LeaseSource, LimiterHandle, Member } from "../engine/handle.js";
import { readLease, readTimes, sourceOfLease } from "../engine/lease.js";
import type { Runtime, Stores } from "../engine/runtime.js";
import type { Strategies } from "../engine/strategies.js";
import type { CheckedPlan } from "../input/plan.js";
import type { Lease } from "../types/lease.js";
import type { LimiterRecord } from "../types/limiter.js";
import type { RequestOptions } from "../types/request.js";
import { type CheckedCost, type CheckedKey, LIST, numbers, writeKey, writeRealCost } from "../wasm/frame.js";
import { reasons } from "../wasm/instance.js";
import { hostedAt, type OwnMember } from "./hosted.js";
import { type KeptPartition, partitionAt, withSupplies } from "./supplies.js";

/** A checked request, and the limiter that it is put to. */
export interface Routed {
  readonly handle: LimiterHandle;
  readonly name: string | undefined;
  readonly request: RequestOptions;
  readonly key: CheckedKey;
  readonly cost: CheckedCost;
  readonly plan: CheckedPlan;
}

/** What an own member answered. */
export interface OwnAnswer {
  readonly record: LimiterRecord;
  readonly lease: Lease;
}

const NO_ANSWERS: readonly OwnAnswer[] = [];

/** The built-in members that one request met. */
class Route implements LeaseSource {
  readonly runtime: Runtime;
  readonly id: bigint;
  readonly members: readonly Member[];
  readonly holders: readonly Member[];
  readonly strategies: Strategies;
  readonly partitions: readonly KeptPartition[];
  /** The tag of the own member that speaks for the answer, or −1. */
  readonly decisive: number;
  readonly #routed: Routed;

  /** Reads the route of the core's last answer. */
  constructor(routed: Routed) {
    const { handle, name } = routed;
    const end = LIST + handle.runtime.engine.putRoute();
    const frame = numbers();
    const membersFrom = LIST + 2 + (frame[LIST + 1] as number);
    this.#routed = routed;
    this.runtime = handle.runtime;
    this.id = handle.id;
    this.decisive = frame[LIST] as number;
    this.partitions = readPartitions(handle.runtime, LIST + 2, membersFrom);
    const sources = [handle];
    for (const { built } of this.partitions) sources.push(built.handle);
    const only = sources.length === 2 && handle.members.length === 0 && name === undefined ? sources[1] : undefined;
    if (only?.members.length === end - membersFrom) {
      // The commonest route is one partition's limiter as it is.
      ({ members: this.members, holders: this.holders, strategies: this.strategies } = only);
      return;
    }
    const members: Member[] = [];
    for (let at = membersFrom; at < end; at++) {
      const member = findMember(sources, frame[at] as number);
      members.push(member.name === undefined && name !== undefined ? { ...member, name } : member);
    }
    this.members = members;
    this.holders = members.filter((member) => member.holds);
    this.strategies = this.holders.length === 0 ? handle.strategies : sources.flatMap((source) => source.strategies);
  }

  /** A lease may be settled at any time, so its partition cannot be kept for it. One that has gone is built again. */
  membersToSettle(real: CheckedCost, isDue: boolean): readonly Member[] {
    const { runtime, id, partitions, members } = this;
    writeKey(undefined);
    runtime.engine.checkCostThrough(
      id,
      BigUint64Array.from(partitions, (it) => it.id),
      writeRealCost(real),
    );
    const { handle, request, key } = this.#routed;
    if (!isDue || handle.isClosed || !partitions.some(({ hasEnded }) => hasEnded)) return members;
    const revived = withSupplies(handle, request, () => {
      const now = runtime.clock.now();
      return readPartitions(runtime, LIST, LIST + runtime.engine.partitionsMet(handle.id, writeKey(key), now));
    });
    const all = [...members, ...revived.flatMap(({ built }) => built.handle.members)];
    return all.filter((member, at) => all.findIndex(({ tag }) => tag === member.tag) === at);
  }
}

/** Stands for a member of a partition that was deleted while the request waited. */
const GONE: Member = {
  id: -1n,
  tag: -1,
  kind: "built-in",
  name: undefined,
  by: undefined,
  unit: undefined,
  holds: false,
};

function findMember(sources: readonly LimiterHandle[], tag: number): Member {
  for (const { members } of sources) for (const member of members) if (member.tag === tag) return member;
  return GONE;
}

export function readPartitions(runtime: Runtime, from: number, to: number): KeptPartition[] {
  const frame = numbers();
  const partitions: KeptPartition[] = [];
  for (let at = from; at < to; at++) {
    const partition = partitionAt(runtime, frame[at] as number);
    if (partition !== undefined) partitions.push(partition);
  }
  return partitions;
}

/** The lease for the answer that is in the frame. A grant takes over the leases of its own members. */
export function readRoutedLease(routed: Routed, code: number, own: readonly OwnAnswer[] = NO_ANSWERS): Lease {
  const { handle, key, cost } = routed;
  if (handle.links.length === 0) return readLocalLease(routed, code, own);
  const local = readLocalLease(routed, code, own);
  const lease = (handle.runtime.stores as Stores).withOutcome(local, handle, key, cost);
  const route = handle.hasPartitions && routeOf(local);
  if (route) combinedRoutes.set(lease, route);
  return lease;
}

/** The lease of a request that the core has no answer for. */
export function abandoned({ handle, name }: Routed, reason: "aborted" | "closed"): Lease {
  return handle.links.length === 0
    ? new CombinedLease({ reason, name })
    : (handle.runtime.stores as Stores).abandoned(reason);
}

function readLocalLease(routed: Routed, code: number, own: readonly OwnAnswer[]): Lease {
  const route = new Route(routed);
  const builtIn = route.members.length === 0 ? undefined : readLease(route, code, routed.key, routed.cost);
  if (builtIn !== undefined && own.length === 0) return builtIn;
  const times = readTimes();
  const decisive = route.decisive < 0 ? undefined : hostedAt<OwnMember>(route.runtime, route.decisive).record;
  const ownLease = own.find(({ record }) => record === decisive)?.lease;
  const { name = routed.name, limit, remaining, used, resetMs } = ownLease ?? builtIn ?? ({} as Partial<Lease>);
  const hasRefused = ownLease?.granted === false;
  const fields = {
    reason: hasRefused ? (ownLease.reason ?? "limited") : reasons[code],
    retryAfterMs: hasRefused ? ownLease.retryAfterMs : times.retryAfterMs,
    waitedMs: times.waitedMs,
    wouldDeny: builtIn?.wouldDeny || own.some(({ lease }) => lease.wouldDeny),
    lagMs: builtIn?.lagMs ?? 0,
    limits: [...(builtIn?.limits ?? []), ...own.flatMap(({ lease }) => lease.limits ?? [])],
    ...({ name, limit, remaining, used, resetMs } as Partial<Lease>),
  };
  if (code !== 0) return new CombinedLease(fields, builtIn && [builtIn]);
  const leases = own.map(({ lease }) => lease).reverse();
  // The core cannot see what an own lease holds, so its partition is kept until it is released.
  const pin = leases.some(mayHoldSomething) ? [{ release: pinPartitions(route) }] : [];
  const lease = new CombinedLease(fields, [...(builtIn ? [builtIn] : []), ...leases, ...pin]);
  if (route.partitions.length > 0) combinedRoutes.set(lease, route);
  return lease;
}

const combinedRoutes = new WeakMap<Lease, Route>();

function routeOf(lease: Lease): Route | undefined {
  const route = sourceOfLease(lease) ?? combinedRoutes.get(lease);
  return route instanceof Route ? route : undefined;
}

/** Keeps a lease's partitions, and counts it as running in them, until the returned function is called. */
export function startRun(lease: Lease): (() => void) | undefined {
  const route = routeOf(lease);
  if (route === undefined) return undefined;
  const unpin = pinPartitions(route);
  for (const partition of route.partitions) partition.runs++;
  return () => {
    unpin();
    for (const partition of route.partitions) partition.runs--;
  };
}

function pinPartitions({ runtime, partitions }: Route): () => void {
  for (const { id } of partitions) runtime.engine.pinPartition(id, true);
  return () => {
    for (const { id } of partitions) runtime.engine.pinPartition(id, false);
  };
}

function mayHoldSomething(lease: Lease): boolean {
  return lease instanceof CombinedLease ? CombinedLease.hasParts(lease) : sourceOfLease(lease)?.holders.length !== 0;
}
