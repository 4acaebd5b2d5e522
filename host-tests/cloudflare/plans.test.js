// Plans and overrides, where shards, the alarm or a restart have a part in them.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { chain, fixedWindow, tokenBucket } from "paceline";
import { START, startObjects } from "./support/objects.js";

const objects = await startObjects();
after(() => objects.worker.stop());

const DAY = 86_400_000;
const users = Array.from({ length: 12 }, (_, at) => `user ${at}`).sort();

function api(clock) {
  return chain([
    tokenBucket({ name: "rate", limit: 5, per: "1h", by: "user", clock }),
    fixedWindow({ name: "monthly", limit: 50, per: "1mo", timeZone: "Europe/Berlin", by: "user", clock }),
  ]);
}

test("overrides are listed, and one member is reset, over every shard", async () => {
  const { clock, share, calls } = objects.named("sharded", { shards: 4 });
  const [admin, worker] = [0, 1].map(() => share(api(clock), { readableKeys: true }));
  for (const key of users) await admin.override({ rate: 20 }, { key, expireAfter: "2d" });
  await objects.worker.restart();
  calls.length = 0;
  for (const key of users) assert.equal((await worker.attempt({ key, cost: 4 })).remaining, 16);
  assert.deepEqual([calls.length, new Set(calls.map(({ object }) => object)).size], [users.length, 4]);
  await admin.pause("1m");
  assert.equal(await admin.reset({ member: "monthly" }), true);
  for (const key of users) {
    const { reason, limits } = await worker.peek({ key });
    assert.deepEqual([reason, ...limits.map(({ used }) => used)], ["paused", 4, 0]);
  }
  await admin.reset();
  assert.deepEqual(
    await worker.overrides(),
    users.map((key) => ({ key, by: "user", plan: { rate: 20 }, expiresInMs: 2 * DAY })),
  );
});

test("a member's reset leaves the pause of a shard that knows only another definition", async () => {
  const { clock, share } = objects.named("mixed", { shards: 4 });
  const [other, limiter] = [share(fixedWindow({ limit: 5, per: "1d", by: "user", clock })), share(api(clock))];
  for (const key of users) await other.attempt({ key });
  await limiter.attempt({ key: users[0] });
  await other.pause("1m");
  assert.equal(await limiter.reset({ member: "rate" }), true);
  for (const key of users) assert.equal((await other.peek({ key })).reason, "paused");
});

test("no sweep takes an override, and its row goes once it is cleared", async () => {
  const { clock, share, object } = objects.named("swept");
  const limiter = share(api(clock));
  await limiter.override({ rate: 20 }, { key: "a" });
  clock.advance(400 * DAY);
  await objects.sweep(object, clock.now());
  assert.equal((await limiter.statistics({ key: "a" })).available, 20);
  await limiter.clearOverride({ key: "a" });
  assert.ok((await objects.alarmOf(object)) <= START + 401 * DAY);
  assert.equal(await objects.sweep(object, START + 401 * DAY), null);
  assert.deepEqual(await objects.dump(object), []);
});

test("a grant under a plan writes one row, and a denial none", async () => {
  const { clock, share, calls } = objects.named("cost");
  const limiter = share(api(clock), { rememberDenials: false });
  const request = { key: "a", plan: { rate: 2, monthly: { limit: 900, timeZone: "Asia/Tokyo", startDay: 31 } } };
  for (const granted of [true, true, false]) assert.equal((await limiter.attempt(request)).granted, granted);
  assert.deepEqual(
    calls.slice(1).map(({ written }) => written),
    [1, 0],
  );
});
