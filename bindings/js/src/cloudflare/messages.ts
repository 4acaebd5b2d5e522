// What a Worker and an object say to each other. During a deployment they can be of different releases, so keys
// travel as text, which an object of format 1 goes by, and each side passes over the fields that it does not know.

import type { SharedLimit, StoreOperation } from "../shared/store.js";
import type { Failure } from "../table/errors.js";
import type { Count } from "./old-counts.js";

export const MESSAGE_VERSION = 2;

export interface ObjectCall {
  readonly limits: readonly SharedLimit[];
  readonly operation: StoreOperation;
  /** Whether the object keeps the keys' text, and not only their digests. */
  readonly readableKeys?: boolean;
  /** The same call on a counter, for an object of format 1. Its Workers send only this. */
  readonly count?: Count | undefined;
}

export type Message = ObjectCall & { readonly version: number };

/** The first version that has all of a call, so that an older object refuses what it would misread. */
export function versionOf({ limits, operation, count }: ObjectCall): number {
  const isNew =
    "plans" in operation ||
    ["override", "overrides", "resetMember"].includes(operation.type) ||
    limits.some(
      ({ calendar, isCounter, options }) => calendar || isCounter || options.blockFor || "enforce" in options,
    );
  return isNew && count === undefined ? 2 : 1;
}

export interface Success<Reply> {
  readonly reply: Reply;
  /** Whether it was a control call, and the object knew one of its members. */
  readonly wasKnown?: boolean;
}

export type Answer<Reply> = Success<Reply> | { readonly error: Failure };
