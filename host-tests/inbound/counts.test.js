// The counter and named limiters give the same answers in memory and on a store.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { ManualClock } from "paceline";
import { counter, fetchMiddleware, Limit } from "paceline/http";
import { sqliteFor } from "./stores.js";

const MOST = Number.MAX_SAFE_INTEGER;

/** Gives a function that sends a request with these limits, and gives its status. */
function named(options, name = "api") {
  const limiters = { [name]: (_request, _client, limits) => limits };
  const throttle = fetchMiddleware({ ...options, user: () => "ann", limiters });
  const serve = throttle(name, async (_request, _limits, work) => new Response(await work?.()));
  return async (limits, work) => (await serve(new Request("http://localhost/"), limits, work)).status;
}

function sharing(t, clock, options) {
  return { clock, store: sqliteFor(t, clock), name: "app", timeout: "1d", ...options };
}

for (const [place, optionsFor] of Object.entries({ memory: (_, clock) => ({ clock }), SQLite: sharing })) {
  describe(place, () => {
    test("an open window keeps its end and its count, whatever window later calls give", async (t) => {
      const clock = new ManualClock();
      const hits = counter(optionsFor(t, clock));
      const state = async () => [await hits.attempts("a"), await hits.availableIn("a")];
      assert.deepEqual([await hits.hit("a", "1h", 0), await state()], [0, [0, 0]]);
      await hits.hit("a", "1h");
      clock.advance("10m");
      assert.deepEqual([await hits.hit("a", "1s"), await hits.attempt("a", 3, () => {}, "1d")], [2, true]);
      assert.deepEqual([await hits.attempt("a", 3, assert.fail, "1s"), await state()], [false, [3, 3000]]);
      assert.deepEqual([await hits.attempt("a", 0, assert.fail), await hits.hit("a")], [false, 4]);
      clock.advance("50m");
      assert.deepEqual([await hits.hit("a", "2s"), await state()], [1, [1, 2]]);
      clock.advance("2s");
      assert.deepEqual([await hits.attempt("a", 1, () => {}, "1h"), await state()], [true, [1, 3600]]);
    });

    test("a count stops at the largest whole number", async (t) => {
      const hits = counter(optionsFor(t, new ManualClock()));
      const counts = [await hits.hit("a"), await hits.hit("a", "1m", MOST), await hits.hit("a")];
      assert.deepEqual(counts, [1, MOST, MOST]);
    });

    test("an unnamed limit keeps its count when one of the same window before it is null or has no key", async (t) => {
      const [email, team] = [Limit.perHour(9).by("e"), Limit.perHour(3).by("t")];
      for (const missing of [null, email.by(undefined)]) {
        const whole = [email, team];
        const shorter = [missing, team];
        const [send, statuses] = [named(optionsFor(t, new ManualClock())), []];
        for (const limits of [whole, shorter, shorter, shorter, whole]) statuses.push(await send(limits));
        assert.deepEqual(statuses, [200, 200, 200, 429, 429]);
      }
    });

    test("maxima that come and go share one count, whichever came first", async (t) => {
      const send = named(optionsFor(t, new ManualClock()));
      const statuses = [];
      for (const max of [0, 1, 1, 3, 2, 3, 3, 0]) statuses.push(await send(Limit.perHour(max)));
      assert.deepEqual(statuses, [429, 200, 429, 200, 429, 200, 429, 429]);
    });

    test("a limiter's name is never taken for one of its limits", async (t) => {
      for (const name of ["limit", "limit1", "ms3600000n1", "a.b", "é {x}"]) {
        const send = named(optionsFor(t, new ManualClock()), name);
        const statuses = [];
        for (const max of [1, 1, 3, 3, 3]) statuses.push(await send([Limit.perHour(9), Limit.perHour(max)]));
        assert.deepEqual(statuses, [200, 429, 200, 200, 429], name);
      }
    });

    test("thousands of different windows lose no count, and no refund that is due", async (t) => {
      const clock = new ManualClock();
      const send = named(optionsFor(t, clock));
      const kept = [Limit.perDay(1).refundWhen(() => true), Limit.perDay(2)];
      const flood = async () => {
        for (let n = 1; n <= 2100; n++) {
          assert.equal(await send(Limit.perSecond(1, n / 1000)), 200);
          clock.advance("1s");
        }
      };
      assert.deepEqual([await send(kept, flood), await send(kept), await send(kept)], [200, 200, 429]);
    });
  });
}

