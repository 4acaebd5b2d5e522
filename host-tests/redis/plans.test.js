// What plans and overrides mean in Redis beyond the core's answers: round trips, expiry, damage and other definitions.

import assert from "node:assert/strict";
import { after, beforeEach, test } from "node:test";
import { chain, distributed, fixedWindow, ManualClock, segmentedWindow, slidingLog, tokenBucket } from "paceline";
import { counter } from "paceline/http";
import { redisStore } from "paceline/redis";
import { createRig, START } from "./support/rig.js";
import { DIRECT, dump, load, readFixture, remaining } from "./support/state.js";
import { startValkey } from "./support/valkey.js";

const valkey = await startValkey();
after(() => valkey.stop());
const client = await valkey.connect();
beforeEach(() => client.flushall());

const DAY = 86_400_000;
const key = "c42";
const record = "paceline:v2:{api}:customer:c42";
const OPTIONS = { ...DIRECT, name: "api", readableKeys: true };

function tiers(clock, rate = {}) {
  return chain([
    tokenBucket({ name: "rate", limit: 10, per: "1m", by: "customer", blockFor: "1m", clock, ...rate }),
    fixedWindow({ name: "monthly", limit: 1000, per: "1mo", by: "customer", clock }),
    slidingLog({ name: "trial", limit: 50, per: "1h", by: "customer", enforce: false, clock }),
  ]);
}

const PAID = { rate: 100, monthly: { limit: 50_000, timeZone: "Europe/Berlin", startDay: 31 } };

function startFixtureRig() {
  const { clock, store } = createRig(client);
  return { clock, api: distributed(tiers(clock), { ...OPTIONS, store }), logins: counter({ store, name: "logins" }) };
}

// No decision reads the name's definition. How many offsets a zone has, and so a record's size, is no part of the format.
function comparable({ "paceline:v2:{api}": _, ...state }) {
  const text = (hex) => Buffer.from(hex, "hex").toString("latin1", 6);
  return Object.entries(state).map(([key, hex]) => [key, text(hex).replace(/(Berlin,)\d+( \d+ \d+)+/, "$1")]);
}

test("it writes the fixture of plans", async () => {
  const { clock, api, logins } = startFixtureRig();
  await api.attempt({ key, cost: 40, plan: PAID });
  await api.attempt({ key: "downgraded", cost: 45, plan: PAID });
  clock.advance("3s");
  await api.attempt({ key: "downgraded", plan: { monthly: { startDay: 20 }, trial: { per: "1m" } } });
  await api.override({ rate: 500 }, { key, expireAfter: "2d" });
  await api.override({ monthly: { limit: 7, per: "1d" } }, { key: "for ever" });
  await logins.hit(key, "1h");
  assert.deepEqual(comparable(await dump(client)), comparable(await readFixture("v2-plans")));
});

test("it reads the fixture of plans", async () => {
  await load(client, await readFixture("v2-plans"));
  const { clock, api, logins } = startFixtureRig();
  clock.advance("3s");
  // 5 of the 40 have refilled at the plan's rate.
  assert.deepEqual(remaining(await api.peek({ key, cost: 0, plan: PAID })), [465, 49_960, 10]);
  const blocked = await api.peek({ key: "downgraded" });
  assert.deepEqual([blocked.reason, blocked.retryAfterMs, blocked.limits[0].resetMs], ["paused", 60_000, 24_000]);
  const listed = (await api.overrides()).map(({ key, plan, expiresInMs }) => [key, plan, expiresInMs]);
  assert.deepEqual(listed.sort(), [
    [key, { rate: 500 }, 2 * DAY],
    ["for ever", { monthly: { limit: 7, per: "1d" } }, undefined],
  ]);
  assert.equal(await logins.attempts(key), 1);
});

test("whatever byte of a record with plans is spoiled, the call is answered, and a reset mends it", async () => {
  const fixture = await readFixture("v2-plans");
  const { clock, api } = startFixtureRig();
  clock.advance("4s");
  for (const key of ["c42", "downgraded"]) {
    const name = `paceline:v2:{api}:customer:${key}`;
    const hex = fixture[name];
    for (let at = 0; at < hex.length; at += 2) {
      for (const byte of ["ff", "30"]) {
        await load(client, { [name]: hex.slice(0, at) + byte + hex.slice(at + 2) });
        const { error } = await api.attempt({ key, plan: PAID });
        assert.ok(error === undefined || error.code === "store-damaged", `${key} ${at / 2}: ${error?.message}`);
        await api.reset({ key });
        assert.equal((await api.statistics({ key })).degraded, false, `${key} ${at / 2}`);
      }
    }
  }
});

test("another process's override counts at once, with one round trip a decision", async () => {
  const clock = new ManualClock(START);
  let sent = 0;
  const send = (command) => (script, keys, args) => {
    sent++;
    return client[command](script, keys.length, ...keys, ...args);
  };
  const counting = { eval: send("eval"), evalsha: send("evalsha") };
  const [admin, api] = [client, counting].map((each) =>
    distributed(tiers(clock), { ...OPTIONS, store: redisStore(each, { clock }) }),
  );
  await admin.override({ rate: 500 }, { key });
  const [small, large] = [await api.attempt({ key }), await api.attempt({ key, cost: 400 })];
  assert.deepEqual([small.limits[0].limit, large.granted, large.wouldDeny, sent], [500, true, true, 2]);
});

