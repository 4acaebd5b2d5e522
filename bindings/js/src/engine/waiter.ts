import type { Lease } from "../types/lease.js";
import type { CheckedCost, CheckedKey } from "../wasm/frame.js";
import type { LimiterHandle } from "./handle.js";
import { readLease } from "./lease.js";
import type { Waiter } from "./runtime.js";

/** A request in the core's wait queue, and the promise of its lease. */
export class CoreWaiter implements Waiter {
  readonly handle: LimiterHandle;
  readonly key: CheckedKey;
  readonly cost: CheckedCost;
  readonly signal: AbortSignal | undefined;
  index = 0;
  generation = 0;
  resolve: (lease: Lease) => void;

  constructor(
    handle: LimiterHandle,
    key: CheckedKey,
    cost: CheckedCost,
    signal: AbortSignal | undefined,
    resolve: (lease: Lease) => void,
  ) {
    this.handle = handle;
    this.key = key;
    this.cost = cost;
    this.signal = signal;
    this.resolve = resolve;
  }

  answer(code: number): void {
    this.resolve(readLease(this.handle, code, this.key, this.cost));
  }
}
