import assert from "node:assert/strict";
import { test } from "node:test";
import { chain, concurrency, granted, ManualClock, partitioned, tokenBucket } from "paceline";

function tiers(options) {
  const clock = new ManualClock();
  const create = (user) => tokenBucket({ limit: user.startsWith("paid") ? 10 : 2, per: "1s", clock });
  return { clock, limiter: partitioned({ create, ...options }) };
}

test("each partition has the limiter that the factory built for it", () => {
  const { limiter } = tiers();
  assert.deepEqual(
    ["paid", "free"].map((key) => limiter.attempt({ key }).remaining),
    [9, 1],
  );
  assert.deepEqual(limiter.keys(), ["paid", "free"]);
  assert.partialDeepStrictEqual(limiter.statistics({ key: "free" }), { available: 1, succeeded: 1 });
  assert.partialDeepStrictEqual(limiter.statistics(), { succeeded: 2, keys: 2 });
  assert.equal(limiter.get("paid").statistics().available, 9);
  assert.throws(() => limiter.attempt(), /key is missing/);
});

test("the partition can come from a named key or a function", () => {
  const named = tiers({ by: "tier" }).limiter;
  named.attempt({ key: { tier: "paid", user: "ann" } });
  const derived = tiers({ by: ({ key }) => new URL(key).host }).limiter;
  derived.attempt({ key: "https://a.example/page" });
  assert.deepEqual([named.keys(), derived.keys()], [["paid"], ["a.example"]]);
});

test("reading creates no partition", () => {
  const { limiter } = tiers();
  assert.ok(limiter.peek({ key: "paid", cost: 10 }).granted);
  assert.equal(limiter.statistics({ key: "free" }).available, 2);
  assert.deepEqual([limiter.keys(), limiter.get("free")], [[], undefined]);
});

test("deleting a partition abandons its waiters and forgets its usage", async () => {
  const { limiter } = tiers();
  limiter.attempt({ key: "free", cost: 2 });
  const waiting = limiter.acquire({ key: "free" });
  assert.deepEqual([limiter.delete("free"), limiter.delete("free")], [true, false]);
  assert.equal((await waiting).reason, "closed");
  assert.ok(limiter.attempt({ key: "free", cost: 2 }).granted);
});

test("fresh partitions are dropped with no timer, and their counts kept", () => {
  const { clock, limiter } = tiers();
  for (let user = 0; user < 100; user++) {
    limiter.attempt({ key: user });
    clock.advance("1s");
  }
  assert.partialDeepStrictEqual(limiter.statistics(), { keys: 1, succeeded: 100, evicted: 0 });
});

test("a flood stays within the cap, and frees neither a spent nor a paused partition", () => {
  const { limiter } = tiers({ keys: { max: 50 } });
  limiter.attempt({ key: "heavy", cost: 2 });
  limiter.pause("1m", { key: "paused" });
  for (let user = 0; user < 1000; user++) assert.ok(limiter.attempt({ key: user }).granted);
  assert.equal(limiter.keys().length, 50);
  assert.deepEqual(
    ["heavy", "paused"].map((key) => limiter.attempt({ key }).reason),
    ["limited", "paused"],
  );
});

test("a newcomer is denied if the cap says so, or if every partition is busy", () => {
  const denying = tiers({ keys: { max: 1, whenFull: "deny" } }).limiter;
  const busy = partitioned({ create: () => concurrency({ limit: 5 }), keys: { max: 1 } });
  for (const limiter of [denying, busy]) {
    limiter.attempt({ key: "a" });
    assert.equal(limiter.attempt({ key: "b" }).reason, "keys-full");
  }
});

test("a partition stays while its run lasts, however full the table", async () => {
  const { clock, limiter } = tiers({ keys: { max: 1 } });
  const work = () => {
    clock.advance("1m");
    return limiter.attempt({ key: "other" }).reason;
  };
  assert.equal(await limiter.run(work, { key: "free" }), "keys-full");
  assert.ok(limiter.attempt({ key: "other" }).granted);
});

test("a partition of one's own stays until its lease is released", () => {
  const attempt = () => granted(() => {});
  const create = () => ({ attempt, acquire: attempt, statistics: () => ({}), replenish: () => false });
  const limiter = partitioned({ create, keys: { max: "1" } });
  const lease = limiter.attempt({ key: "a" });
  assert.equal(limiter.attempt({ key: "b" }).reason, "keys-full");
  lease.release();
  assert.ok(limiter.attempt({ key: "b" }).granted);
});

test("a limiter that the factory keeps goes on working after its partition is dropped", () => {
  const clock = new ManualClock();
  const [kept, heard] = [new Map(), []];
  const build = () => {
    const limiter = tokenBucket({ limit: 1, per: "1s", clock });
    limiter.reconfigure({ limit: 2 });
    limiter.on("denial", () => heard.push("denial"));
    return limiter;
  };
  const limiter = partitioned({ create: (key) => kept.get(key) ?? kept.set(key, build()).get(key) });
  limiter.attempt({ key: "a" });
  clock.advance("1m");
  limiter.attempt({ key: "b" });
  assert.deepEqual(limiter.keys(), ["b"]);
  const answers = [limiter.attempt({ key: "a" }), kept.get("a").attempt(), limiter.attempt({ key: "a" })];
  assert.deepEqual([answers.map((lease) => lease.granted), heard], [[true, true, false], ["denial"]]);
});

