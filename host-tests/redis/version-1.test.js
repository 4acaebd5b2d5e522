// What the released version stored counts whole, also while its processes run beside this one's.

import assert from "node:assert/strict";
import { after, beforeEach, test } from "node:test";
import * as paceline from "paceline";
import * as http from "paceline/http";
import { redisStore } from "paceline/redis";
import { released } from "./support/released.js";
import { createRig, randomSource, START } from "./support/rig.js";
import { DIRECT, dump, everyRule, isBinary, load, readFixture, remaining } from "./support/state.js";
import { startValkey } from "./support/valkey.js";

const valkey = await startValkey();
after(() => valkey.stop());
const client = await valkey.connect();
beforeEach(() => client.flushall());

const fixture = await readFixture("v1");
const oldPaceline = released("paceline");

const POLICIES = [
  ["tokenBucket", { per: "1m" }],
  ["fixedWindow", { per: "1m" }],
  ["fixedWindow", { per: "1m", align: "first-hit" }],
  ["slidingLog", { per: "1m" }],
  ["slidingLog", { per: "1m", countFrom: "release", expireAfter: "20s" }],
  ["slidingCounter", { per: "1m" }],
  ["segmentedWindow", { per: "1m" }],
  ["concurrency", { expireAfter: "20s" }],
];

let names = 0;

/** A process of each version on one name. Each takes a list of policies and their options. */
function startBoth(shards = 1) {
  const name = `both ${names++}`;
  const clocks = [new oldPaceline.ManualClock(START), new paceline.ManualClock(START)];
  const stores = [
    released("paceline/redis").redisStore(client, { clock: clocks[0], shards }),
    redisStore(client, { clock: clocks[1], shards }),
  ];
  function build(library, clock, members) {
    const parts = members.map(([policy, options]) => library[policy]({ limit: 10, by: "user", clock, ...options }));
    return parts.length === 1 ? parts[0] : library.chain(parts);
  }
  return {
    name,
    stores,
    old: (...members) =>
      oldPaceline.distributed(build(oldPaceline, clocks[0], members), {
        store: stores[0],
        name,
        onError: "deny",
        timeout: "1d",
      }),
    now: (...members) =>
      paceline.distributed(build(paceline, clocks[1], members), { ...DIRECT, store: stores[1], name }),
    inMemory: (...members) => build(paceline, clocks[1], members),
    advance(time) {
      for (const clock of clocks) clock.advance(time);
    },
  };
}

const key = "u1";
const left = async (limiter) => (await limiter.statistics({ key })).available;

test("a lone limiter's old key stays its own behind a new member of its kind", async () => {
  const { old, now } = startBoth();
  const [trial, daily] = ["trial", "daily"].map((name) => ["fixedWindow", { name, per: "1d" }]);
  await old(daily).attempt({ key, cost: 4 });
  await now(daily).attempt({ key });
  assert.deepEqual(remaining(await now(trial, daily).attempt({ key })), [9, 4]);
});

test("a debt that is settled on an old key after a downgrade drains at the rate of its grant", async () => {
  const { old, now, inMemory, advance } = startBoth();
  const bucket = ["tokenBucket", { per: "1m" }];
  const limiters = [inMemory(bucket), now(bucket)];
  for (const limiter of [limiters[0], old(bucket)]) await limiter.attempt({ key });
  const leases = await Promise.all(limiters.map((limiter) => limiter.attempt({ key, plan: { limit: 1000 } })));
  advance("1s");
  for (const [at, limiter] of limiters.entries()) {
    await limiter.attempt({ key, cost: 0 });
    await leases[at].settle(501);
    assert.equal((await limiter.attempt({ key })).retryAfterMs, 29_460);
  }
});

test("it reads the fixture", async () => {
  await load(client, fixture);
  const rig = createRig(client, { shards: 16 });
  const { clock, store } = rig;
  const shared = rig.share(everyRule(clock), { ...DIRECT, name: "every rule" });
  clock.advance(8000);
  const lease = await shared.attempt({ key });
  assert.deepEqual([lease.reason, lease.retryAfterMs], ["paused", 1001]);
  assert.deepEqual(remaining(lease), [6, 5, 5, 5, 5, 5, 5, 8]);
  assert.equal((await shared.attempt({ key: "u2" })).retryAfterMs, 2001);
  assert.equal(await http.counter({ store, name: "logins" }).attempts(key), 4);
  const split = rig.share(paceline.fixedWindow({ limit: 1, per: "1m", by: "user", clock }), { name: "split" });
  assert.equal((await split.attempt({ key: "ключ" })).reason, "limited");
  assert.deepEqual(await split.keys(), ["ключ"]);
  clock.advance(3000);
  assert.deepEqual(remaining(await shared.attempt({ key, cost: 2 })), [4, 3, 3, 3, 3, 3, 3, 6]);
  await shared.reset();
  assert.deepEqual(remaining(await shared.attempt({ key })), Array(8).fill(9));
});

