// Time is the test's own even where the server really fails, so a busy machine cannot make a call look late.

import assert from "node:assert/strict";
import { once } from "node:events";
import { after, test } from "node:test";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { chain, concurrency, distributed, ManualClock, slidingLog, tokenBucket } from "paceline";
import { counter } from "paceline/http";
import { redisStore } from "paceline/redis";
import { createClient } from "redis";
import { startLossyProxy } from "./support/fronts.js";
import { createRig } from "./support/rig.js";
import { startValkey } from "./support/valkey.js";

const valkey = await startValkey();
after(() => valkey.stop());
const client = await valkey.connect();

const TIMEOUT = 50;
const hang = () => new Promise(() => {});
const refuse = () => Promise.reject(new Error("connection refused"));

const CLIENTS = {
  ioredis: (server) => server.connect({ retryStrategy: () => 20 }),
  async "node-redis"(server, context) {
    const node = createClient({ url: server.url, socket: { reconnectStrategy: 20 } }).on("error", () => {});
    context.after(() => node.destroy());
    return node.connect();
  },
};

for (const [kind, connect] of Object.entries(CLIENTS)) {
  test(`with ${kind}, calls under load outlast a server that hangs, stops and restarts`, async (context) => {
    const server = await startValkey();
    const store = redisStore(await connect(server, context));
    context.after(() => server.stop());
    const clock = new ManualClock();
    const expected = { local: undefined, allow: undefined, deny: "store-error", wait: "store-error" };
    const limiters = Object.keys(expected).map((onError) =>
      distributed(tokenBucket({ limit: 1e6, per: "1s", clock }), { store, name: onError, timeout: TIMEOUT, onError }),
    );
    const load = () => limiters.flatMap((shared) => Array.from({ length: 16 }, () => shared.attempt()));

    async function expectOutage(fail) {
      const answers = [];
      const note = (calls) => {
        const since = clock.now();
        for (const call of calls) call.then((lease) => answers.push({ lease, took: clock.now() - since }));
        return calls.length;
      };
      let made = note(load());
      await fail();
      const madeBefore = made;
      await clock.advanceAsync(TIMEOUT);
      assert.equal(answers.length, madeBefore);
      for (let round = 0; round < 30; round++) {
        made += note(load());
        await clock.advanceAsync(20);
      }
      await clock.advanceAsync(TIMEOUT);
      assert.equal(answers.length, made);
      assert.ok(answers.every(({ took }) => took <= TIMEOUT));
      for (const { lease } of answers.slice(madeBefore)) {
        assert.equal(lease.degraded, true);
        assert.match(lease.error.code, /^store-(timeout|failed)$/);
      }
      const calls = limiters.map((shared) => shared.attempt());
      await clock.advanceAsync(TIMEOUT);
      assert.deepEqual(
        (await Promise.all(calls)).map(({ reason }) => reason),
        Object.values(expected),
      );
    }

    async function expectRecovery(mend) {
      const waiter = limiters[3].acquire();
      await mend();
      for (let isDegraded = true; isDegraded; await sleep(10)) {
        await clock.advanceAsync(250);
        isDegraded = (await Promise.all(load())).some(({ degraded }) => degraded);
      }
      await clock.advanceAsync(250);
      const lease = await waiter;
      assert.deepEqual([lease.granted, lease.degraded], [true, false]);
    }

    assert.ok((await Promise.all(load())).every(({ granted, degraded }) => granted && !degraded));
    await expectOutage(server.freeze);
    await expectRecovery(server.thaw);
    await expectOutage(server.kill);
    await expectRecovery(server.start);
  });
}

