// A built-in store whose logic is in the core can take a call as it is, which spares turning it into JSON and back.

import type { RedisDriver, StoreCall } from "../../wasm/paceline.js";
import type { Store } from "./store.js";

/** `onResult` must take the result from the driver before it returns. */
type SendDirectly = (call: StoreCall, onResult: (driver: RedisDriver) => void) => void;

/** By a store's `run`, so that a store that wraps or spies on that still sees every operation. */
export const directSenders = new WeakMap<Store["run"], SendDirectly>();
