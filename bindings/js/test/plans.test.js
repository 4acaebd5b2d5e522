// What only JavaScript can get wrong about plans. The scenario files cover what plans mean.

import assert from "node:assert/strict";
import { test } from "node:test";
import { chain, fixedWindow, granted, ManualClock, partitioned, tokenBucket } from "paceline";
import { throttledFetch } from "paceline/http";

const quota = (clock = new ManualClock(), options = {}) =>
  fixedWindow({ name: "quota", limit: 1, per: "1h", by: "user", clock, ...options });

test("a plan that has been changed is read anew", () => {
  const limiter = quota();
  const plan = { quota: { limit: 5 } };
  const limit = () => limiter.attempt({ key: "a", plan }).limit;
  assert.deepEqual([limit(), limit()], [5, 5]);
  plan.quota.limit = 7;
  assert.equal(limit(), 7);
  plan.quota = 9;
  assert.equal(limit(), 9);
  plan.qouta = 1;
  assert.throws(limit, { code: "invalid-request", message: /qouta/ });
  delete plan.qouta;
  plan.quota = undefined;
  assert.equal(limit(), 1);
});

test("plans that have the same values under other names are told apart", () => {
  const clock = new ManualClock();
  const both = chain(["a", "b"].map((name) => tokenBucket({ name, limit: 1, per: "1s", clock })));
  const left = (plan) => both.peek({ plan, cost: 0 }).limits.map(({ limit, remaining }) => [limit, remaining]);
  for (let round = 0; round < 2; round++) {
    for (let n = 2; n < 20; n++) {
      assert.deepEqual(left({ a: n }).flat(), [n, n, 1, 1]);
      assert.deepEqual(left({ b: n }).flat(), [1, 1, n, n]);
      assert.deepEqual(left({ b: `${n}` }).flat(), [1, 1, n, n]);
      assert.deepEqual(left({ a: { burst: n } }).flat(), [1, n, 1, 1]);
      assert.deepEqual(left({ a: n, b: n }).flat(), [n, n, n, n]);
    }
  }
});

test("every customer can have numbers of their own, in bounded memory", () => {
  const limiter = quota();
  const ask = (from, to) => {
    for (let limit = from; limit < to; limit++) {
      assert.equal(limiter.attempt({ key: "a", plan: { quota: { limit, per: "1h" } }, cost: 0 }).limit, limit);
      assert.equal(limiter.attempt({ key: "b", plan: { quota: 3 }, cost: 0 }).limit, 3);
    }
    globalThis.gc();
    const { heapUsed, external } = process.memoryUsage();
    return heapUsed + external;
  };
  const before = ask(1, 20_000);
  const grown = ask(20_000, 200_000) - before;
  assert.ok(grown < 5e6, `${grown} bytes`);
});

test("a waiter keeps its plan when the object changes, and when all plans are forgotten", async () => {
  const clock = new ManualClock();
  const [limiter, other] = [quota(clock), quota(clock)];
  const plan = { quota: 2 };
  limiter.attempt({ key: "a", cost: 2, plan });
  const waiting = limiter.wait({ key: "a", cost: 2, plan });
  plan.quota = 1;
  for (let limit = 1; limit < 10_000; limit++) other.peek({ key: "a", plan: { limit } });
  await clock.advanceAsync("1h");
  assert.equal((await waiting).limit, 2);
});

test("a plan outlasts a partition's factory that uses many others", () => {
  const clock = new ManualClock();
  const create = () => {
    const limiter = tokenBucket({ name: "rate", limit: 1, per: "1s", clock });
    for (let limit = 1; limit < 10_000; limit++) limiter.peek({ plan: { limit } });
    return limiter;
  };
  assert.equal(partitioned({ create, clock }).attempt({ key: "a", plan: { rate: 77 } }).limit, 77);
});

test("a plan of the wrong type is an error, and null or an empty one is none", () => {
  const limiter = quota();
  const wrong = ["paid", 5, true, () => {}, new Map([["quota", 5]]), Promise.resolve({}), [], [5]];
  const wrongValues = [null, Number.NaN, true, () => {}, new Map(), [], { limit: {} }, { limit: null }, { limt: 1 }];
  const twice = { quota: { limit: 1 }, "quota.limit": 2 };
  for (const plan of [...wrong, ...wrongValues.map((value) => ({ quota: value })), twice]) {
    assert.throws(() => limiter.attempt({ key: "a", plan }), { code: "invalid-request" });
    assert.throws(() => limiter.statistics({ key: "a", plan }), { code: "invalid-request" });
    assert.throws(() => limiter.override(plan, { key: "a" }), { code: "invalid-request" });
  }
  for (const plan of [null, undefined, {}]) {
    assert.equal(limiter.peek({ key: "a", plan }).limit, 1);
    assert.throws(() => limiter.override(plan, { key: "a" }), /clearOverride/);
  }
  assert.equal(limiter.peek({ key: "a", plan: Object.create({ quota: 4n }) }).limit, 4);
});

