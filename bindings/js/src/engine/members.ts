/** One of the core's limits. */
export interface Member {
  readonly id: bigint;
  readonly tag: number;
  readonly kind: "built-in" | "partitioned" | "own";
  readonly name: string | undefined;
  readonly by: string | undefined;
  readonly unit: string | undefined;
  /** As it is defined, whatever a plan says. */
  readonly holds: boolean;
}

/**
 * A limiter's members as the core now has them. Leases keep the list of their time, so it stays the `earlier` one, with
 * its entries changed in place, unless it has other members. Those of a limiter that `isRemade` have new ids.
 */
export function mergeMembers(
  fresh: readonly Member[],
  earlier: readonly Member[] | undefined,
  isRemade: boolean,
): readonly Member[] {
  if (earlier?.length !== fresh.length) return fresh;
  if (!isRemade && fresh.some(({ tag }, at) => tag !== earlier[at]?.tag)) return fresh;
  for (const [at, member] of earlier.entries()) Object.assign(member, fresh[at]);
  return earlier;
}
