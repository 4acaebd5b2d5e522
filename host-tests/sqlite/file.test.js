// What the file holds, for how long and in which format, and files that are no store.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { fixedWindow, tokenBucket } from "paceline";
import { assertFilled, fill } from "../cloudflare/support/fixture-limits.js";
import { assertPlansFilled, fillPlans } from "../cloudflare/support/fixture-plans.js";
import { hit, newFile, open, read, START, sql } from "./support/files.js";

const fixture = (path) => readFileSync(new URL(path, import.meta.url));
const keyRows = (file) => sql(file, "SELECT count(*) FROM states WHERE id LIKE '%/key/%'")[0][0];

test("the fixture of format 1 is read, and is what this release writes", async () => {
  const written = open();
  await fill(written);
  await written.store.close();
  const file = newFile();
  writeFileSync(file, fixture("fixtures/store-v1.db"));
  // The name's row has the definition as JSON, which can gain fields.
  const states = "SELECT * FROM states WHERE id LIKE 'api/key/%'";
  const queries = ["PRAGMA application_id", "PRAGMA user_version", "SELECT sql FROM sqlite_master", states];
  for (const query of queries) assert.deepEqual(sql(written.file, query), sql(file, query));
  await assertFilled(open(file), "api", JSON.parse(fixture("../cloudflare/fixtures/object-v1.json")));
});

test("the fixture with plans is read, and is what this release writes", async () => {
  const written = open();
  await fillPlans(written, "api");
  await written.store.close();
  const file = newFile();
  writeFileSync(file, fixture("fixtures/store-v1-plans.db"));
  const states = "SELECT * FROM states WHERE id LIKE '%/digest:%'";
  assert.deepEqual(sql(written.file, states), sql(file, states));
  await assertPlansFilled(open(file), "api");
});

test("the row of an override outlasts sweeps, and goes once that is cleared", async () => {
  const { file, clock, share, store } = open();
  const limiter = share(tokenBucket({ limit: 10, per: "10m", by: "user", clock }));
  await limiter.override({ limit: 20 }, { key: "a" });
  const rowsLater = async () => {
    clock.advance("400d");
    await read(store);
    return keyRows(file);
  };
  assert.equal(await rowsLater(), 1);
  await limiter.clearOverride({ key: "a" });
  assert.equal(await rowsLater(), 0);
});

test("the file holds a key's text only with readableKeys", async () => {
  for (const readableKeys of [false, true]) {
    const { file, clock, share, store } = open();
    const limiter = share(tokenBucket({ limit: 1, per: "1h", by: "user", clock }), { readableKeys });
    const keys = ["secret", "a\0b", "a\0c", "' OR 1 --", "🙂"];
    for (const granted of [true, false]) {
      for (const key of keys) assert.equal((await limiter.attempt({ key })).granted, granted);
    }
    const listed = await limiter.keys();
    assert.deepEqual([listed.length, keys.every((key) => listed.includes(key))], [5, readableKeys]);
    await store.close();
    assert.equal(readFileSync(file).includes("secret"), readableKeys);
  }
});

test("names that start alike stay apart, over many pages", async () => {
  const { clock, share } = open();
  const limiters = ["a", "a/key", "a.", "a0"].map((name) =>
    share(tokenBucket({ limit: 1, per: "1h", by: "user", clock }), { name }),
  );
  const keys = Array.from({ length: 1100 }, (_, at) => `user ${at}`);
  await Promise.all(limiters.flatMap((limiter) => keys.map((key) => limiter.attempt({ key }))));
  await limiters[0].reset();
  const listed = await Promise.all(limiters.map((limiter) => limiter.keys()));
  assert.deepEqual(
    listed.map(({ length }) => length),
    [0, 1100, 1100, 1100],
  );
});

test("expired rows are removed by later calls, a few at a time", async () => {
  const { file, clock, share, store } = open();
  const limiter = share(tokenBucket({ limit: 10, per: "10m", by: "user", clock }));
  await Promise.all(Array.from({ length: 1000 }, (_, at) => limiter.attempt({ key: `user ${at}` })));
  await limiter.attempt({ key: "user 0", cost: 8 });
  clock.advance("2m");
  const anyCall = () => read(store);
  await anyCall();
  assert.ok(keyRows(file) >= 900 && keyRows(file) < 1000);
  for (let call = 0; call < 9; call++) await anyCall();
  assert.equal(keyRows(file), 1);
  assert.equal((await limiter.peek({ key: "user 0", cost: 0 })).remaining, 3);
  clock.advance("2h");
  await anyCall();
  assert.deepEqual(sql(file, "SELECT id FROM states"), []);
});

test("a clock that steps back opens no window again, even one that was swept", async () => {
  let now = START;
  const { file, share } = open(newFile(), { now: () => now, setTimer: () => () => {} });
  const limiter = share(fixedWindow({ limit: 1, per: "1m", by: "user" }), { rememberDenials: false });
  const grantedAt = async (time, key) => {
    now = START + time;
    return (await limiter.attempt({ key })).granted;
  };
  assert.deepEqual([await grantedAt(0, "a"), await grantedAt(-60_000, "a")], [true, false]);
  assert.equal(await grantedAt(65_000, "b"), true);
  assert.equal(keyRows(file), 1);
  // The first counts in the second minute, since the store's time stands still.
  assert.deepEqual([await grantedAt(59_000, "a"), await grantedAt(61_000, "a")], [true, false]);
  await grantedAt(1e12, "b");
  now = START;
  await limiter.reset();
  assert.deepEqual([await grantedAt(0, "b"), await grantedAt(60_000, "b")], [true, true]);
});

test("a file that is no store of this release is refused by name, and left as it is", async () => {
  const ours = (change) => (file) => {
    writeFileSync(file, fixture("fixtures/store-v1.db"));
    change(file);
  };
  const overwrite = (file) => writeFileSync(file, readFileSync(file).fill(0x55, 4096));
  for (const [make, code, message] of [
    [(file) => sql(file, "CREATE TABLE orders (id)"), "store-unusable", /another program's database/],
    [(file) => sql(file, "PRAGMA application_id = 7"), "store-unusable", /another program's database/],
    [(file) => writeFileSync(file, "some notes\n".repeat(99)), "store-damaged", /is not a database/],
    [ours(overwrite), "store-damaged", /is damaged/],
    [ours((file) => sql(file, "DROP TABLE states")), "store-damaged", /no such table/],
    [ours((file) => sql(file, "DELETE FROM sweep")), "store-damaged", /last sweep/],
    [ours((file) => sql(file, "UPDATE states SET state = 7")), "store-damaged", /a stored row is damaged/],
    [ours((file) => sql(file, "PRAGMA user_version = 2")), "store-newer", /format version 2, newer than/],
  ]) {
    const { file, clock, share, store } = open();
    make(file);
    const before = readFileSync(file);
    const { error } = await share(tokenBucket({ limit: 1, per: "1h", clock })).attempt();
    assert.equal(error.code, code);
    assert.match(error.message, message);
    await store.close();
    assert.deepEqual(readFileSync(file), before);
  }
});

test("a file that a later release takes over is refused from then on", async () => {
  const { file, store } = open();
  await hit(store);
  sql(file, "PRAGMA user_version = 2");
  await assert.rejects(hit(store), { code: "store-newer" });
  sql(file, "PRAGMA user_version = 1");
  assert.equal(await hit(store), 2);
});
