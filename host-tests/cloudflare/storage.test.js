// What an object keeps: across restarts, at what cost, for how long, and in which format.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { chain, concurrency, fixedWindow, slidingLog, tokenBucket } from "paceline";
import { counter } from "paceline/http";
import { START, startObjects } from "./support/objects.js";

const objects = await startObjects();
after(() => objects.worker.stop());
const { sql } = objects;

const MINUTE = 60_000;
const tablesOf = (object) => sql(object, "SELECT name FROM sqlite_master WHERE name IN ('format', 'states')");
const KEY_ROWS = "id LIKE '/key/%'";

/** Copies the row that expires first to many more, which takes far less time than granting each. */
function multiply(object, count) {
  const numbers = `WITH RECURSIVE each(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM each WHERE n < ${count})`;
  const row = `SELECT * FROM states WHERE ${KEY_ROWS} ORDER BY expires LIMIT 1`;
  const copies = `SELECT printf('/key/digest:%032d', n), state, expires, due FROM (${row}), each`;
  return sql(object, `${numbers} INSERT INTO states ${copies}`);
}

test("eviction does not refill a bucket", async () => {
  const { clock, share } = objects.named("evicted");
  const limiter = share(tokenBucket({ limit: 3, per: "60s", clock }));
  assert.ok((await limiter.attempt(3)).granted);
  await objects.worker.restart();
  clock.advance(15_000);
  assert.equal((await limiter.attempt()).retryAfterMs, 5000);
});

test("a crashed holder's slot comes back, and its late release frees nothing", async () => {
  const { clock, share } = objects.named("crashed");
  const [a, b] = [0, 1].map(() => share(concurrency({ limit: 1, expireAfter: "5s", clock })));
  const crashed = await a.attempt();
  await objects.worker.restart();
  clock.advance(4999);
  assert.equal((await b.attempt()).retryAfterMs, 1);
  clock.advance(1);
  assert.ok((await b.acquire()).granted);
  assert.equal(await crashed.renew(), false);
  await crashed.release();
  assert.equal((await b.attempt()).retryAfterMs, 5000);
});

test("leases are renewed, settled and released, and pauses hold, after a restart", async () => {
  const { clock, share } = objects.named("acts");
  const slots = concurrency({ limit: 2, expireAfter: "5s", unit: "requests", clock });
  const limiter = share(chain([fixedWindow({ limit: 100, per: "1h", unit: "tokens", clock }), slots]));
  const remaining = async () => (await limiter.peek(0)).limits.map(({ remaining }) => remaining);
  const [first, second] = [await limiter.attempt(30), await limiter.attempt(20)];
  await limiter.pause("1m");
  await objects.worker.restart();
  clock.advance(4000);
  assert.equal(await first.renew(), true);
  await first.settle(10);
  clock.advance(4000);
  assert.deepEqual(await remaining(), [70, 1]);
  await Promise.all([second.refund(), first.release()]);
  assert.deepEqual(await remaining(), [90, 2]);
  assert.equal((await limiter.attempt()).retryAfterMs, 52_000);
});

test("a grant, and a wake, cost the same at 100,000 keys as at one", async (t) => {
  const { clock, share, calls, object } = objects.named("cost");
  const each = { limit: 10, per: "1h", by: "user", clock };
  const limiter = share(chain([tokenBucket(each), slidingLog(each)]), { rememberDenials: false });
  async function measure(newKey) {
    await objects.worker.restart();
    calls.length = 0;
    for (const key of ["known", "known", newKey]) assert.ok((await limiter.attempt({ key })).granted);
    assert.equal((await limiter.attempt({ key: "known", cost: 10 })).reason, "limited");
    const [waking, known, added, denied] = calls.map(({ read, written }) => ({ read, written }));
    return { waking, known, added, denied };
  }
  await limiter.attempt({ key: "known" });
  await limiter.attempt({ key: "~ last in order" });
  const few = await measure("new");
  await multiply(object, 100_000);
  assert.deepEqual(await measure("newer"), few);
  assert.deepEqual([few.known.written, few.added.written, few.denied.written], [1, 2, 0]);
  assert.equal((await limiter.attempt({ key: `digest:${"54321".padStart(32, "0")}` })).remaining, 8);
  t.diagnostic(`rows for a chain of two limits: ${JSON.stringify(few)}`);
});

test("fresh keys are swept, and then the object's storage is deleted", async () => {
  const { clock, share, object } = objects.named("swept");
  const limiter = share(tokenBucket({ limit: 10, per: "10m", by: "user", clock }));
  await Promise.all([limiter.peek({ key: "a" }), limiter.statistics(), limiter.resume({ key: "a" })]);
  assert.deepEqual(await tablesOf(object), []);
  await limiter.attempt({ key: "heavy", cost: 9 });
  assert.equal(await objects.alarmOf(object), START + 9 * MINUTE);
  for (const key of ["light", "busy", "busy", "busy"]) await limiter.attempt({ key });
  assert.equal(await objects.alarmOf(object), START + MINUTE);
  await multiply(object, 1500);
  assert.equal(await objects.sweep(object, START + MINUTE), START + MINUTE, "it goes on at once");
  assert.equal(await objects.sweep(object, START + MINUTE), START + 3 * MINUTE);
  assert.equal((await sql(object, `SELECT id FROM states WHERE ${KEY_ROWS}`)).length, 2);
  assert.equal(await objects.sweep(object, START + 9 * MINUTE), START + 69 * MINUTE, "the definition is left");
  assert.equal(await objects.sweep(object, START + 69 * MINUTE), null);
  assert.deepEqual(await tablesOf(object), []);
  clock.advance(69 * MINUTE);
  assert.equal((await limiter.attempt({ key: "heavy" })).remaining, 9);
  assert.equal(await objects.alarmOf(object), START + 70 * MINUTE);
});