test("a store that hangs gives a degraded answer at the timeout, and is then asked only now and again", async () => {
  const rig = createRig(client);
  const shared = rig.share(slidingLog({ limit: 1000, per: "1h", clock: rig.clock }), { timeout: TIMEOUT });
  const events = [];
  shared.on("store-error", (event) => events.push(event));
  rig.fault = hang;
  const first = rig.watch(shared.attempt());
  await rig.advance(TIMEOUT);
  assert.deepEqual([first.at, first.outcome, first.lease.degraded], [TIMEOUT, "store-error", true]);
  assert.deepEqual(events, [{ name: rig.name, error: first.lease.error }]);
  assert.match(first.lease.error.message, /did not answer within 50 ms/);
  for (let count = 0; count < 100; count++) {
    shared.attempt();
    await rig.advance(10, 10);
  }
  assert.equal(rig.calls.length, 4);
  rig.fault = undefined;
  await rig.advance(250, 250);
  assert.equal((await shared.attempt()).degraded, false);
});

test("the local copy has its share of each limit, charges all or nothing, and keeps this process's pauses", async () => {
  const rig = createRig(client);
  const { clock } = rig;
  const limiter = chain([slidingLog({ limit: 100, per: "1m", by: "user", clock }), concurrency({ limit: 8, clock })]);
  const shared = rig.share(limiter, { localShare: 0.29 });
  rig.fault = refuse;
  const leases = await Promise.all([1, 2, 3].map(() => shared.attempt({ key: "a" })));
  assert.deepEqual(
    leases.map(({ reason, limits }) => [reason, ...limits.map(({ remaining }) => remaining)]),
    [
      [undefined, 28, 1],
      [undefined, 27, 0],
      ["limited", 27, 0],
    ],
  );
  assert.equal(leases[0].error.message, "the store failed: connection refused");
  const waiter = rig.watch(shared.acquire({ key: "b" }));
  await rig.settle();
  await leases[0].refund();
  await rig.settle();
  assert.equal(waiter.outcome, "granted");
  await leases[1].release();
  assert.equal(await shared.pause("5s", { key: "a" }), false);
  const { reason, retryAfterMs, limits } = await shared.attempt({ key: "a" });
  assert.deepEqual([reason, retryAfterMs, limits[0].remaining], ["paused", 5000, 28]);
  assert.equal((await shared.statistics()).degraded, true);
  assert.equal((await shared.attempt({ key: "c", cost: 9 })).reason, "impossible");
  await assert.rejects(shared.keys(), { name: "StoreError", code: "store-failed" });
  assert.equal(limiter.statistics().succeeded, 0);
});

test('with "wait", a waiter outlasts the outage unless its own timeout comes first', async () => {
  const rig = createRig(client);
  const shared = rig.share(slidingLog({ limit: 5, per: "1h", clock: rig.clock }), { onError: "wait" });
  rig.fault = refuse;
  const seen = [{}, { timeout: 300 }, {}].map((request) => rig.watch(shared.acquire(request)));
  await rig.advance(600, 50);
  rig.fault = undefined;
  await rig.advance(200, 50);
  assert.deepEqual(
    seen.map(({ outcome, at, lease }) => [outcome, at, lease.degraded]),
    [
      ["granted", 750, false],
      ["timeout", 300, true],
      ["granted", 750, false],
    ],
  );
});

for (const [onError, remaining] of [
  ["deny", [5, 1]],
  ["allow", [4, 1]],
]) {
  test(`with "${onError}", a grant that comes too late keeps no slot, and a permit only if it was used`, async () => {
    const rig = createRig(client);
    const { clock } = rig;
    const limiter = chain([slidingLog({ limit: 5, per: "1h", clock }), concurrency({ limit: 1, clock })]);
    const shared = rig.share(limiter, { onError, timeout: TIMEOUT });
    const delay = Promise.withResolvers();
    let late;
    rig.fault = (send) => {
      late = delay.promise.then(send);
      return late;
    };
    shared.attempt();
    await rig.advance(TIMEOUT, TIMEOUT);
    rig.fault = undefined;
    delay.resolve();
    await late;
    await rig.settle();
    const { limits } = await shared.peek(0);
    assert.deepEqual(
      limits.map((limit) => limit.remaining),
      remaining,
    );
  });
}

