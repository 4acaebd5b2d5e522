// Asking any kind of limiter for an answer at once.

import { ownMembersOf } from "../compose/record.js";
import { RoutedLimiter } from "../compose/routed-limiter.js";
import { CoreLimiter } from "../engine/limiter.js";
import { sharedPartsOf } from "../shared/parts.js";
import type { SharedLease } from "../shared/types.js";
import type { Lease } from "../types/lease.js";
import type { RequestOptions } from "../types/request.js";
import type { HeaderContext } from "./headers.js";
import type { RouteDecision } from "./route.js";

/** Any limiter: built in, partitioned, shared or the user's own. */
export interface Attempter {
  attempt(request: RequestOptions): Lease | Promise<Lease>;
}

export interface Traits {
  /** The `by` names that are known to be read. */
  readonly keyNames: readonly string[];
  /** Whether it has a part that takes a key whether or not it reads it, and does not tell what it holds. */
  readonly isOpaque: boolean;
  readonly holds: boolean;
  readonly headerContext: HeaderContext | undefined;
}

export function traitsOf(limiter: Attempter): Traits {
  const known = [limiter, ...ownMembersOf(limiter)].map((part) => sharedPartsOf(part)?.source ?? part);
  const handles = known.filter((part) => part instanceof CoreLimiter).map(CoreLimiter.handleOf);
  const members = handles.flatMap((handle) => handle.members);
  const isOpaque = handles.length < known.length || handles.some((handle) => handle.hasPartitions);
  const clock = handles[0]?.runtime.clock;
  const isPlain = known.length === 1 && known[0] === limiter;
  return {
    keyNames: members.flatMap(({ by }) => by ?? []),
    isOpaque,
    holds: isOpaque || members.some(({ holds }) => holds),
    headerContext: clock === undefined || isPlain || isOpaque ? undefined : { clock, members },
  };
}

/** Never queues. Slots in a store are renewed until `letGo`. */
export async function attempt(
  limiter: Attempter,
  request: RequestOptions,
): Promise<Pick<RouteDecision, "lease" | "letGo">> {
  const shared: SharedLease[] = [];
  const stops: ((() => void) | undefined)[] = [];
  const note = (part: object, lease: Lease): void => {
    const parts = sharedPartsOf(part);
    if (parts === undefined) return;
    shared.push(lease as SharedLease);
    if (lease.granted) stops.push(parts.keepRenewing(lease as SharedLease));
  };
  const letGo = async (): Promise<void> => {
    for (const stop of stops) stop?.();
    // A chain's lease does not wait for its members. A second release sends nothing, and waits for every act.
    await Promise.all(shared.map((lease) => lease.release()));
  };

  if (!ownMembersOf(limiter).some(sharedPartsOf)) {
    const lease = await limiter.attempt(request);
    note(limiter, lease);
    return { lease, letGo };
  }
  try {
    const lease = await RoutedLimiter.attemptLater(limiter as RoutedLimiter, request, note);
    const error = shared.find(({ degraded }) => degraded)?.error;
    return { lease: Object.assign(lease, { degraded: error !== undefined, error }), letGo };
  } catch (error) {
    await letGo();
    throw error;
  }
}
