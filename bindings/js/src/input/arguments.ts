import { badInput } from "../errors/bad-input.js";

/** Throws if a call got more than the `most` arguments that its `usage` shows. */
export function refuseExtra(given: IArguments, most: number, usage: string): void {
  // In `list.map(tokenBucket)`, the index and the list are not the caller's doing.
  if (given.length === 3 && typeof given[1] === "number" && Array.isArray(given[2])) return;
  for (let at = most; at < given.length; at++) {
    if (given[at] !== undefined) throw tooMany(usage);
  }
}

export function tooMany(usage: string): TypeError {
  return badInput("invalid-request", `too many arguments: the call is ${usage}`);
}
