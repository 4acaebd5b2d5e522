import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { FakeHost } from "./support/fake-host.js";

const range = (length) => Array.from({ length }, (_, index) => index);

async function startEach(host, count, handler) {
  const requests = [];
  for (const _ of range(count)) requests.push(await host.start(handler));
  return requests;
}

async function spentLog(hostOptions, options) {
  const host = new FakeHost(hostOptions);
  const limiter = host.paceline.slidingLog({ limit: 1, per: "1s", ...options });
  await host.start(() => limiter.attempt());
  return { host, limiter };
}

async function takenSlot(hostOptions, options) {
  const host = new FakeHost(hostOptions);
  const limiter = host.paceline.concurrency({ limit: 1, ...options });
  const { result: lease } = await host.start(() => limiter.attempt());
  return { host, limiter, release: () => host.start(() => lease.release()) };
}

describe("at module scope", () => {
  const policies = "tokenBucket gcra fixedWindow slidingLog slidingCounter segmentedWindow".split(" ");

  test("every policy can be built, and then exactly one burst passes", async () => {
    const host = new FakeHost();
    for (const policy of policies) {
      for (const [by, key] of [[], ["user", "a"]]) {
        const limiter = host.paceline[policy]({ limit: 3, per: "1s", by });
        const { result } = await host.start(() => range(10).filter(() => limiter.attempt({ key }).granted));
        assert.deepEqual(result, [0, 1, 2], policy);
      }
    }
  });

  test("composed limiters can be built", async () => {
    const host = new FakeHost();
    const { chain, concurrency, dualBucket, pacer, partitioned, tokenBucket } = host.paceline;
    const limiters = [
      chain([tokenBucket({ limit: 1, per: "1s" }), concurrency({ limit: 2, expireAfter: "1m" })]),
      dualBucket({ requests: 1, tokens: 100 }),
      pacer("1"),
    ];
    const tiers = partitioned({ create: () => tokenBucket({ limit: 1, per: "1s" }) });
    const asks = limiters.map((limiter, index) => () => limiter.attempt(index === 1 ? { cost: { tokens: 1 } } : 1));
    for (const ask of [...asks, () => tiers.attempt({ key: "a" })]) {
      assert.deepEqual((await host.start(() => [ask().granted, ask().granted])).result, [true, false]);
    }
  });

  test("a wait fails with the host's error, and keeps no place", async () => {
    const host = new FakeHost();
    const limiter = host.paceline.concurrency({ limit: 1 });
    const lease = limiter.attempt();
    await assert.rejects(limiter.acquire(), /global scope/);
    lease.release();
    assert.equal((await host.start(() => limiter.acquire())).result.status, "granted");
  });
});

test("a limit refills though no timer ever fires", async () => {
  const host = new FakeHost();
  const limiter = host.paceline.fixedWindow({ limit: 2, per: "5s" });
  const passes = async () => (await host.start(() => range(3).filter(() => limiter.attempt().granted).length)).result;
  assert.equal(await passes(), 2);
  await host.advanceTo(7000);
  assert.equal(await passes(), 2);
  assert.equal(host.timersFired, 0);
});

test("on a host that is not known to drop timers, the newest waiter has one", async () => {
  const { host, limiter } = await spentLog({ userAgent: "other" });
  const dead = await host.start(() => limiter.acquire());
  await host.advanceTo(100);
  host.end(dead);
  const living = await host.start(() => limiter.acquire());
  await host.advanceTo(3000);
  assert.equal(living.at, 2000);
});

