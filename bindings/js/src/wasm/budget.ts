// An edge host gives an isolate 128 MB for its heap and its wasm memory together, and ends one that takes more.
// So there the package keeps to a budget for each, and the core refuses what would not fit.

import type { CheckedKey } from "./frame.js";
import { wasm } from "./instance.js";

const MIB = 1024 * 1024;
const WASM_BUDGET = 64 * MIB;
const HEAP_BUDGET = 24 * MIB;
/** With less room than this, the core reclaims. It is `AMPLE` in src/collections/memory.rs. */
const AMPLE_HEAP = 2 * MIB;

// What each thing keeps on the heap, as measured by host-tests/memory/capacity.js.
export const WAITER_BYTES = 1100;
/** What a waiter with own or shared members has besides. */
export const EXTRA_STEPS_BYTES = 1400;
export const SIGNAL_BYTES = 1000;
/** The timer of a request that has waiters. */
export const BATCH_BYTES = 1700;
/** Each limiter that a partition's factory builds. */
export const LIMITER_BYTES = 1700;

/** Undefined on a host that needs no budget. */
let heapRoom: number | undefined;

/** Called by the loader of an edge host. */
export function useEdgeBudget(): void {
  heapRoom ??= HEAP_BUDGET;
}

/** Called before an engine is made. */
export function applyBudget(): void {
  if (heapRoom !== undefined) wasm().setMemoryBudget(WASM_BUDGET);
}

export const isHeapShort = (): boolean => heapRoom !== undefined && heapRoom < AMPLE_HEAP;

/** Counts one thing, and the key that it keeps, into the heap's budget or out of it. */
export function countOnHeap(change: 1 | -1, bytes: number, key?: CheckedKey): void {
  if (heapRoom === undefined) return;
  heapRoom -= change * (bytes + keyBytes(key));
  wasm().setHeapRoom(heapRoom);
}

function keyBytes(key: CheckedKey = ""): number {
  if (typeof key === "string") return 2 * key.length;
  return key.reduce((sum, [, text]) => sum + 100 + keyBytes(text), 0);
}