test("a key that is damaged or newer is a store error that names the cause, and is left as it is", async () => {
  const onHeader = (change) => (value) => (Array.isArray(value) ? value.with(-1, change(value.at(-1))) : change(value));
  const damaged = (...changes) => changes.map((change) => ["store-damaged", change]);
  const textChanges = [
    ["store-newer", onHeader((text) => `2${text.slice(1)} more`)],
    ...damaged(
      onHeader((text) => text.slice(0, 2)),
      onHeader((text) => `${text} 7`),
      onHeader((text) => text.replace(/ \d+/, " -5")),
      onHeader((text) => text.replace(/ \d+/, ` ${"9".repeat(30)}`)),
      (value) => (Array.isArray(value) ? value.slice(-1) : "nonsense"),
      (value) => (Array.isArray(value) ? value.at(-1) : [value]),
    ),
  ];
  // The highest byte of each of a bucket's numbers.
  const highest = [8, 15, 22, 29, 36, 43, 50, 57, 64, 71, 73, 75, 82, 89, 96];
  const bucketChanges = [
    ["store-newer", (hex) => `32${hex.slice(2)}`],
    ...damaged(
      ...[0, 4, -2, -42].map((end) => (hex) => hex.slice(0, end)),
      ...highest.map((at) => (hex) => `${hex.slice(0, 2 * at)}ff${hex.slice(2 * at + 2)}`),
      (hex) => [hex],
      (hex) => `${hex}00`,
    ),
  ];
  const rig = createRig(client);
  const shared = rig.share(everyRule(rig.clock), { ...DIRECT, name: "every rule" });
  rig.clock.advance(20_000);
  for (const name of Object.keys(fixture).filter((name) => name.includes("every%20rule") && !name.endsWith("u2"))) {
    for (const [code, change] of isBinary(name) ? bucketChanges : textChanges) {
      const state = { ...fixture, [name]: change(fixture[name]) };
      await load(client, state);
      const { reason, error } = await shared.peek({ key });
      assert.deepEqual([reason, error?.code], ["store-error", code], JSON.stringify(state[name]));
      assert.ok(error.message.includes(name.replace(/u1$/, "<key>")), error.message);
      assert.deepEqual((await dump(client))[name], state[name]);
    }
  }
});

for (const member of POLICIES) {
  const title = `${member[0]} ${JSON.stringify(member[1])}`;

  test(`${title}: processes of both versions that take turns decide as one limiter does`, async () => {
    for (let seed = 0; seed < 6; seed++) {
      const random = randomSource(seed);
      const both = startBoth(random.pick([1, 4]));
      const members = [
        [member[0], { ...member[1], limit: random.pick([10, 400]), by: random.pick(["user", undefined]) }],
      ];
      const request = members[0][1].by ? { key } : {};
      const [core, ...processes] = [both.inMemory, both.old, both.now].map((build) => build(...members));
      const grants = [];
      for (let step = 0; step < 200; step++) {
        const shared = processes[step < 2 ? step : random.upTo(1)];
        const cost = 1 + random.upTo(3);
        const pair = [core.attempt({ ...request, cost }), await shared.attempt({ ...request, cost })];
        const [expected, actual] = pair.map(({ reason, remaining, retryAfterMs }) => [reason, remaining, retryAfterMs]);
        assert.deepEqual(actual, expected, `seed ${seed}, step ${step}`);
        if (pair[0].granted) grants.push(pair);
        const act = random.pick(["release", "release", "refund", "settle", undefined, undefined, undefined]);
        const [ended = []] = act ? grants.splice(-1 - random.upTo(5), 1) : [];
        for (const lease of ended) await (act === "settle" ? lease.settle(2) : lease[act]());
        both.advance(random.next() < 0.02 ? 40_000 : random.pick([1, 1, 300]));
      }
    }
  });

  test(`${title}: usage from before a released process came is added to its own, and can be refunded`, async () => {
    const both = startBoth();
    const [old, now] = [both.old(member), both.now(member)];
    const early = await now.attempt({ key, cost: 3 });
    both.advance(1);
    const theirs = await old.attempt({ key, cost: 4 });
    both.advance(1);
    assert.equal((await now.attempt({ key, cost: 4 })).reason, "limited");
    assert.deepEqual([await left(old), await left(now)], [3, 3]);
    await now.attempt({ key });
    await early.refund();
    await theirs.refund();
    // A bucket keeps what refilled meanwhile out of a refund, and so is a hair short.
    assert.ok(
      [await left(old), await left(now)].every((count) => count === 9 || (count === 8 && member === POLICIES[0])),
    );
  });

  test(`${title}: a key moves to version 2, with its usage, once released processes have left it`, async () => {
    const both = startBoth();
    const [core, now] = [both.inMemory(member), both.now(member)];
    core.attempt({ key, cost: 6 });
    await both.old(member).attempt({ key, cost: 6 });
    for (let step = 0; step < 120; step++) {
      both.advance(7000);
      const [expected, actual] = [core.attempt({ key, cost: 2 }), await now.attempt({ key, cost: 2 })];
      assert.deepEqual(actual.limits, expected.limits, `step ${step}`);
    }
    assert.deepEqual(await client.keys(`*${key}`), []);
  });

  test(`${title}: usage stays through an upgrade that also names the member and adds one`, async () => {
    const both = startBoth();
    await both.old(member).attempt({ key, cost: 7 });
    const [policy, options] = member;
    const added = options.per ? { ...options, per: "1s" } : { ...options, by: undefined };
    const lease = await both.now([policy, added], [policy, { ...options, name: "main" }]).attempt({ key });
    assert.deepEqual(remaining(lease), [9, 2]);
    assert.equal(await left(both.old(member)), 2);
  });
}

