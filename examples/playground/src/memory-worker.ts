// Measures what a key costs one policy, by how much the wasm memory grows. That memory never shrinks
// and reuses what is freed, so each measurement needs a new worker.

import { type Limiter, ManualClock } from "paceline";
import type { Footprint, FootprintRequest } from "./memory.ts";
import { policies } from "./policies.ts";

/** A second request from this many keys fills the history that a bucket shares between all of them. */
const HISTORY_KEYS = 10_000;
/** Uses up the free space that growing the history leaves, which would hide part of the cost. */
const WARM_UP_KEYS = 32_768;
/** Tables grow a page at a time, so this many keys give the answer to about a byte. */
const MEASURED_KEYS = 131_072;
/** A difference below this is the pages' doing. */
const RESOLUTION_BYTES = 400_000;
/** Where a limiter refuses new keys, and its memory stops growing. */
const MOST_KEYS = 2_000_000;
/** Shared by the keys that go on to use their whole limit. */
const BUSY_REQUESTS = 100_000;

// The package keeps its instance private, so catch it as it is made.
let memory: WebAssembly.Memory | undefined;
WebAssembly.Instance = class extends WebAssembly.Instance {
  constructor(module: WebAssembly.Module, imports?: WebAssembly.Imports) {
    super(module, imports);
    memory = this.exports.memory as WebAssembly.Memory;
  }
};

function hit(limiter: Limiter, first: number, count: number): void {
  for (let key = first; key < first + count; key++) limiter.attempt({ key: String(key) });
}

function measure({ policyId, settings }: FootprintRequest): Footprint {
  const policy = policies.find(({ id }) => id === policyId);
  if (policy === undefined) throw new Error(`unknown policy ${policyId}`);
  const clock = new ManualClock();
  const [filler, used] = [policy.build(settings, new ManualClock()), policy.build(settings, clock)];
  let keys = 0;

  /** Memory grows in large steps, so its size tells what is in use only just before one. Adds keys until then. */
  const fillMemory = (leastKeys: number): { bytes: number; keys: number } => {
    if (memory === undefined) throw new Error("the wasm memory was not found");
    hit(filler, keys, leastKeys);
    keys += leastKeys;
    const bytes = memory.buffer.byteLength;
    while (memory.buffer.byteLength === bytes && keys < MOST_KEYS) hit(filler, keys++, 1);
    return { bytes, keys };
  };

  const busyKeys = Math.min(WARM_UP_KEYS, Math.ceil(BUSY_REQUESTS / settings.limit));
  hit(used, 0, HISTORY_KEYS);
  hit(used, 0, HISTORY_KEYS + busyKeys);
  const first = fillMemory(WARM_UP_KEYS);
  const second = fillMemory(MEASURED_KEYS);
  const quiet = (second.bytes - first.bytes) / (second.keys - first.keys);

  for (let count = 1; count < settings.limit; count++) {
    clock.advance(settings.periodMs / settings.limit);
    hit(used, HISTORY_KEYS, busyKeys);
  }
  const third = fillMemory(0);
  const extra = third.bytes - second.bytes - quiet * (third.keys - second.keys);
  return { quiet, busy: extra < RESOLUTION_BYTES ? quiet : quiet + extra / busyKeys };
}

self.onmessage = ({ data }: MessageEvent<FootprintRequest>) => self.postMessage(measure(data));