test("a member that the first partition built and others share stays one limit", () => {
  const clock = new ManualClock();
  let all;
  const create = () => {
    all ??= tokenBucket({ limit: 3, per: "1h", clock });
    return chain([tokenBucket({ limit: 9, per: "1s", clock }), all]);
  };
  const limiter = partitioned({ create });
  for (const key of "ab") limiter.attempt({ key });
  limiter.delete("a");
  assert.deepEqual(
    ["c", "d"].map((key) => limiter.attempt({ key }).granted),
    [true, false],
  );
});

test("a dropped partition's wasm memory and listeners go at once", async () => {
  const references = [];
  const create = () => {
    const limiter = tokenBucket({ limit: 1, per: "1h" });
    limiter.on("denial", () => limiter.statistics());
    references.push(new WeakRef(limiter));
    return limiter;
  };
  const limiter = partitioned({ create, keys: { max: 10 } });
  for (let key = 0; key < 1000; key++) limiter.attempt({ key });
  await new Promise(setImmediate);
  gc();
  assert.equal(references.filter((reference) => reference.deref()).length, limiter.keys().length);
});

test("closing closes every partition of one's own, and reports every error", () => {
  const closed = [];
  const create = (key) => ({
    attempt: () => granted(),
    acquire: () => granted(),
    statistics: () => ({}),
    replenish: () => false,
    close: () => assert.equal(closed[closed.push(key) - 1], "b", key),
  });
  const limiter = partitioned({ create });
  for (const key of "abc") limiter.attempt({ key });
  assert.throws(
    () => limiter.close(),
    (error) => error.errors.length === 2,
  );
  assert.deepEqual(closed, ["a", "b", "c"]);
});

test("the factory gets a key as it was given", () => {
  const seen = [];
  const limiter = partitioned({ create: (key) => tokenBucket({ limit: seen.push(key), per: "1h" }) });
  const keys = ["a\ud800", "a\ud801", "x".repeat(500)];
  for (const key of [...keys, ...keys]) limiter.attempt({ key });
  assert.deepEqual(seen, keys);
});

test("a chain of only partitioned members takes the clock of its partitions", async () => {
  const { clock, limiter: plans } = tiers();
  const limiter = chain([plans], { queue: { limit: 1 } });
  let grants = 0;
  limiter.on("grant", () => grants++);
  plans.attempt({ key: "free", cost: 2 });
  const leases = [limiter.acquire({ key: "free" }), limiter.acquire({ key: "free" })];
  await clock.advanceAsync("1s");
  assert.deepEqual(
    (await Promise.all(leases)).map((lease) => lease.reason ?? lease.waitedMs),
    [500, "queue-full"],
  );
  assert.equal(grants, 1);
});

test("a limiter that the factory keeps loses no usage when its partition is only read, or evicted", () => {
  const [clock, kept] = [new ManualClock(), new Map()];
  const build = () => {
    const limiter = tokenBucket({ limit: 2, per: "1h", clock });
    limiter.adjust(-1);
    return limiter;
  };
  const limiter = partitioned({ create: (key) => kept.get(key) ?? kept.set(key, build()).get(key), keys: { max: 1 } });
  limiter.peek({ key: "a" });
  assert.deepEqual(
    [..."abab"].map((key) => limiter.attempt({ key }).granted),
    [true, true, false, false],
  );
});

test("statistics count a key's own runs", async () => {
  const { limiter } = tiers();
  const outer = chain([limiter]);
  const counts = () => [{ key: "a" }, { key: "idle" }, {}].map((request) => outer.statistics(request).running);
  assert.deepEqual(await limiter.run(() => outer.run(counts, { key: "b" }), { key: "a" }), [1, 0, 2]);
});

test("a table of tables takes the clock of the limiters at the bottom", () => {
  const { clock, limiter: inner } = tiers({ by: "user" });
  const limiter = partitioned({ by: "tenant", create: () => inner });
  const outer = chain([limiter]);
  assert.equal(limiter.attempt({ key: { tenant: "t", user: "free" } }).remaining, 1);
  assert.deepEqual([outer.keys(), outer.clock], [["t"], clock]);
});

test("a control call leaves out an own member of a partition's chain", () => {
  const own = { attempt: () => granted(), acquire: () => granted(), statistics: () => ({}), replenish: () => false };
  const limiter = partitioned({ create: () => chain([own, tokenBucket({ limit: 1, per: "1h" })]) });
  limiter.adjust(-1, { key: "a" });
  assert.equal(limiter.attempt({ key: "a" }).reason, "limited");
  limiter.reset({ key: "a" });
  assert.ok(limiter.attempt({ key: "a" }).granted);
});

test("a partitioned limiter that the factory keeps loses no usage when its partition is evicted or deleted", () => {
  const [clock, kept] = [new ManualClock(), new Map()];
  const bucket = () => tokenBucket({ limit: 9, per: "1h", clock });
  const routes = () => partitioned({ by: "route", create: () => chain([bucket(), bucket()]) });
  const create = (key) => kept.get(key) ?? kept.set(key, partitioned({ by: "user", create: routes })).get(key);
  const limiter = partitioned({ by: "tenant", create, keys: { max: 1 } });
  const ask = (tenant, user) => limiter.attempt({ key: { tenant, user, route: "/" } });
  for (let left = 8; left > 5; left--) {
    for (const tenant of "ab")
      assert.deepEqual([ask(tenant, "ann").remaining, ask(tenant, "bob").remaining], [left, left]);
  }
  assert.equal(kept.get("a").get("ann").attempt({ key: "/" }).remaining, 5);
  assert.equal(ask("a", "ann").remaining, 4);

  ask("c", "ann");
  kept.get("c").pause("1m");
  limiter.delete("c");
  assert.equal(ask("c", "bob").reason, "paused");
});
