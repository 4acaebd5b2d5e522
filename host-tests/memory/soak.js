// Makes many decisions as a careless program would, and fails unless the memory levels off.
// Usage: node --expose-gc soak.js DECISIONS

import assert from "node:assert/strict";
import { setImmediate } from "node:timers/promises";
import {
  adaptiveConcurrency,
  chain,
  circuitBreaker,
  concurrency,
  fixedWindow,
  ManualClock,
  partitioned,
  slidingCounter,
  slidingLog,
  tokenBucket,
} from "paceline";
import { counter } from "paceline/http";
import { MIB, wasmBytes } from "./instance.js";

const SAMPLES = 20;
/** The time that a round takes on the manual clock. */
const ROUND_MS = 20;

const clock = new ManualClock();
const keyed = { by: "user", clock };
const rates = [
  tokenBucket({ limit: 3, per: "1s", ...keyed }),
  slidingLog({ limit: 3, per: "500ms", ...keyed }),
  slidingCounter({ limit: 3, per: "250ms", ...keyed }),
  // Its keys would never be fresh, so eviction must bound it.
  fixedWindow({ limit: 3, per: "3650d", ...keyed, keys: { max: 2_000 } }),
];
const holders = [
  concurrency({ limit: 50, expireAfter: "200ms", ...keyed }),
  slidingLog({ limit: 50, per: "100ms", countFrom: "release", expireAfter: "100ms", ...keyed }),
  chain([
    adaptiveConcurrency({ expireAfter: "100ms", ...keyed, keys: { max: 500 } }),
    circuitBreaker({ failures: 2, cooldown: "50ms", clock, ...keyed, keys: { max: 500 } }),
  ]),
];
const queue = chain(
  [tokenBucket({ limit: 500, per: "1s", burst: 10, clock }), tokenBucket({ limit: 20, per: "1s", burst: 1, ...keyed })],
  { queue: { limit: 200, fair: true, overflow: "drop-oldest" } },
);
const partitions = partitioned({ create: () => tokenBucket({ limit: 1, per: "1s", clock }), keys: { max: 200 } });
const hits = counter({ clock });
const neverAborted = new AbortController().signal;

const outcomes = new Map();
let decisions = 0;
let lastKey = 0;
let events = 0;
queue.on("wait", () => events++);

function tally(lease) {
  const outcome = lease.reason ?? "granted";
  outcomes.set(outcome, (outcomes.get(outcome) ?? 0) + 1);
  decisions++;
  return lease;
}

/** A key that was never seen: mostly short, and sometimes long enough to be kept apart or as a digest. */
function newKey() {
  lastKey++;
  return lastKey % 7 === 0 ? String(lastKey).padStart(lastKey % 49 === 0 ? 200 : 40, "k") : `u${lastKey}`;
}

function churnKeys() {
  for (let n = 0; n < 200; n++) {
    const key = newKey();
    for (const limiter of rates) for (let again = 0; again < 4; again++) tally(limiter.attempt({ key }));
    if (n % 20 === 0) rates[0].pause("100ms", { key });
    if (n % 20 === 1) tally(partitions.attempt({ key }));
    hits.hit(key, "300ms");
  }
}

function dropLeases() {
  for (let n = 0; n < 100; n++) {
    const key = n % 2 === 0 ? newKey() : "regular";
    for (const limiter of holders) {
      const lease = tally(limiter.attempt({ key }));
      if (n % 5 === 0) lease.failure();
      else if (n % 5 === 1) lease.refund();
    }
  }
}

function cancelWaiters() {
  const controller = new AbortController();
  for (let n = 0; n < 60; n++) {
    const ending = [{ signal: controller.signal }, { signal: neverAborted, timeout: 60 }, {}][n % 3];
    queue.acquire({ key: n % 2 === 0 ? newKey() : "regular", priority: n % 4, ...ending }).then(tally);
  }
  controller.abort();
}

function dropLimiters() {
  const slots = concurrency({ limit: 1, clock });
  const both = chain([slots, slidingLog({ limit: 5, per: "1d", ...keyed })]);
  both.on("grant", () => events++);
  tally(both.attempt({ key: newKey() }));
  // On a clock of its own, it has an engine of its own.
  tally(tokenBucket({ limit: 1, per: "1d", clock: new ManualClock() }).attempt());
  counter({ clock }).hit("key");
}

/** Finalizers run in a task after the collection that finds their objects. */
async function collect() {
  for (let pass = 0; pass < 3; pass++) {
    globalThis.gc();
    await setImmediate();
  }
}

const total = Number(process.argv[2]);
assert.ok(total > 0, "give the number of decisions");
const samples = [];
while (samples.length < SAMPLES) {
  churnKeys();
  dropLeases();
  cancelWaiters();
  dropLimiters();
  clock.advance(ROUND_MS);
  await setImmediate();
  if (decisions < (total * (samples.length + 1)) / SAMPLES) continue;
  await collect();
  samples.push({ decisions, wasm: wasmBytes() / MIB, heap: process.memoryUsage().heapUsed / MIB });
  const { wasm, heap } = samples.at(-1);
  console.log(
    `${String(decisions).padStart(11)} decisions   wasm ${wasm.toFixed(2)} MiB   heap ${heap.toFixed(2)} MiB`,
  );
}
console.log(Object.fromEntries(outcomes));

for (const outcome of ["granted", "limited", "aborted", "timeout", "evicted"]) {
  assert.ok(outcomes.has(outcome), `no request ended as ${outcome}`);
}
// The wasm memory grows in steps of a sixteenth, and one late step is no trend.
for (const [memory, slack] of [
  ["wasm", 1.1],
  ["heap", 1.1],
]) {
  const peak = (from, to) => Math.max(...samples.slice(from, to).map((sample) => sample[memory]));
  const [early, late] = [peak(0, SAMPLES / 2), peak(SAMPLES / 2, SAMPLES)];
  assert.ok(late <= early * slack, `the ${memory} memory grew from ${early} to ${late} MiB in the second half`);
}
console.log("Both level off.");
