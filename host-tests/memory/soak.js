// Makes many decisions as a careless program would, and fails unless the memory levels off.
// Usage: node --expose-gc soak.js DECISIONS

import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { setImmediate } from "node:timers/promises";
import {
  adaptiveConcurrency,
  chain,
  circuitBreaker,
  concurrency,
  distributed,
  fixedWindow,
  ManualClock,
  partitioned,
  slidingCounter,
  slidingLog,
  tokenBucket,
} from "paceline";
import { counter } from "paceline/http";
import { sqliteStore } from "paceline/sqlite";
import { MIB, wasmBytes } from "./instance.js";

const total = Number(process.argv[2]);
assert.ok(total > 0, "give the number of decisions");

const SAMPLES = 20;
/** Only a long run has time to overflow the cache of parsed plans again and again. */
const PLANS = total > 20_000_000 ? 1e9 : 100;
/** What that cache holds just before it is emptied. */
const PLAN_CACHE_MIB = PLANS > 8192 ? 4 : 0;
/** The time that a round takes on the manual clock. */
const ROUND_MS = 20;

const clock = new ManualClock(Date.UTC(2030, 0, 31, 22, 59, 30));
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
// These are dropped once fresh, have keys and waiters of their own, and one table lies inside another.
const tenants = partitioned({
  by: "tenant",
  clock,
  create: () =>
    chain([
      slidingLog({ limit: 2, per: "100ms", clock }),
      partitioned({ by: "user", clock, create: () => concurrency({ limit: 2, expireAfter: "60ms", clock }) }),
    ]),
});
const planned = chain([
  tokenBucket({ name: "rate", limit: 3, per: "100ms", ...keyed }),
  slidingLog({ name: "log", limit: 5, per: "100ms", ...keyed }),
  fixedWindow({ name: "quota", limit: 9, per: "1mo", ...keyed, keys: { max: 500 } }),
]);

const folder = mkdtempSync(join(tmpdir(), "paceline-soak-"));
process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
const file = join(folder, "store.db");
const sqlite = sqliteStore(file, { clock });
let storeCalls = 0;
/** Now and then it fails, or never answers. */
const store = {
  run(...call) {
    storeCalls++;
    if (storeCalls % 53 === 0) return new Promise(() => {});
    return storeCalls % 59 === 0 ? Promise.reject(new Error("down")) : sqlite.run(...call);
  },
};
const shared = [{ onError: "local" }, { onError: "deny", batch: { size: 3, keep: "40ms" } }].map((options, n) => {
  const members = [tokenBucket({ name: "rate", limit: 5, per: "200ms", ...keyed })];
  if (n === 0) members.push(concurrency({ limit: 3, expireAfter: "100ms", ...keyed }));
  const limiter = distributed(chain(members), { store, name: `api${n}`, timeout: 50, ...options });
  limiter.on("store-error", () => events++);
  return limiter;
});

const hits = counter({ clock });
const neverAborted = new AbortController().signal;

const outcomes = new Map();
let decisions = 0;
let lastKey = 0;
let events = 0;
let degraded = 0;
queue.on("wait", () => events++);

function tally(lease) {
  const outcome = lease.reason ?? "granted";
  outcomes.set(outcome, (outcomes.get(outcome) ?? 0) + 1);
  decisions++;
  if (lease.degraded) degraded++;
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

function churnPartitions() {
  const tenant = newKey();
  for (let n = 0; n < 3; n++) tenants.acquire({ key: { tenant, user: newKey() }, timeout: 200 }).then(tally);
  tally(tenants.attempt({ key: { tenant: "regular", user: newKey() } }));
  if (lastKey % 5 === 0) tenants.delete(tenant);
}

function changePlans() {
  for (let n = 0; n < 8; n++) {
    const key = n === 0 ? "regular" : newKey();
    const rate = 10 + (lastKey % PLANS);
    const quota = { limit: 20, timeZone: ["Europe/Berlin", "Asia/Tokyo"][rate % 2], startDay: 1 + (rate % 28) };
    tally(planned.attempt({ key, plan: { rate, log: { limit: 4, per: 100 + (rate % 9) }, quota } }));
    if (n % 4 === 1) planned.override({ rate }, { key, expireAfter: "150ms" });
    if (n % 4 === 2) planned.override({ log: 1 }, { key });
    tally(planned.attempt({ key, plan: { rate: { limit: 2, per: "200ms" } } })).refund();
    if (n % 4 === 2) planned.clearOverride({ key });
  }
}

function askStore() {
  const controller = new AbortController();
  for (const limiter of shared) {
    const key = newKey();
    limiter.attempt({ key, plan: { rate: 5 + (lastKey % 100) } }).then((lease) => tally(lease).settle(2));
    limiter.acquire({ key: "regular", timeout: 60 }).then(tally);
    limiter.acquire({ key, signal: controller.signal }).then(tally);
    if (lastKey % 4 === 0) limiter.override({ rate: 9 }, { key, expireAfter: "150ms" });
  }
  controller.abort();
}

function storedBytes() {
  const database = new DatabaseSync(file);
  const { bytes } = database.prepare("SELECT sum(payload) AS bytes FROM dbstat").get();
  database.close();
  return bytes;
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

const samples = [];
while (samples.length < SAMPLES) {
  churnKeys();
  dropLeases();
  cancelWaiters();
  churnPartitions();
  changePlans();
  askStore();
  dropLimiters();
  clock.advance(ROUND_MS);
  await setImmediate();
  if (decisions < (total * (samples.length + 1)) / SAMPLES) continue;
  await collect();
  const [wasm, heap, stored] = [wasmBytes(), process.memoryUsage().heapUsed, storedBytes()].map((bytes) => bytes / MIB);
  samples.push({ wasm, heap, stored });
  const sizes = `wasm ${wasm.toFixed(2)} MiB   heap ${heap.toFixed(2)} MiB   store ${stored.toFixed(3)} MiB`;
  console.log(`${String(decisions).padStart(11)} decisions   ${sizes}`);
}
console.log(Object.fromEntries(outcomes), `${storeCalls} calls to the store`);

for (const outcome of ["granted", "limited", "aborted", "timeout", "evicted"]) {
  assert.ok(outcomes.has(outcome), `no request ended as ${outcome}`);
}
assert.ok(degraded > 0, "no call to the store failed");
// The wasm memory grows in steps of up to 2 MiB, and one late step is no trend.
// The store has only a few hundred rows.
for (const [memory, slack, allowance] of [
  ["wasm", 1, 2],
  ["heap", 1.1, PLAN_CACHE_MIB],
  ["stored", 1.5, 0],
]) {
  const peak = (from, to) => Math.max(...samples.slice(from, to).map((sample) => sample[memory]));
  const [early, late] = [peak(0, SAMPLES / 2), peak(SAMPLES / 2, SAMPLES)];
  assert.ok(
    late <= early * slack + allowance,
    `the ${memory} memory grew from ${early} to ${late} MiB in the second half`,
  );
}
console.log("All level off.");
