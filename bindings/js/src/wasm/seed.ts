// The secret that keeps outsiders from choosing keys whose hashes collide.

let random = (): bigint => crypto.getRandomValues(new BigUint64Array(1))[0] as bigint;

/** Called by the loader of a runtime that has a cheaper source. */
export function offerRandom(offered: () => bigint): void {
  random = offered;
}

export function newSeed(): bigint {
  return random();
}
