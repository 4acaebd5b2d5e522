// A cluster slot whose move has stalled, with some of its keys on each node.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Cluster } from "ioredis";
import { chain, concurrency, distributed, fixedWindow, ManualClock, slidingLog, tokenBucket } from "paceline";
import { counter } from "paceline/http";
import { redisStore } from "paceline/redis";
import { createCluster } from "redis";
import { testAgainstCore, testPlansAgainstCore } from "./support/differential.js";
import { released } from "./support/released.js";
import { randomSource, START } from "./support/rig.js";
import { DIRECT, remaining } from "./support/state.js";
import { startCluster } from "./support/valkey.js";

const { nodes, admins, stop } = await startCluster();
const io = new Cluster([nodes[0]].map(({ host, port }) => ({ host, port }))).on("error", () => {});
const nodeRedis = createCluster({ rootNodes: [{ url: nodes[0].url }] }).on("error", () => {});
await nodeRedis.connect();
after(async () => {
  io.disconnect();
  nodeRedis.destroy();
  await stop();
});
const ids = await Promise.all(admins.map((admin) => admin.cluster("MYID")));

/** Starts to move the slot of a name. */
async function startMove(name) {
  const slot = await admins[0].cluster("KEYSLOT", `{${name}}`);
  const from = Math.floor((3 * slot) / 16384);
  const to = (from + 1) % 3;
  await admins[to].cluster("SETSLOT", slot, "IMPORTING", ids[from]);
  await admins[from].cluster("SETSLOT", slot, "MIGRATING", ids[to]);
  /** Moves the keys that pass a test. */
  async function move(isMoved) {
    const keys = (await admins[from].cluster("GETKEYSINSLOT", slot, 10_000)).sort().filter(isMoved);
    if (keys.length > 0) await admins[from].migrate(nodes[to].host, nodes[to].port, "", 0, 5000, "KEYS", ...keys);
  }
  async function finish() {
    await move(() => true);
    for (const at of [to, from, 3 - to - from]) await admins[at].cluster("SETSLOT", slot, "NODE", ids[to]);
  }
  return { move, finish };
}

const everyOther = (_, at) => at % 2 === 0;
const count = (leases, field) => leases.filter((lease) => lease[field]).length;

// Every call of each history is made in a slot that is moving, and whose keys move now and then.
const moves = new Map();
const random = randomSource(1);
const subject = {
  seeds: 1,
  limits: [3, 20, 7000],
  start: START,
  canScan: false,
  storeFor(clock) {
    const store = redisStore(io, { clock, shards: 1 });
    async function run(definition, operation) {
      const name = encodeURIComponent(definition.name);
      if (!moves.has(name)) {
        const reply = await store.run(definition, operation);
        moves.set(name, await startMove(name));
        return reply;
      }
      if (random.next() < 0.05) await moves.get(name).move(() => random.next() < 0.3);
      return store.run(definition, operation);
    }
    return { ...store, run };
  },
};
testAgainstCore(subject);
testPlansAgainstCore(subject);

for (const [library, client] of Object.entries({ ioredis: io, "node-redis": nodeRedis })) {
  test(`with ${library}, racing processes admit exactly the limit while a move is stalled`, async () => {
    const clock = new ManualClock(START);
    const name = `race-${library}`;
    const processes = [1, 2, 3].map(() => {
      const limits = chain([
        tokenBucket({ limit: 12, per: "1h", by: "user", clock }),
        slidingLog({ limit: 100, per: "1h", clock }),
        concurrency({ limit: 200, clock }),
      ]);
      return distributed(limits, { ...DIRECT, store: redisStore(client, { clock }), name });
    });
    const attempt = (at, users) => processes[at % 3].attempt({ key: `u${at % users}` });
    const race = (calls, users) => Promise.all(Array.from({ length: calls }, (_, at) => attempt(at, users)));
    for (let at = 0; at < 30; at++, clock.advance(1)) await attempt(at, 5);
    const { move, finish } = await startMove(name);
    await move(everyOther);

    const perUser = await race(100, 5);
    assert.deepEqual([count(perUser, "granted"), count(perUser, "degraded")], [30, 0]);
    await processes[0].pause("1s");
    assert.equal((await attempt(7, 10)).reason, "paused");
    await processes[1].resume();
    const overall = await race(200, 40);
    assert.deepEqual([count(overall, "granted"), count(overall, "degraded")], [40, 0]);
    await overall.find((lease) => lease.granted).refund();
    await assert.rejects(processes[0].keys(), /wait until its cluster slot has moved/);

    await finish();
    // The refused have handed back all that they took.
    const left = await Promise.all(
      Array.from({ length: 40 }, (_, at) => processes[0].peek({ key: `u${at}`, cost: 0 })),
    );
    assert.deepEqual(remaining(left[0]).slice(1), [1, 101]);
    assert.equal(
      left.reduce((sum, lease) => sum + 12 - remaining(lease)[0], 0),
      99,
    );
  });
}