test("a grant under a steady plan needs only the fast path", async () => {
  const clock = new ManualClock(START);
  let isCut = false;
  const cutting = {
    evalsha: () => Promise.reject(new Error("NOSCRIPT")),
    eval(script, keys, args) {
      // The full rules start with keys.lua.
      const text = isCut ? script.slice(0, script.indexOf("local function is_within_reach")) : script;
      return client.eval(text, keys.length, ...keys, ...args);
    },
  };
  const api = distributed(tiers(clock), { ...OPTIONS, store: redisStore(cutting, { clock }) });
  for (const [key, plan] of Object.entries({ plain: undefined, paid: { ...PAID, trial: { per: "1m" } } })) {
    isCut = false;
    await api.attempt({ key, plan });
    isCut = true;
    const { granted, error } = await api.attempt({ key, plan });
    assert.deepEqual([granted, error], [true, undefined], key);
  }
});

test("a record lasts as long as its override, through a reset too, and beyond a calendar's window", async () => {
  const api = distributed(tiers(), { ...OPTIONS, store: redisStore(client) });
  await api.override({ rate: 500 }, { key, expireAfter: "400d" });
  await api.attempt({ key });
  await api.reset();
  assert.ok((await client.pttl(record)) > 399 * DAY);
  await api.override({ rate: 500 }, { key });
  await api.attempt({ key });
  assert.equal(await client.pttl(record), -1);
  await api.clearOverride({ key });
  const { limits } = await api.attempt({ key });
  assert.equal(Math.round(((await client.pttl(record)) - limits[1].resetMs) / DAY), 38);
});

test("an override stays with its member's name when the definition changes", async () => {
  const rig = createRig(client);
  const { clock } = rig;
  await rig.share(tiers(clock), OPTIONS).override({ rate: 500 }, { key });
  const other = fixedWindow({ name: "other", limit: 3, per: "1m", by: "customer", clock });
  for (const limiter of [tiers(clock, { per: "1h" }), chain([other, tiers(clock)])]) {
    const { limits } = await rig.share(limiter, OPTIONS).attempt({ key });
    assert.equal(limits.find(({ name }) => name === "rate").limit, 500);
  }
  assert.equal((await rig.share(other, OPTIONS).attempt({ key })).limit, 3);
});

test("an override goes neither to the twin of a member that is gone, nor to a new name and period of its unit", async () => {
  const window = (clock, name, more) => fixedWindow({ name, limit: 100, per: "1d", by: "customer", clock, ...more });
  for (const [before, after] of [
    [[["a"], ["b"]], ["a"]],
    [[["b", { unit: "tokens" }]], ["c", { unit: "tokens", per: "7d" }]],
  ]) {
    await client.flushall();
    const { clock, store } = createRig(client);
    const share = (members) => distributed(chain(members.map((each) => window(clock, ...each))), { ...OPTIONS, store });
    await share(before).override({ b: 7 }, { key });
    const limitOf = async (members) => (await share(members).attempt({ key, cost: 0 })).limits.at(-1).limit;
    assert.deepEqual([await limitOf([after]), await limitOf(before)], [100, 7]);
  }
});

test("a grant's limit is not taken for the period of another process's override", async () => {
  const rig = createRig(client);
  const share = () => rig.share(tokenBucket({ limit: 10, per: "1m", by: "customer", clock: rig.clock }), OPTIONS);
  const api = share();
  const lease = await api.attempt({ key, plan: { limit: 1000 } });
  rig.clock.advance("1s");
  await share().override({ limit: 10, per: "1s" }, { key });
  await lease.settle(101);
  assert.equal((await api.peek({ key })).resetMs, 10_000);
});

test("a plan that the script cannot count exactly is refused with the reason", async () => {
  const rig = createRig(client);
  const rate = { limit: 5, per: "1s", clock: rig.clock };
  for (const [limiter, plan, message] of [
    [fixedWindow(rate), { per: 1000 / 3 }, /cannot count this plan: "per" must be whole microseconds/],
    [tokenBucket(rate), { burst: 1e12 }, /refill its "burst" within 100 years/],
    [segmentedWindow({ ...rate, segments: 100 }), { per: 0.05 }, /at least a microsecond/],
  ]) {
    const shared = rig.share(limiter, DIRECT);
    shared.on("store-error", () => {});
    const { reason, error } = await shared.attempt({ plan });
    assert.deepEqual([reason, error.code], ["store-error", "store-unusable"]);
    assert.match(error.message, message);
    assert.equal(await shared.override(plan), false);
    assert.equal((await shared.attempt()).granted, true);
  }
});

test("a counter shares nothing with a limiter of its name", async () => {
  const { clock, store } = createRig(client);
  const window = fixedWindow({ name: "hits", limit: 5, per: "1m", align: "first-hit", by: "key", clock });
  const [limiter, hits] = [distributed(window, { ...DIRECT, store, name: "api" }), counter({ store, name: "api" })];
  await limiter.attempt({ key, cost: 2 });
  await limiter.pause("1s");
  assert.deepEqual([await hits.hit(key, "1m"), await hits.hit(key, "1h"), await hits.availableIn(key)], [1, 2, 60]);
  await hits.clear(key);
  await hits.hit(key, "1m");
  assert.equal((await limiter.statistics({ key })).available, 3);
  await limiter.reset();
  assert.equal(await hits.attempts(key), 1);
});