test("a call whose reply is lost, and which the client sends again, never gives permits twice", async (context) => {
  const proxy = await startLossyProxy(valkey);
  context.after(proxy.stop);
  const lossy = await valkey.connect({ port: proxy.port, retryStrategy: () => 5 });
  const build = (over) =>
    distributed(tokenBucket({ limit: 1, per: "30d", burst: 100, by: "user" }), {
      store: redisStore(over),
      name: "lossy",
      timeout: "1m",
    });
  const [shared, direct] = [build(lossy), build(client)];
  const key = "a";
  async function availableAfterLosing(call, meanwhile) {
    proxy.loseReply(meanwhile);
    const reconnected = once(lossy, "ready");
    await call();
    await reconnected;
    return (await direct.statistics({ key })).available;
  }

  await shared.attempt({ key, cost: 50 });
  const [refunded, settled] = await Promise.all([10, 10].map((cost) => shared.attempt({ key, cost })));
  assert.equal(await availableAfterLosing(() => refunded.refund()), 40);
  assert.equal(await availableAfterLosing(() => settled.settle(4)), 46);
  assert.equal(await availableAfterLosing(() => shared.adjust(4, { key })), 50);
  assert.equal(await availableAfterLosing(() => shared.attempt({ key, cost: 5 })), 40, "it was sent twice");
  const spend = () => direct.attempt({ key, cost: 30 });
  assert.equal(await availableAfterLosing(() => shared.reset({ key }), spend), 70);
});

test("a refund that arrives after its mark would have expired is dropped", async (context) => {
  const store = redisStore(client);
  const shared = distributed(slidingLog({ limit: 5, per: "1h" }), { store, name: "late", timeout: "1m" });
  const lease = await shared.attempt();
  // Its deadline is then as far past as after a long reconnection.
  const now = Date.now();
  const stopped = context.mock.method(Date, "now", () => now - 60_000);
  const refunded = lease.refund();
  await nextTurn();
  stopped.mock.restore();
  await refunded;
  assert.equal((await shared.statistics()).available, 4);
});

test("a stall of this process uses up only a part of the store's time", async () => {
  const rig = createRig(client);
  let stalled = 0;
  const clock = { now: () => rig.clock.now() + stalled, setTimer: (ms, fire) => rig.clock.setTimer(ms, fire) };
  const shared = rig.share(slidingLog({ limit: 5, per: "1h", clock }));
  const reply = Promise.withResolvers();
  rig.fault = (send) => reply.promise.then(send);
  const attempt = shared.attempt();
  // After a stall, the timer that is overdue fires before the socket is read.
  stalled = 60_000;
  rig.clock.advance(250);
  reply.resolve();
  assert.deepEqual([(await attempt).granted, (await attempt).degraded], [true, false]);
});

test("a server that may not run scripts denies even waiters at once, and that is logged once", async (context) => {
  const server = await startValkey();
  context.after(() => server.stop());
  const own = await server.connect();
  await own.call("acl", "setuser", "default", "-@scripting");
  const logged = context.mock.method(console, "error", () => {});
  const options = { store: redisStore(own), name: "api", timeout: "1m" };
  const shared = distributed(slidingLog({ limit: 5, per: "1h", by: "user" }), options);
  for (const lease of [await shared.acquire({ key: "secret" }), await shared.attempt({ key: "secret" })]) {
    assert.deepEqual([lease.reason, lease.error.code], ["store-error", "store-unusable"]);
  }
  await assert.rejects(counter(options).hit("secret", "1m"), { code: "store-unusable" });
  assert.equal(logged.mock.callCount(), 2, "once for the limiter, and once for the counter");
  assert.ok(logged.mock.calls.every(({ arguments: [text] }) => /NOPERM/.test(text) && !text.includes("secret")));
});