for (const wakesAcrossRequests of [true, false]) {
  const hostOptions = { wakesAcrossRequests };
  /** How long an answer from another request may lie unseen. */
  const poll = wakesAcrossRequests ? 0 : 20;

  describe(`where one request ${wakesAcrossRequests ? "can" : "cannot"} wake another`, () => {
    test("waiters of many requests start on time and in order, and leave no timer", async () => {
      const { host, limiter } = await spentLog(hostOptions, { per: 70 });
      const requests = await startEach(host, 30, () => limiter.acquire());
      await host.advanceTo(5000);
      assert.deepEqual(
        requests.map(({ at }) => at),
        range(30).map((index) => 70 * (index + 1)),
      );
      assert.equal(host.liveTimers, 0);
    });

    for (const [diesAt, latest] of [
      [100, 1100],
      [999, 2000],
    ]) {
      test(`a waiter that dies at ${diesAt} gives its permit to the next`, async () => {
        const { host, limiter } = await spentLog(hostOptions);
        const dead = await host.start(() => limiter.acquire());
        await host.advanceTo(diesAt);
        host.end(dead);
        const living = await host.start(() => limiter.acquire());
        await host.advanceTo(3000);
        assert.equal(living.result.status, "granted");
        assert.ok(living.at >= 1000 && living.at <= latest, `at ${living.at}`);
      });
    }

    test("a waiter is not late because the one that kept time has died", async () => {
      const { host, limiter } = await spentLog(hostOptions, { per: 600 });
      const dead = await host.start(() => limiter.acquire({ priority: -1 }));
      const living = await host.start(() => limiter.acquire());
      await host.advanceTo(550);
      host.end(dead);
      await host.advanceTo(3000);
      assert.equal(living.at, 600);
    });

    test("a released slot reaches a waiter in another request", async () => {
      const { host, limiter, release } = await takenSlot(hostOptions);
      const waiting = await host.start(() => limiter.acquire());
      await host.advanceTo(5001);
      await release();
      await host.advanceTo(5001 + poll);
      assert.deepEqual([waiting.result.status, waiting.result.waitedMs], ["granted", 5001]);
    });

    test("100 dead waiters hold up a slot no longer than one does", async () => {
      const { host, limiter, release } = await takenSlot(hostOptions);
      for (const request of await startEach(host, 100, () => limiter.acquire())) host.end(request);
      const living = await host.start(() => limiter.run(() => "done"));
      await release();
      await host.advanceTo(1000);
      assert.equal(living.result, "done");
      const { available, waiting, running } = (await host.start(() => limiter.statistics())).result;
      assert.deepEqual([available, waiting, running], [1, 0, 0]);
    });

    for (const call of ["attempt", "peek", "acquire"]) {
      test(`${call} finds the slot of a dead waiter free, with no timer left`, async () => {
        const { host, limiter, release } = await takenSlot(hostOptions);
        host.end(await host.start(() => limiter.acquire()));
        await release();
        await host.advanceTo(1000);
        assert.equal((await host.start(() => limiter[call]())).result.status, "granted");
      });
    }

    test("a queue that is full of the dead takes a newcomer", async () => {
      const { host, limiter } = await spentLog(hostOptions, { per: "3s", queue: { limit: 2 } });
      for (const request of await startEach(host, 2, () => limiter.acquire())) host.end(request);
      await host.advanceTo(1000);
      const living = await host.start(() => limiter.acquire());
      await host.advanceTo(3000);
      assert.equal(living.result.status, "granted");
    });

    test("a timeout and an abort end a wait", async () => {
      const { host, limiter } = await takenSlot(hostOptions);
      const controller = new AbortController();
      const timed = await host.start(() => limiter.acquire({ timeout: 1234 }));
      const aborted = await host.start(() => limiter.acquire({ signal: controller.signal }));
      await host.start(() => controller.abort());
      await host.advanceTo(2000);
      assert.deepEqual([timed.result.reason, timed.at, aborted.result.reason], ["timeout", 1234, "aborted"]);
      assert.equal(aborted.at, poll);
    });

    describe("a waiter that was taken for dead", () => {
      async function takenForDead(request) {
        const setup = await takenSlot(hostOptions);
        const { host, limiter } = setup;
        const stalled = await host.start(() => limiter.acquire(request));
        host.stall(stalled, 2000);
        await host.advanceTo(1500);
        assert.equal((await host.start(() => limiter.statistics())).result.waiting, 0);
        return { ...setup, stalled };
      }

      test("joins again, and is granted in its turn", async () => {
        const { host, stalled, release } = await takenForDead();
        await host.advanceTo(3000);
        assert.equal(stalled.result, undefined);
        await release();
        await host.advanceTo(3000 + poll);
        assert.deepEqual([stalled.result.status, stalled.result.waitedMs], ["granted", stalled.at]);
      });

      test("keeps its plan as it was", async () => {
        const plan = { limit: 3 };
        const { host, stalled, release } = await takenForDead({ cost: 3, plan });
        plan.limit = 9;
        await host.advanceTo(3000);
        await release();
        await host.advanceTo(3000 + poll);
        assert.deepEqual([stalled.result.status, stalled.result.limit], ["granted", 3]);
      });

      test("keeps its timeout", async () => {
        const { host, stalled } = await takenForDead({ timeout: 2600 });
        await host.advanceTo(3000);
        assert.deepEqual([stalled.result.reason, stalled.at], ["timeout", 2600]);
      });

      test("learns of an abort or of closing", async () => {
        for (const reason of ["aborted", "closed"]) {
          const controller = new AbortController();
          const { host, limiter, stalled } = await takenForDead({ signal: controller.signal });
          await host.start(() => (reason === "closed" ? limiter.close() : controller.abort()));
          await host.advanceTo(2000);
          assert.deepEqual([stalled.result.status, stalled.result.reason], ["abandoned", reason]);
        }
      });
    });

    test("whoever dies or stalls, the living finish, one at a time, and the slot comes back", async () => {
      let seed = 1;
      const below = (bound) => {
        seed = (seed * 48271) % 2147483647;
        return seed % bound;
      };
      const host = new FakeHost(hostOptions);
      const limiter = host.paceline.concurrency({ limit: 1 });
      const living = new Set();
      const leases = [];
      for (let time = 0; time < 15_000 || living.size > 0; time += 50) {
        assert.ok(time < 60_000, "the line is stuck");
        await host.advanceTo(time);
        if (time < 15_000 && below(3) === 0)
          living.add(await host.start(() => limiter.acquire({ priority: below(3) })));
        for (const request of living) {
          const fate = below(200);
          if (request.result !== undefined) leases.push(request.result);
          else if (fate === 0) host.end(request);
          else if (fate === 1) host.stall(request, time + below(3000));
          if (request.state === "ended") living.delete(request);
        }
        assert.ok(leases.length <= 1 && leases.every((lease) => lease.granted));
        if (below(2) === 0) await host.start(() => leases.pop()?.release());
      }
      await host.start(() => leases.pop()?.release());
      await host.advanceTo(host.time + 1000);
      const { available, waiting } = (await host.start(() => limiter.statistics())).result;
      assert.deepEqual([available, waiting, host.liveTimers], [1, 0, 0]);
    });
  });
}