test("in memory, lists that have a window in common share its count", async () => {
  const send = named({ clock: new ManualClock() });
  const minute = Limit.perMinute(3);
  const lists = [minute, [Limit.perDay(9), minute], [minute.by(undefined), Limit.perHour(9)], minute];
  const statuses = [];
  for (const list of lists) statuses.push(await send(list));
  assert.deepEqual(statuses, [200, 200, 200, 429]);
});

test("while the store fails, the local copy goes on from its last answer, and clear follows onError", async (t) => {
  const clock = new ManualClock();
  const options = sharing(t, clock);
  const [local, allowing, denying] = ["local", " Allow", undefined].map((onError) => counter({ ...options, onError }));
  for (const hits of [local, allowing, denying]) hits.on("store-error", () => {});
  assert.deepEqual([await allowing.hit("a", "1h"), await local.hit("a", "1s")], [1, 2]);
  t.mock.method(options.store, "run", () => Promise.reject(new Error("gone")));
  clock.advance("10m");
  const attempts = [await local.attempt("a", 3, () => {}), await local.attempt("a", 3, assert.fail)];
  assert.deepEqual([attempts, await local.hit("a"), await local.availableIn("a")], [[true, false], 4, 3000]);
  await local.clear("a");
  assert.equal(await local.attempts("a"), 0);
  await allowing.clear("a");
  assert.deepEqual([await allowing.hit("a"), await allowing.attempt("a", 0, assert.fail)], [0, false]);
  for (const call of ["hit", "attempts", "clear"]) await assert.rejects(denying[call]("a"), { code: "store-failed" });
});

test("the local copy has the store's count, whichever maximum is the first to ask it", async (t) => {
  const clock = new ManualClock();
  const options = sharing(t, clock, { onError: "local" });
  const [hits, send] = [counter(options), named(options)];
  t.mock.method(console, "error", () => {});
  await hits.hit("a", "1h", 10);
  for (let n = 0; n < 3; n++) await send(Limit.perHour(100));
  t.mock.method(options.store, "run", () => Promise.reject(new Error("gone")));
  clock.advance("10m");
  assert.deepEqual([await hits.attempt("a", 3, assert.fail, "1d"), await hits.attempts("a")], [false, 10]);
  const statuses = [];
  for (const max of [100, 4, 5, 5]) statuses.push(await send(Limit.perHour(max)));
  assert.deepEqual(statuses, [200, 429, 200, 429]);
  clock.advance("50m");
  assert.deepEqual([await hits.attempts("a"), await send(Limit.perHour(1))], [0, 200]);
});

test("a store that knows nothing of plans is an error, and not a wrong count", async (t) => {
  const options = sharing(t, new ManualClock());
  const reading = { remaining: 1, resetMs: 0, waitMs: 0 };
  const store = { run: async ({ limits }) => ({ grant: "1", pausedMs: 0, readings: limits.map(() => reading) }) };
  t.mock.method(console, "error", () => {});
  const hits = counter({ ...options, store });
  for (const call of ["hit", "attempts"]) {
    await assert.rejects(hits[call]("a"), { code: "store-unusable", message: /plan/ });
  }
  const send = named({ ...options, store });
  assert.deepEqual([await send(Limit.perHour(5)), await send(Limit.perHour(50))], [503, 503]);
});
