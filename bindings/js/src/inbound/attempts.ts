// Asking any kind of limiter for an answer at once.

import { ownMembersOf } from "../compose/record.js";
import { RoutedLimiter } from "../compose/routed-limiter.js";
import { coreOf } from "../compose/shared-core.js";
import { hold } from "../engine/hold.js";
import { CoreLimiter } from "../engine/limiter.js";
import type { Lease } from "../types/lease.js";
import type { RequestOptions } from "../types/request.js";
import { andThen, type RouteDecision } from "./route.js";

/** Any limiter: built in, partitioned, shared or the user's own. */
export interface Attempter {
  attempt(request: RequestOptions): Lease | Promise<Lease>;
}

interface Traits {
  /** The `by` names that are known to be read. */
  readonly keyNames: readonly string[];
  /** Whether it has a part that takes a key whether or not it reads it, and does not tell what it holds. */
  readonly isOpaque: boolean;
  readonly holds: boolean;
}

export function traitsOf(limiter: Attempter): Traits {
  const known = [coreOf(limiter), ...ownMembersOf(limiter)];
  const handles = known.filter((part) => part instanceof CoreLimiter).map(CoreLimiter.handleOf);
  const members = handles.flatMap((handle) => handle.members);
  const isOpaque = handles.length < known.length || handles.some((handle) => handle.hasPartitions);
  return {
    keyNames: members.flatMap(({ by }) => by ?? []),
    isOpaque,
    holds: isOpaque || members.some(({ holds }) => holds),
  };
}

export type Attempted = Pick<RouteDecision, "lease" | "letGo">;

/** Never queues. Slots in a store are renewed until `letGo`. */
export function attempt(limiter: Attempter, request: RequestOptions): Attempted | Promise<Attempted> {
  const hasShared = limiter instanceof RoutedLimiter && CoreLimiter.handleOf(limiter).links.length > 0;
  const answer = hasShared ? RoutedLimiter.attemptLater(limiter, request) : limiter.attempt(request);
  return andThen(answer, (lease) => ({ lease, letGo: hold(lease) }));
}
