// With default options, an edge host gets refusals long before its 128 MB are used. Run it with as-worker.js.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { chain, concurrency, distributed, ManualClock, partitioned, slidingLog, tokenBucket } from "paceline";
import { sqliteStore } from "paceline/sqlite";
import { flood } from "./floods.js";
import { heapBytes, MIB, wasmBytes } from "./instance.js";

/** The budgets are 64 and 24 MiB. The heap has Node's and this test's own things too. */
function assertFits() {
  assert.ok(wasmBytes() <= 64 * MIB, `${wasmBytes() / MIB} MiB of wasm memory`);
  assert.ok(heapBytes() <= 40 * MIB, `${heapBytes() / MIB} MiB of heap`);
}

// Each must also give back all that it took, or the next would fall short.
for (const [kind, expected, least] of [
  ["waiters, each from its own request", "queue-full", 8_000],
  ["waiters with a signal and a timeout", "queue-full", 10_000],
  ["waiters with keys of 64 KiB", "queue-full", 180],
  ["partitions that are chains of three", "keys-full", 3_400],
  ["partitions with keys of 64 KiB", "keys-full", 170],
  ["waiters on a chain of three", "queue-full", 21_000],
  ["calls to a store that does not answer", "queue-full", 9_000],
]) {
  test(`a flood of ${kind} ends in ${expected}`, async () => {
    const { reason, count, close } = await flood(kind, setImmediate);
    assertFits();
    close();
    await setImmediate();
    assert.equal(reason, expected);
    assert.ok(count > least, `${count} fitted`);
  });
}

test("a full table of partitions takes new ones once the old are fresh", () => {
  const clock = new ManualClock();
  const limiter = partitioned({ create: () => tokenBucket({ limit: 1, per: "1h", clock }) });
  const ask = (n) => limiter.attempt({ key: String(n).padStart(60_000) }).reason;
  let count = 0;
  while (ask(count) === undefined) count++;
  assert.deepEqual([ask(0), ask(count)], ["limited", "keys-full"]);
  clock.advance(3_600_000);
  ask("sweeps");
  assert.equal(ask(count), undefined);
  limiter.close();
});

test("a table inside a partition is freed with it, and does not wait for the collector", () => {
  const clock = new ManualClock();
  const users = () => partitioned({ by: "user", create: () => tokenBucket({ limit: 1, per: "1s", clock }) });
  const limiter = partitioned({ by: "tenant", create: users });
  for (let tenant = 0; tenant < 400; tenant++) {
    assert.equal(limiter.attempt({ key: { tenant, user: "u".repeat(60_000) } }).reason, undefined);
    clock.advance(60_000);
  }
  limiter.close();
});

for (const how of ["evicted", "deleted", "closed"]) {
  test(`a table with live counts is freed when its partition is ${how}`, async () => {
    const clock = new ManualClock();
    const users = () => partitioned({ by: "user", create: () => tokenBucket({ limit: 1, per: "1d", clock }) });
    const build = () => partitioned({ by: "tenant", create: () => chain([users()]), keys: { max: 10 } });
    let limiter = build();
    for (let tenant = 0; tenant < 400; tenant++) {
      assert.equal(limiter.attempt({ key: { tenant, user: "u".repeat(60_000) } }).reason, undefined);
      if (how === "deleted") limiter.delete(tenant);
      if (how !== "closed") continue;
      limiter.close();
      limiter = build();
    }
    // What a WeakRef was made for lives until the turn ends.
    await setImmediate();
    assert.ok(heapBytes() <= 20 * MIB, `${heapBytes() / MIB} MiB of heap`);
    limiter.close();
  });
}

test("the fresh partitions of an idle limiter make way for the partitions and waiters of others", async () => {
  const clock = new ManualClock();
  const build = () => partitioned({ clock, create: () => tokenBucket({ limit: 9, per: "9h", clock }) });
  const [idle, busy, slots] = [build(), build(), concurrency({ limit: 1, clock })];
  const fill = (limiter) => {
    let count = 0;
    while (limiter.attempt({ key: String(count).padStart(5_000) }).granted) count++;
    return count;
  };
  idle.attempt({ key: "heavy", cost: 9 });
  const count = fill(idle);
  assert.equal(fill(busy), 0);
  clock.advance("1h");
  assert.ok(fill(busy) >= count);
  clock.advance("1h");
  await Promise.all(Array.from({ length: 5_000 }, () => slots.run(() => {})));
  assert.equal(idle.peek({ key: "heavy" }).remaining, 1);
  for (const limiter of [idle, busy, slots]) limiter.close();
});

test("the fresh keys of an idle limiter make way for others, and its live keys keep their counts", () => {
  const clock = new ManualClock();
  const build = () => tokenBucket({ limit: 9, per: "9h", by: "user", clock });
  const [idle, busy, tenants] = [build(), build(), partitioned({ clock, create: build })];
  const key = (n) => String(n).padStart(128);
  const plan = (n) => (n % 2_000 === 0 ? { limit: 18, per: "18h" } : undefined);
  let count = 0;
  while (idle.attempt({ key: key(count), cost: count % 1_000 === 0 ? 9 : 1, plan: plan(count) }).granted) count++;
  assert.equal(tenants.attempt({ key: "first" }).reason, "keys-full");

  clock.advance("2h");
  assert.equal(tenants.attempt({ key: "first" }).reason, undefined);
  for (let n = 0; n < count / 2; n++) assert.equal(busy.attempt({ key: key(n) }).reason, undefined);
  assert.equal(busy.attempt({ key: "planned", plan: { limit: 5 } }).limit, 5);
  for (let n = 0; n < count; n += 1_000) {
    assert.equal(idle.attempt({ key: key(n), plan: plan(n) }).remaining, plan(n) ? 10 : 1);
  }
  assertFits();
  for (const limiter of [idle, busy, tenants]) limiter.close();
});

test("with both budgets spent, no count is forgotten and other limiters go on", async (t) => {
  const clock = new ManualClock();
  const log = slidingLog({ limit: 2, per: "1d", by: "user", clock });
  const slots = concurrency({ limit: 1, by: "user", clock });
  const store = sqliteStore(":memory:", { clock });
  const shared = distributed(tokenBucket({ limit: 1, per: "1d", by: "user", clock }), { store, name: "api" });
  const waiters = await flood("waiters", setImmediate);
  t.after(waiters.close);
  const ask = (n) => log.attempt({ key: String(n).padStart(128) }).reason;
  let count = 0;
  while (ask(count) === undefined) count++;
  assert.deepEqual([waiters.reason, ask(count)], ["queue-full", "keys-full"]);

  // A second entry needs memory, which only some of the keys get.
  clock.advance(1);
  for (let n = 0; n < count; n++) assert.equal(ask(n), undefined);
  for (let n = 0; n < count; n += 97) assert.equal(ask(n), "limited");
  assertFits();

  const first = slots.attempt({ key: "new" });
  const second = slots.acquire({ key: "new" });
  first.release();
  assert.ok(first.granted && (await second).granted);

  // The caches of plans and of a store's answers make do with the memory that is left.
  for (let limit = 1; limit <= 3_000; limit++) assert.equal(slots.peek({ key: "new", plan: { limit } }).limit, limit);
  for (let round = 0; round < 25; round++) {
    const asked = Array.from({ length: 100 }, (_, n) => shared.attempt({ key: `${round} ${n}`.padStart(128) }));
    assert.ok((await Promise.all(asked)).every(({ granted }) => granted));
  }
  assertFits();
});