test("in a crowd, one request keeps time and the others only show that they live", async () => {
  const { host, limiter } = await spentLog({}, { per: 5 });
  const requests = await startEach(host, 200, () => limiter.acquire());
  await host.advanceTo(1000);
  assert.equal(requests.at(-1).at, 1000);
  assert.ok(host.timersFired < 1000, `${host.timersFired} timers fired`);
});

for (const wakesAcrossRequests of [true, false]) {
  describe(`own members, ${wakesAcrossRequests ? "with" : "without"} wake-ups across requests`, () => {
    async function rig() {
      const host = new FakeHost({ wakesAcrossRequests });
      const { chain, granted, partitioned, slidingLog } = host.paceline;
      const askedIn = [];
      const attempt = () => granted(void askedIn.push(host.currentRequest));
      const own = { attempt, acquire: async () => attempt(), statistics: () => ({}), replenish: () => false };
      const limiter = chain([own, partitioned({ create: () => slidingLog({ limit: 1, per: "2s" }) })]);
      const requests = await startEach(host, 3, async () => (await limiter.acquire({ key: "a" })).status);
      return { host, askedIn, requests };
    }

    test("are asked in their waiter's own request", async () => {
      const { host, askedIn, requests } = await rig();
      await host.advanceTo(10_000);
      assert.deepEqual(
        requests.map((request) => [request.result, askedIn.indexOf(request)]),
        [0, 1, 2].map((at) => ["granted", at]),
      );
      assert.equal(host.liveTimers, 0);
    });

    test("are not asked for a request that has died, which delays no other", async () => {
      const { host, askedIn, requests } = await rig();
      host.end(requests[1]);
      await host.advanceTo(2_100);
      assert.deepEqual([requests[2].result, askedIn.length], ["granted", 2]);
    });

    test("are asked for a request that only seemed dead", async () => {
      const { host, requests } = await rig();
      host.stall(requests[1], 3_000);
      await host.advanceTo(10_000);
      assert.deepEqual(
        requests.map(({ result }) => result),
        ["granted", "granted", "granted"],
      );
    });
  });
}
