// Definitions that take turns on one name, and the control calls that go through them.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import * as paceline from "paceline";
import { redisStore } from "paceline/redis";
import { createRig, randomSource } from "./support/rig.js";
import { DIRECT, remaining } from "./support/state.js";
import { startValkey } from "./support/valkey.js";

const { chain, concurrency, distributed, fixedWindow, slidingCounter, slidingLog, tokenBucket } = paceline;

const valkey = await startValkey();
after(() => valkey.stop());
const client = await valkey.connect();

const RATES = [
  ["tokenBucket", {}],
  ["fixedWindow", {}],
  ["fixedWindow", { align: "first-hit" }],
  ["slidingLog", {}],
  ["slidingLog", { countFrom: "release", expireAfter: "1s" }],
  ["slidingCounter", {}],
  ["segmentedWindow", {}],
];
const key = "u1";

for (const [index, [policy, own]] of [...RATES, ["concurrency", {}]].entries()) {
  test(`${policy} ${JSON.stringify(own)}: two definitions admit no more than apart, and no less than the stricter`, async () => {
    for (let seed = 0; seed < Number(process.env.PACELINE_SEEDS ?? 8); seed++) {
      const random = randomSource(1000 * index + seed);
      const rig = createRig(client, { shards: random.pick([1, 4]) });
      const { clock } = rig;
      const draw = (at) => ({
        ...own,
        limit: random.pick([2, 5, 12]),
        [policy === "concurrency" ? "expireAfter" : "per"]: random.pick([1000, 4000, 20_000]),
        ...(policy === "segmentedWindow" && { segments: random.pick([2, 10]) }),
        name: random.pick([undefined, `${at}`]),
      });
      const definitions = [0, 1].map(() => Array.from({ length: 1 + random.upTo(1) }, (_, at) => draw(at)));
      const build = (members) =>
        chain(members.map((options) => Reflect.get(paceline, policy)({ ...options, by: "user", clock })));
      const [apart, alone] = [definitions.map(build), definitions.map(build)];
      const shared = definitions.map((members) => rig.share(build(members), DIRECT));
      const counts = { shared: 0, apart: 0, alone: [0, 0] };
      async function drain(limiter) {
        let count = 0;
        while ((await limiter.attempt({ key })).granted) count++;
        return count;
      }
      for (let step = 0; step < 160; step++, clock.advance(500)) {
        for (const at of random.pick([
          [0, 1],
          [1, 0],
        ])) {
          counts.shared += await drain(shared[at]);
          counts.apart += await drain(apart[at]);
          counts.alone[at] += await drain(alone[at]);
        }
      }
      const story = JSON.stringify({ seed, definitions, counts });
      assert.ok(counts.shared <= counts.apart, story);
      assert.ok(counts.shared >= Math.min(...counts.alone), story);
    }
  });
}

for (const [policy, own] of RATES) {
  test(`${policy} ${JSON.stringify(own)}: usage stays when members are added, named, reordered or changed`, async () => {
    const day = (more) => ({ limit: 100, per: "1d", ...more });
    const second = { limit: 500, per: "1s" };
    for (const [members, expected] of [
      [[day({ name: "daily" })], [40]],
      [
        [second, day()],
        [500, 40],
      ],
      [[day({ limit: 70 })], [10]],
      [[day({ per: "2d" })], [40]],
      [
        [day({ limit: 500 }), day()],
        [440, 40],
      ],
      [[day({ unit: "tokens" })], [100]],
    ]) {
      const rig = createRig(client);
      const build = (options) => Reflect.get(paceline, policy)({ ...own, ...options, by: "user", clock: rig.clock });
      await (await rig.share(build(day()), DIRECT).attempt({ key, cost: 60 })).release();
      const changed = rig.share(chain(members.map(build)), DIRECT);
      assert.deepEqual(remaining(await changed.attempt({ key, cost: 0 })), expected, JSON.stringify(members));
    }
  });

  test(`${policy} ${JSON.stringify(own)}: a reset through a minute leaves the day of another definition`, async () => {
    const rig = createRig(client, { shards: 4 });
    const share = (per) =>
      rig.share(Reflect.get(paceline, policy)({ ...own, limit: 9, per, by: "user", clock: rig.clock }), DIRECT);
    const [day, minute] = [share("1d"), share("1m")];
    await day.attempt({ key, cost: 5 });
    for (const options of [{ key }, {}]) {
      await minute.attempt({ key });
      assert.equal(await minute.reset(options), true);
      const left = await Promise.all([day, minute].map((limiter) => limiter.statistics({ key })));
      assert.deepEqual([left[0].available, left[1].available], [4, 9]);
    }
  });
}

test("members that differ only by name keep their own usage in any order", async () => {
  const rig = createRig(client);
  const share = (...names) =>
    rig.share(chain(names.map((name) => slidingCounter({ limit: 9, per: "1h", name, clock: rig.clock }))), DIRECT);
  await share("a", "b").attempt();
  await share("a", "b").member("b").adjust(-3);
  assert.deepEqual(remaining(await share("b", "c", "a").peek(0)), [5, 9, 8]);
});

