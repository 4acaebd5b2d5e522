// With default options, an edge host gets refusals long before its 128 MB are used. Run it with as-worker.js.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { concurrency, distributed, ManualClock, partitioned, slidingLog, tokenBucket } from "paceline";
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