test("keys of version 1 and counters count while their slot moves", async () => {
  const old = released("paceline");
  const [name, key, clock] = ["old", "u1", new ManualClock(START)];
  const rate = { limit: 9, per: "1h", by: "user" };
  const oldStore = released("paceline/redis").redisStore(io, { clock: new old.ManualClock(START), shards: 1 });
  const oldLimits = old.chain([old.fixedWindow(rate), old.slidingLog(rate)]);
  await old.distributed(oldLimits, { store: oldStore, name, timeout: "1m" }).attempt({ key, cost: 5 });
  await released("paceline/http").counter({ store: oldStore, name }).hit(key, "1h");
  const { move, finish } = await startMove(name);
  await move(everyOther);

  const store = redisStore(io, { clock, shards: 1 });
  const limits = chain([
    fixedWindow({ ...rate, name: "window", clock }),
    slidingLog({ ...rate, name: "log", clock }),
    tokenBucket({ ...rate, clock }),
  ]);
  const shared = distributed(limits, { ...DIRECT, store, name });
  const lease = await shared.attempt({ key, cost: 3 });
  assert.deepEqual(remaining(lease), [1, 1, 6]);
  assert.equal((await shared.attempt({ key, cost: 2 })).reason, "limited");
  await lease.settle(2);
  await shared.override({ log: 20 }, { key });
  assert.deepEqual(remaining(await shared.peek({ key, cost: 0, plan: { window: 10 } })), [3, 13, 7]);
  await shared.clearOverride({ key });
  const hits = counter({ store, name });
  assert.deepEqual([await hits.hit(key, "1h"), await hits.hit("u2", "1h"), await hits.hit("u2", "1h")], [2, 1, 2]);
  await finish();
  assert.deepEqual(remaining(await shared.peek({ key, cost: 0 })), [2, 2, 7]);
});

test("a step that is delivered twice gives permits back once", async () => {
  const [name, clock] = ["twice", new ManualClock(START)];
  let deliveries = 1;
  async function send(command, script, keys, args) {
    if (deliveries > 1 && keys.length > 1) throw new Error("TRYAGAIN Multiple keys request during rehashing of slot");
    const replies = [];
    for (let count = 0; count < deliveries; count++)
      replies.push(await io[command](script, keys.length, ...keys, ...args));
    return replies[0];
  }
  // It stands for a proxy: it is not known as a cluster's, so every key is declared, and it passes TRYAGAIN on.
  const plain = { eval: (...args) => send("eval", ...args), evalsha: (...args) => send("evalsha", ...args) };
  const limiter = fixedWindow({ limit: 9, per: "1h", clock });
  const shared = distributed(limiter, { ...DIRECT, store: redisStore(plain, { clock }), name });
  const [lease] = await Promise.all([shared.attempt(2), shared.attempt(5)]);
  const { finish } = await startMove(name);
  deliveries = 2;
  await lease.refund();
  deliveries = 1;
  await finish();
  assert.equal((await shared.statistics()).available, 4);
});

test("a cluster that refuses undeclared keys gets them all declared", async () => {
  let refusals = 0;
  const send = (command) => async (script, keys, args) => {
    if (args.some((arg) => arg.startsWith("paceline:"))) {
      refusals++;
      // Dragonfly's words.
      throw new Error("ERR script tried accessing undeclared key");
    }
    return io[command](script, keys.length, ...keys, ...args);
  };
  const store = redisStore({ isCluster: true, eval: send("eval"), evalsha: send("evalsha") });
  const shared = distributed(slidingLog({ limit: 9, per: "1h" }), { ...DIRECT, store, name: "declared" });
  assert.deepEqual([(await shared.attempt()).remaining, (await shared.attempt()).remaining, refusals], [8, 7, 1]);
});