test("a shorter lifetime ends no slot of a longer one, and a release frees its slot under either", async () => {
  for (const build of [concurrency, (options) => slidingLog({ ...options, per: 1, countFrom: "release" })]) {
    const rig = createRig(client);
    const share = (expireAfter) => rig.share(build({ limit: 5, expireAfter, clock: rig.clock }), DIRECT);
    const [long, short] = [share("1h"), share("1s")];
    const held = await long.attempt(3);
    await short.attempt();
    rig.clock.advance("2s");
    assert.equal((await short.attempt(0)).remaining, 2);
    long.reconfigure({ expireAfter: "1s" });
    await held.release();
    rig.clock.advance(1);
    assert.equal((await short.attempt(0)).remaining, 5);
  }
});

test("a grant is refunded where it counts, and nowhere else, after its limiter has changed its period", async () => {
  const rig = createRig(client);
  const share = (per) => rig.share(fixedWindow({ limit: 9, per, clock: rig.clock }), DIRECT);
  const [changing, hour, day] = [share("1h"), share("1h"), share("1d")];
  const copied = await changing.attempt(1);
  await day.attempt(4);
  const later = await changing.attempt(2);
  changing.reconfigure({ per: "1d" });
  await Promise.all([copied.refund(), later.refund()]);
  assert.deepEqual([(await hour.peek(0)).remaining, (await day.peek(0)).remaining], [9, 5]);
});

for (const shards of [1, 16]) {
  test(`with ${shards} shards, a control call on no known member is an error that lists them`, async () => {
    const { clock, name } = createRig(client);
    // Each is a process of its own.
    const share = (...members) => distributed(chain(members), { store: redisStore(client, { clock, shards }), name });
    const window = (per, more) => fixedWindow({ limit: 5, per, by: "user", clock, ...more });
    const stranger = share(window("1m"));
    assert.equal(await stranger.reset(), true);
    await share(window("1d", { name: "daily" })).attempt({ key });
    const other = { key: "on another shard" };
    for (const call of [
      () => stranger.reset(),
      () => stranger.reset(other),
      () => stranger.adjust(1, other),
      () => stranger.pause("1s", other),
      () => stranger.resume(other),
      () => stranger.override({ limit: 7 }, other),
      () => stranger.clearOverride(other),
      () => share(tokenBucket({ limit: 5, per: "1d", by: "user", clock })).reset(),
    ]) {
      await assert.rejects(call, /knows: fixed-window per 86400000 ms named "daily" by "user"$/);
    }
    assert.deepEqual([await stranger.pause("1s"), await stranger.resume()], [true, true]);

    // One known member is enough, also for a call on another.
    const grown = () => share(window("1d", { name: "daily" }), window("1s", { name: "new" }));
    assert.equal(await grown().adjust(1, { key, member: "new" }), 0);
    assert.equal(await grown().reset({ member: "new" }), true);

    // A member with a known name is that member.
    assert.equal(await share(window("1m", { name: "daily" })).reset({ key }), true);
    assert.equal((await share(window("1d")).statistics({ key })).available, 5);

    await share(window("1h")).attempt({ key });
    const stored = JSON.parse(await client.hget(`paceline:v2:{${name}}`, "definition"));
    assert.equal(stored.limits[0].options.per, 3_600_000);
    assert.equal(await share(window("1d")).reset(other), true);
    clock.advance("10d");
    await share(window("1h")).attempt({ key });
    await assert.rejects(share(window("1d")).reset(other), /knows: fixed-window per 3600000 ms by "user"$/);
  });
}

test("a slower bucket does not refill at the rate of a faster one that takes turns with it", async () => {
  const rig = createRig(client);
  const share = (limit) => rig.share(tokenBucket({ limit, per: "10s", clock: rig.clock }), DIRECT);
  const [slow, fast] = [share(10), share(1000)];
  await slow.attempt(10);
  await fast.attempt(0);
  let granted = 0;
  for (let second = 0; second < 60; second++, rig.clock.advance("1s")) {
    while ((await slow.attempt()).granted) granted++;
    await fast.attempt(0);
  }
  assert.equal(granted, 59);
  rig.clock.advance("10s");
  assert.equal((await fast.attempt(1000)).resetMs, 10_000);
});

test("in a rolling downgrade, the old definition's debt clears at the old rate", async () => {
  const rig = createRig(client);
  const share = (limit) => rig.share(tokenBucket({ limit, per: "1d", clock: rig.clock }), DIRECT);
  const [before, now] = [share(100_000), share(100)];
  for (const limiter of [before, now, before, now]) await limiter.attempt();
  assert.equal((await before.attempt(90_000)).granted, true);
  // At 100 a day it would take 900 days.
  const { retryAfterMs } = await now.attempt();
  assert.ok(retryAfterMs > 0.89 * 86_400_000 && retryAfterMs < 0.91 * 86_400_000, `${retryAfterMs}`);
  rig.clock.advance(retryAfterMs);
  assert.deepEqual([(await now.attempt()).granted, (await now.attempt()).granted], [true, false]);
});
