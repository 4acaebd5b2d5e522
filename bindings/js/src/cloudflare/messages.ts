// What a Worker and an object say to each other. During a deployment they can be of different releases, so keys
// travel as text, which an object of format 1 goes by, and each side passes over the fields that it does not know.

import type { CountOperation, SharedLimit, StoreOperation } from "../shared/store.js";
import type { Failure } from "../table/errors.js";

export const MESSAGE_VERSION = 1;

export type ObjectCall = (
  | { readonly limits: readonly SharedLimit[]; readonly operation: StoreOperation }
  | { readonly count: CountOperation }
) & {
  /** Whether the object keeps the keys' text, and not only their digests. */
  readonly readableKeys?: boolean;
};

export type Message = ObjectCall & { readonly version: number };

export interface Success<Reply> {
  readonly reply: Reply;
  /** Whether it was a control call, and the object knew one of its members. */
  readonly wasKnown?: boolean;
}

export type Answer<Reply> = Success<Reply> | { readonly error: Failure };