test("a key that is seen once costs this many rows, its sweep included", async (t) => {
  const { clock, share, calls, object } = objects.named("once");
  const limiter = share(tokenBucket({ limit: 10, per: "1m", by: "user", clock }));
  await limiter.attempt({ key: "first" });
  await objects.sweep(object, START + MINUTE);
  clock.advance(MINUTE);
  calls.length = 0;
  for (let key = 0; key < 100; key++) await limiter.attempt({ key: `user ${key}` });
  const swept = await objects.post("/alarm", object, START + 2 * MINUTE);
  const each = (figure, header) =>
    calls.reduce((sum, call) => sum + call[figure], Number(swept.headers.get(header))) / 100;
  assert.equal(each("written", "rowsWritten"), 3);
  t.diagnostic(`rows for each key: ${each("read", "rowsRead")} read, ${each("written", "rowsWritten")} written`);
});

test("the runtime's own alarm sweeps", { timeout: 60_000 }, async () => {
  const { clock, share, object } = objects.named("rung", { start: 1e12 });
  await objects.post("/let-alarms-ring", object, 1e12 + 120 * MINUTE);
  assert.ok((await share(fixedWindow({ limit: 1, per: "1s", clock })).attempt()).granted);
  while ((await tablesOf(object)).length > 0) await sleep(20);
});

test("a sweep keeps pauses, and a bucket that started low", async () => {
  const { clock, share, object } = objects.named("kept");
  const low = tokenBucket({ limit: 5, per: "1s", initial: 0, clock });
  const limiter = share(chain([low, fixedWindow({ limit: 5, per: "1s", by: "user", clock })]));
  assert.equal((await limiter.attempt({ key: "a" })).reason, "limited");
  await limiter.pause("1h", { key: "b" });
  await limiter.pause("30m");
  clock.advance(10 * MINUTE);
  await objects.sweep(object, clock.now());
  assert.equal((await limiter.attempt({ key: "a" })).retryAfterMs, 20 * MINUTE);
  clock.advance(20 * MINUTE);
  await objects.sweep(object, clock.now());
  assert.equal((await limiter.attempt({ key: "b" })).retryAfterMs, 30 * MINUTE);
  assert.ok((await limiter.attempt({ key: "a", cost: 5 })).granted);
});

test("a changed definition keeps the usage that still means the same", async () => {
  const { clock, share } = objects.named("changed");
  const bucket = (limit, per, by = "user") => tokenBucket({ limit, per, by, clock });
  const left = async (limiter) => (await share(limiter).attempt({ key: "a" })).limits.map(({ remaining }) => remaining);
  await share(bucket(10, "1m")).attempt({ key: "a", cost: 6 });
  await objects.worker.restart();
  assert.deepEqual(await left(bucket(20, "1h")), [13]);
  assert.deepEqual(await left(chain([fixedWindow({ limit: 9, per: "1m", clock }), bucket(10, "1h")])), [8, 2]);
  assert.deepEqual(await left(slidingLog({ limit: 10, per: "1m", by: "user", clock })), [9]);
  assert.deepEqual(await left(bucket(10, "1m", "route")), [9]);
  // Five of the eight must go, at the rate that ran them up.
  assert.equal((await share(bucket(4, "4h")).attempt({ key: "a" })).retryAfterMs, 30 * MINUTE);
});

test("state that is damaged or newer is a store error that names the cause, until a reset", async () => {
  const set = (state) => `UPDATE states SET state = ${state} WHERE ${KEY_ROWS}`;
  const faults = [
    [set("substr(state, 1, 30)"), "store-damaged", /row is damaged or cut short/],
    [set("'text'"), "store-damaged", /row is damaged/],
    [set("x''"), "store-damaged", /row is damaged/],
    [set("x'5003aa'"), "store-newer", /row has format version 3, newer than the version 2/],
    ["UPDATE format SET version = 3", "store-newer", /Object has format version 3, newer than the version 2/],
    ["DELETE FROM format", "store-damaged", /a table/],
    ["DROP TABLE states", "store-damaged", /a table/],
  ];
  const limiters = [];
  for (const [at, [fault]] of faults.entries()) {
    const { clock, share, object } = objects.named(`fault ${at}`);
    limiters.push(share(tokenBucket({ limit: 5, per: "1h", by: "user", clock })));
    await limiters[at].attempt({ key: "secret" });
    await sql(object, fault);
  }
  await objects.worker.restart();
  for (const [at, [fault, code, message]] of faults.entries()) {
    const { reason, degraded, error } = await limiters[at].attempt({ key: "secret" });
    assert.deepEqual([reason, degraded, error.code], ["store-error", true, code], fault);
    assert.match(error.message, message);
    assert.doesNotMatch(error.message, /secret/);
    const isOneRow = fault.startsWith("UPDATE states");
    assert.equal((await limiters[at].attempt({ key: "other" })).granted, isOneRow);
    assert.ok(await limiters[at].reset(isOneRow ? { key: "secret" } : undefined));
    assert.equal((await limiters[at].attempt({ key: "secret" })).remaining, 4);
  }
});

test("a damaged count is a store error, until it is cleared", async () => {
  const { clock, store } = objects.named("bad");
  const hits = counter({ store, name: "bad", clock, timeout: "1d" });
  hits.on("store-error", () => {});
  await hits.hit("a");
  await sql("counter/0/bad", "UPDATE states SET state = 'many' WHERE id LIKE '/count/%'");
  await assert.rejects(hits.attempts("a"), { code: "store-damaged", message: /a stored row/ });
  await hits.clear("a");
  assert.equal(await hits.hit("a"), 1);
});
