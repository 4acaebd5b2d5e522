// Plans, overrides and time zones through dist/paceline.wasm, as a host in another language meets them.

import assert from "node:assert/strict";
import { test } from "node:test";
import { failure, HOUR, ONE, SECOND, start } from "./instance.js";

const ANN = { ...ONE, key: { tag: "one", val: "ann" } };
const RATE = { policy: "token-bucket", name: "rate", limit: 2, per: "1h", by: "user" };
const DAILY = { policy: "fixed-window", name: "daily", limit: 100, per: "1d", by: "user" };
const costing = (val) => ({ ...ANN, cost: { tag: "permits", val } });
const standing = (turn) => turn.val.figures.readings.map(({ limit, used }) => [limit, used]);

test("each request gets its own plan, however many take turns", async () => {
  const { engine, define } = await start();
  const rate = define(RATE);
  for (let round = 0; round < 2; round++) {
    for (let limit = 1n; limit <= 1000n; limit++) {
      const { figures } = engine.attempt(rate, { ...ANN, plan: [{ member: "rate", limit }] }).val;
      assert.equal(figures.readings[0].limit, limit);
    }
  }
  assert.throws(
    () => engine.attempt(rate, { ...ANN, plan: [{ member: "rat", limit: 1n }] }),
    failure("invalid-request", '"rat"'),
  );
});

test("a lease under a plan can be settled and refunded", async () => {
  const { engine, define } = await start();
  const rate = define(RATE);
  const plan = [{ member: "", limit: 20n }];
  const [, settled, refunded] = [1n, 8n, 4n].map((cost) => engine.attempt(rate, { ...costing(cost), plan }).val.lease);
  engine.settle(settled, { tag: "permits", val: 3n });
  engine.endLease(refunded, "refund");
  assert.equal(engine.statistics(rate, ANN.key).available, 16n);
  assert.deepEqual(standing(engine.attempt(rate, ANN)), [[2n, 4n]]);
});

test("a dry run says which member would have refused, and gives back nothing that it did not take", async () => {
  const { engine, define } = await start();
  const trial = { ...RATE, limit: 1, enforce: false };
  for (const [definition, at] of [
    [trial, 0],
    [{ chain: [DAILY, trial] }, 1],
  ]) {
    const limiter = define(definition);
    assert.equal(engine.attempt(limiter, ANN).val.figures.wouldDeny, false);
    const { lease, figures } = engine.attempt(limiter, ANN).val;
    assert.deepEqual([figures.wouldDeny, [...engine.wouldDenyAt()]], [true, [at]]);
    engine.endLease(lease, "refund");
    assert.deepEqual(standing(engine.attempt(limiter, ANN))[at], [1n, 1n]);
  }
});

test("an override is listed, wins over a plan, and wakes a waiter", async () => {
  const { engine, engineControl, engineInspection, timer, define } = await start();
  const api = define({ chain: [RATE, DAILY] });
  engine.attempt(api, costing(2n));
  const ticket = engine.acquire(api, { ...ANN, plan: [{ member: "rate", limit: 1n }] }).val;
  engineControl.setOverride(api, [{ member: "rate", limit: 50n }], ANN.key, HOUR);
  assert.deepEqual([...timer.poll().tickets], [ticket]);
  const [{ key, by, plan, expiresIn }] = engineInspection.overrides(api);
  assert.deepEqual([key, by, plan[0].member, plan[0].limit, expiresIn], ["ann", "user", "rate", 50n, HOUR]);
  engineControl.clearOverride(api, ANN.key);
  assert.equal(engineInspection.statisticsUnder(api, ANN.key, [{ member: "rate", limit: 9n }]).available, 6n);
});

test("a control call reaches only the member that it names, and an update keeps its usage", async () => {
  const { engine, engineControl, engineInspection, define } = await start();
  const api = define({ chain: [RATE, DAILY] });
  engine.attempt(api, costing(2n));
  assert.equal(engineControl.adjust(api, 5n, { key: ANN.key, member: "rate" }), 2n);
  const { chain } = JSON.parse(engineInspection.definition(api));
  engineControl.update(api, JSON.stringify({ chain: [chain[0], { ...chain[1], limit: 7 }] }));
  assert.deepEqual(standing(engine.attempt(api, ANN)), [
    [2n, 1n],
    [7n, 3n],
  ]);
});

test("the host supplies a zone's offsets, and a day across daylight saving has 23 hours", async () => {
  const { engine, timeZones, clock, pass, define } = await start();
  const [saturday, change] = [Date.UTC(2027, 2, 27, 23), Date.UTC(2027, 2, 28, 1)].map((ms) => BigInt(ms / 1000));
  clock.wall = saturday * SECOND;
  const withZones = (call) => {
    for (;;) {
      try {
        return call();
      } catch (error) {
        if (error.kind !== "needs-zone") throw error;
        const [need] = error.zones;
        const { name, since, until } = need;
        const offsets = [{ since, seconds: since < change ? 3600 : 7200 }];
        if (since < change && change <= until) offsets.push({ since: change, seconds: 7200 });
        timeZones.supply(need, name === "Europe/Berlin" ? offsets : undefined);
      }
    }
  };
  const daily = withZones(() => define({ ...DAILY, timeZone: "Europe/Berlin" }));
  const reset = () => withZones(() => engine.attempt(daily, ANN)).val.figures.readings[0].reset;
  assert.equal(reset(), 23n * HOUR);
  pass(23n * HOUR);
  assert.equal(reset(), 24n * HOUR);
  assert.throws(
    () => withZones(() => define({ ...DAILY, timeZone: "Mars/Olympus" })),
    failure("invalid-option", "Mars/Olympus"),
  );
});
