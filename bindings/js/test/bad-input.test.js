// What only JavaScript can get wrong. The scenarios cover the errors that every host shares.

import assert from "node:assert/strict";
import { test } from "node:test";
import { chain, concurrency, ManualClock, pacer, partitioned, refused, tokenBucket } from "paceline";

const bucket = (options) => tokenBucket({ limit: 3, per: "1h", clock: new ManualClock(), ...options });

test("a bad request is named by every call, and charges nothing", async () => {
  const limiter = bucket();
  limiter.attempt();
  const requests = [
    ...[Number.NaN, -1, 1.5, Infinity, 2 ** 53, 2 ** 64].flatMap((cost) => [
      [cost, /cost/],
      [{ cost }, /cost/],
    ]),
    [{ cost: "two" }, /cost.*"two"/],
    [{ cost: null }, /cost.*null/],
    [{ cost: 2n }, /cost.*bigint/],
    [{ cost: { tokens: -1 } }, /"tokens"/],
    [{ cost: Promise.resolve(2) }, /cost.*await/],
    [{ cost: new Map([["tokens", 2]]) }, /cost.*Map/],
    [Promise.resolve(2), /request.*await/],
    [[], /request.*array/],
    [null, /request.*null/],
    ["u1", /request.*got text$/],
    [[2], /request/],
    [{ kye: "u1" }, /"kye"/],
    [{ key: "u1" }, /key/],
    [{ priority: 0.5 }, /priority/],
    [{ timeout: -1 }, /timeout/],
    [{ timeout: "soon" }, /timeout.*"soon"/],
    [{ signal: {} }, /signal/],
  ];
  for (const [request, message] of requests) {
    const error = { name: "TypeError", code: "invalid-request", message };
    assert.throws(() => limiter.attempt(request), error);
    assert.throws(() => limiter.peek(request), error);
    await assert.rejects(limiter.acquire(request), error);
    await assert.rejects(limiter.wait(request), error);
    await assert.rejects(limiter.run(assert.fail, request), error);
  }
  assert.partialDeepStrictEqual(limiter.statistics(), { available: 2, succeeded: 1, failed: 0 });
});

test("a bad option is named", () => {
  for (const [build, message] of [
    [() => tokenBucket(), /options/],
    [() => tokenBucket(10), /options.*10/],
    [() => bucket({ limit: Number.NaN }), /"limit"/],
    [() => bucket({ limit: 2 ** 64 }), /"limit"/],
    [() => bucket({ limit: null }), /"limit"/],
    [() => bucket({ per: 0 }), /"per"/],
    [() => bucket({ per: new Date() }), /"per"/],
    [() => bucket({ by: () => "u1" }), /"by".*name of a key/],
    [() => bucket({ queue: 5 }), /"queue".*object/],
    [() => bucket({ queue: { limt: 1 } }), /"queue.limt"/],
    [() => bucket({ clock: Date }), /"clock"/],
    [() => chain([]), /member/],
    [() => chain([bucket(), bucket()]), /clock/],
    [() => chain([{ attempt() {} }]), /"acquire"/],
    [() => pacer(), /spec/],
    [() => partitioned({}), /"create"/],
    [() => refused({ retryAfterMs: -1 }), /"retryAfterMs"/],
  ]) {
    assert.throws(build, { name: "TypeError", code: "invalid-option", message });
  }
});

test("a key that came out undefined does not reset or pause every key", () => {
  const limiter = bucket({ limit: 1, by: "user" });
  limiter.attempt({ key: "spent" });
  assert.throws(() => limiter.reset({ key: undefined }), /key is missing/);
  assert.throws(() => limiter.pause("1s", { key: undefined }), /key is missing/);
  assert.deepEqual([limiter.peek({ key: "spent" }).granted, limiter.peek({ key: "new" }).granted], [false, true]);
});

test("keys of every short length stay apart, whichever character differs", () => {
  const limiter = bucket({ limit: 1, by: "user" });
  const keys = [];
  for (let length = 1; length <= 70; length++) {
    for (let at = 0; at < length; at++)
      for (const odd of "bšɡ") keys.push(`${"a".repeat(at)}${odd}`.padEnd(length, "a"));
  }
  assert.ok(keys.every((key) => limiter.attempt({ key }).granted));
  assert.deepEqual(limiter.keys().sort(), keys.sort());
});

test("a key is text of up to 64 KiB, or a number that stands for its text", () => {
  const limiter = bucket({ limit: 1, by: "user" });
  const granted = (key) => limiter.attempt({ key }).granted;
  const keys = ["", "7", "é", "e\u0301", "😀", "__proto__", "x".repeat(65_536)];
  assert.deepEqual(keys.map(granted), Array(keys.length).fill(true));
  assert.deepEqual([...keys, 7].map(granted), Array(keys.length + 1).fill(false));
  for (const key of [undefined, null, Number.NaN, true, ["u1"], "x".repeat(65_537), "é".repeat(40_000)]) {
    assert.throws(() => granted(key), { code: "invalid-request", message: /key/ });
  }
});

test("a closed limiter says so, whatever is asked of it", async () => {
  const limiter = bucket();
  limiter.attempt();
  limiter.close();
  limiter.close();
  // This one takes the closed one's place in the core.
  const successor = tokenBucket({ limit: 1, per: "1h", clock: limiter.clock });
  for (const call of ["attempt", "peek", "statistics", "replenish", "resume", "reset", "keys", "snapshot"]) {
    assert.throws(() => limiter[call](), { code: "closed" }, call);
  }
  for (const call of ["acquire", "wait", "idle"]) await assert.rejects(limiter[call](), { code: "closed" }, call);
  assert.throws(() => chain([limiter]), { code: "closed" });
  assert.equal(successor.statistics().available, 1);
});

test("a clock that gives no time is named, and the limiter is unharmed", () => {
  let now = 0;
  const limiter = bucket({ clock: { now: () => now, setTimer: () => () => {} } });
  limiter.attempt();
  for (now of [Number.NaN, Infinity, undefined, 1e18]) {
    assert.throws(() => limiter.attempt(), { message: /clock/ }, String(now));
  }
  now = 0;
  assert.equal(limiter.attempt().remaining, 1);
});

test("a bad real cost leaves the lease free to settle", () => {
  const limiter = chain([bucket({ unit: "tokens" })]);
  const lease = limiter.attempt({ cost: { tokens: 3 } });
  assert.throws(() => lease.settle({ tokens: Number.NaN }), /"tokens"/);
  assert.throws(() => lease.settle({ tokns: 1 }), /"tokns"/);
  lease.settle({ tokens: 1 });
  assert.equal(limiter.statistics().available, 2);
});

test("a request's getter may use another limiter", () => {
  const [outer, inner] = [concurrency({ limit: 1, by: "user" }), concurrency({ limit: 1, by: "user" })];
  outer.attempt({
    key: "ann",
    get cost() {
      inner.attempt({ key: "bob" });
      return 1;
    },
  });
  assert.deepEqual([outer.keys(), inner.keys().slice(0, 1)], [["ann"], ["bob"]]);
});
