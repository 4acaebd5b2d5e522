// What a Worker and an object say to each other. During a deployment they can be of different releases.

import type { CountOperation, SharedLimit, StoreError, StoreOperation } from "../shared/store.js";

export const MESSAGE_VERSION = 1;

export type ObjectCall =
  { readonly limits: readonly SharedLimit[]; readonly operation: StoreOperation } | { readonly count: CountOperation };

export type Message = ObjectCall & { readonly version: number };

export type Answer<Reply> =
  { readonly reply: Reply } | { readonly error: { readonly code: StoreError["code"]; readonly message: string } };
