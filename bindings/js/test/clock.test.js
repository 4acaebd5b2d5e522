import assert from "node:assert/strict";
import { test } from "node:test";
import { fixedWindow, ManualClock, slidingLog, tokenBucket } from "paceline";

test("the default clock counts from the Unix epoch", () => {
  const before = Date.now();
  const now = fixedWindow({ limit: 1, per: "1s" }).clock.now();
  assert.ok(before - 1_000 < now && now < Date.now() + 1_000);
});

for (const round of ["", ", which restart in each test"])
  test(`the default clock follows node:test's fake timers${round}`, async (t) => {
    t.mock.timers.enable({ apis: ["setTimeout", "Date"], now: 5_000 });
    const limiter = slidingLog({ limit: 1, per: "1m" });
    limiter.attempt();
    const waiting = limiter.wait();
    t.mock.timers.tick(60_000);
    assert.equal(limiter.statistics().waiting, 0);
    assert.equal((await waiting).waitedMs, 60_000);
  });

test("a hint is exact to the millisecond at today's date, from any fraction of one", () => {
  for (const fraction of [0, 0.000244140625, 0.5, 0.999755859375]) {
    const clock = new ManualClock(1.8e12 + fraction);
    const limiter = tokenBucket({ limit: 3, per: "1s", clock });
    limiter.attempt(3);
    assert.equal(limiter.attempt().retryAfterMs, 334);
    clock.advance(333);
    assert.equal(limiter.attempt().retryAfterMs, 1);
    clock.advance(1);
    assert.ok(limiter.attempt().granted);
  }
});

test("a manual clock fires each timer at its own time, in order", () => {
  const clock = new ManualClock(100);
  const fired = [];
  for (const ms of [30, 10, 2_000]) clock.setTimer(ms, () => fired.push(clock.now()));
  clock.setTimer(20, assert.fail)();
  clock.advance("1s");
  assert.deepEqual([fired, clock.now()], [[110, 130], 1_100]);
  assert.throws(() => clock.advance(-1), /time to advance by/);
});

test("a clock that uses another limiter does not change a request's key", () => {
  const other = tokenBucket({ limit: 100, per: "1s", by: "user" });
  const clock = { now: () => Number(other.attempt({ key: "eve" }).granted), setTimer: () => () => {} };
  const limiter = tokenBucket({ limit: 2, per: "1d", by: "user", clock });
  const granted = ["ann", "ann", "ann", "bob"].map((key) => limiter.attempt({ key }).granted);
  assert.deepEqual(granted, [true, true, false, true]);
  assert.deepEqual(limiter.keys().toSorted(), ["ann", "bob"]);
});