test("an upgrade that changes the period starts from the usage, once, and leaves the released key alone", async () => {
  for (const [policy, options] of POLICIES.filter(([, { per }]) => per)) {
    const both = startBoth();
    const [old, now] = [both.old([policy, options]), both.now([policy, { ...options, per: "2m" }])];
    await (await old.attempt({ key, cost: 6 })).release();
    assert.equal((await now.attempt({ key })).remaining, 3, policy);
    await now.reset({ key });
    assert.deepEqual([await left(old), await left(now)], [4, 10], policy);
    await now.reset();
    assert.deepEqual([await left(old), await left(now)], [4, 10], policy);
  }
});

test("pauses, rations and resets pass in both directions", async () => {
  for (const order of [
    ["old", "now"],
    ["now", "old"],
  ]) {
    const both = startBoth(4);
    await both.old(POLICIES[0]).attempt({ key });
    const [one, other] = order.map((version) => both[version](POLICIES[0]));
    for (const options of [{}, { key }]) {
      await one.pause("5s", options);
      assert.equal((await other.attempt({ key })).retryAfterMs, 5000);
      await other.resume(options);
      assert.equal((await one.attempt({ key })).granted, true);
    }
    for (const options of [{}, { key }]) {
      await one.attempt({ key });
      await other.reset(options);
      assert.equal(await left(one), 10);
    }
    await one.sync({ "ratelimit-limit": "2", "ratelimit-remaining": "0", "ratelimit-reset": "50" }, { key });
    both.advance(51_000);
    assert.equal(await left(other), 2);
  }
});

test("a counter adds up the hits of both versions", async () => {
  const { stores, name, advance } = startBoth(4);
  const old = released("paceline/http").counter({ store: stores[0], name });
  const now = http.counter({ store: stores[1], name });
  const counts = [];
  for (const counter of [now, now, old, now, old]) counts.push(await counter.hit(key, "1m"));
  assert.deepEqual(counts, [1, 2, 1, 4, 5]);
  await now.clear(key);
  assert.deepEqual([await old.attempts(key), await old.hit(key, "1m")], [0, 1]);
  advance("1m");
  await client.del(await client.keys(`*${key}`));
  assert.equal(await now.hit(key, "1m"), 1);
  assert.deepEqual(await client.keys(`*${key}`), []);
});

test("a shorter lifetime does not end the slots of a released process", async () => {
  const both = startBoth();
  const [old, now] = [
    both.old(["concurrency", { expireAfter: "1m" }]),
    both.now(["concurrency", { expireAfter: "2s" }]),
  ];
  await old.attempt({ key, cost: 4 });
  await now.attempt({ key, cost: 1 });
  assert.deepEqual([await left(old), await left(now)], [5, 5]);
  both.advance("2s");
  assert.deepEqual([await left(old), await left(now)], [6, 6]);
});

test("a plan or an override of the limit goes on counting with a released process", async () => {
  for (const policy of ["fixedWindow", "slidingLog", "slidingCounter", "tokenBucket"]) {
    const both = startBoth();
    const [old, now] = [both.old([policy, { per: "1m" }]), both.now([policy, { per: "1m" }])];
    await old.attempt({ key, cost: 4 });
    assert.equal((await now.attempt({ key, plan: { limit: 30 } })).remaining, 25, policy);
    assert.deepEqual([await left(old), (await now.statistics({ key })).available], [5, 25], policy);
    await now.override({ limit: 50 }, { key });
    assert.equal((await now.attempt({ key, cost: 20 })).remaining, 25, policy);
    assert.equal(await left(old), 0, policy);
  }
});

test("a plan with another period starts from a copy, which is not added again", async () => {
  const both = startBoth();
  const [old, now] = [both.old(["slidingLog", { per: "1m" }]), both.now(["slidingLog", { per: "1m" }])];
  await old.attempt({ key, cost: 4 });
  const counts = [];
  for (const plan of [{ per: "1h" }, { per: "1h" }, undefined]) counts.push((await now.attempt({ key, plan })).used);
  assert.deepEqual([counts, await left(old)], [[5, 6, 7], 6]);
});

test("the debt of a released process's bucket clears at its own rate after a downgrade", async () => {
  const both = startBoth();
  await both.old(["tokenBucket", { limit: 1000, per: "1000s" }]).attempt({ key, cost: 900 });
  const now = both.now(["tokenBucket", { per: "1000s" }]);
  assert.equal((await now.attempt({ key })).retryAfterMs, 891_000);
  both.advance("891s");
  assert.equal((await now.attempt({ key })).granted, true);
});