test("run, wrap and throttledFetch pass on the plan, with each retry too", async () => {
  const limiter = quota();
  const plan = { quota: 10 };
  assert.equal(await limiter.run(({ limit }) => limit, { key: "a", plan }), 10);
  const wrapped = limiter.wrap(
    (key) => key,
    (key) => ({ key, plan }),
  );
  assert.equal(await wrapped("a"), "a");
  const [statuses, seen] = [[503, 200], []];
  const fetch = throttledFetch(limiter, {
    request: () => ({ key: "a", plan }),
    fetch: async () => new Response(null, { status: statuses.shift() }),
    onResponse: (_, { limit, used }) => void seen.push([limit, used]),
    retry: { backoff: { base: 1, jitter: "none" } },
  });
  const response = fetch("https://example.com/");
  await limiter.clock.advanceAsync("1s");
  assert.equal((await response).status, 200);
  assert.deepEqual(seen.flat(), [10, 3, 10, 4]);
});

test("a limiter of one's own gets no plan, and hears of each unit's real cost once", () => {
  const [requests, settled] = [[], []];
  const answer = (request) => {
    requests.push(request);
    return { granted: true, release() {}, settle: (cost) => settled.push(cost) };
  };
  const own = { attempt: answer, acquire: answer, statistics: () => ({}), replenish: () => false };
  const units = ["input", "output"].map((unit) => tokenBucket({ unit, limit: 10, per: "1d" }));
  const lease = chain([...units, own]).attempt({ cost: { input: 1, output: 1 }, plan: { input: 50 } });
  assert.deepEqual(requests, [{ cost: { input: 1, output: 1 } }]);
  lease.settle({ input: 3 });
  lease.settle({ Input: 9, output: 4 });
  lease.settle({ output: 9 });
  assert.deepEqual(settled, [{ input: 3 }, { output: 4 }]);
  assert.deepEqual(
    units.map((unit) => unit.statistics().available),
    [47, 6],
  );
});

test("a call for one member leaves a limiter of one's own alone", () => {
  const synced = [];
  const own = {
    attempt: granted,
    acquire: granted,
    statistics: () => ({}),
    replenish() {},
    sync: () => synced.push(1),
  };
  const member = quota();
  chain([member, own]).sync({ "retry-after": "5" }, { member: "quota", key: "a" });
  assert.deepEqual([synced, member.peek({ key: "a" }).reason], [[], "paused"]);
});

test("an override of a partition's limiter outlasts the partition", () => {
  const clock = new ManualClock();
  let kept;
  const table = partitioned({ create: () => (kept ??= quota(clock)), clock });
  table.attempt({ key: "a" });
  kept.override({ quota: 8 }, { key: "\ud800" });
  table.delete("a");
  assert.deepEqual(kept.overrides(), [{ key: "\ud800", by: "user", plan: { quota: 8 }, expiresInMs: undefined }]);
});

test("days and months start where Intl says that the date changes", () => {
  const zones = ["America/Santiago", "Asia/Kathmandu", "Australia/Lord_Howe", "America/St_Johns", "Europe/London"];
  for (const timeZone of zones) {
    const dateAt = (ms) => new Date(ms).toLocaleDateString("sv", { timeZone });
    for (const [per, length] of Object.entries({ "1d": 10, "1mo": 7 })) {
      const clock = new ManualClock(Date.UTC(2023, 0, 1));
      const limiter = quota(clock, { per, timeZone: ` ${timeZone.toLowerCase()} ` });
      for (let window = 0; window < (per === "1d" ? 400 : 60); window++) {
        const start = dateAt(clock.now()).slice(0, length);
        clock.advance(limiter.attempt({ key: "a" }).resetMs);
        assert.equal(dateAt(clock.now() - 1).slice(0, length), start, timeZone);
        assert.notEqual(dateAt(clock.now()).slice(0, length), start, timeZone);
      }
    }
  }
});
