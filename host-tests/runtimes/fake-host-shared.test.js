// The line in front of a store, under the rules of Workers.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { FakeHost } from "./support/fake-host.js";

const CALL_MS = 10;

for (const wakesAcrossRequests of [true, false]) {
  /** A call to its store takes time and dies with its request. Then it fails, so that the local copy decides. */
  function share(policy, options) {
    const host = new FakeHost({ wakesAcrossRequests });
    const local = host.paceline[policy](options);
    const calls = [];
    const run = () => {
      calls.push(host.currentRequest);
      return new Promise((_, reject) => local.clock.setTimer(CALL_MS, () => reject(new Error("down"))));
    };
    return {
      host,
      calls,
      limiter: host.paceline.distributed(local, { name: "n", store: { run, count: run }, onError: "local" }),
    };
  }

  async function spent(policy = "slidingLog", options = { per: "1s" }) {
    const setup = share(policy, { limit: 1, ...options });
    const first = await setup.host.start(() => setup.limiter.attempt());
    await setup.host.advanceTo(CALL_MS);
    return { ...setup, lease: first.result };
  }

  describe(`where one request ${wakesAcrossRequests ? "can" : "cannot"} wake another`, () => {
    test("waiters go in order, and each calls the store from its own request", async () => {
      const { host, limiter, calls } = await spent("slidingLog", { per: 300 });
      const requests = [];
      while (requests.length < 12) requests.push(await host.start(() => limiter.acquire()));
      await host.advanceTo(6000);
      for (const [index, request] of requests.entries()) {
        assert.equal(request.result.status, "granted");
        assert.ok(request.at >= (requests[index - 1]?.at ?? 0) + 280, `${index} at ${request.at}`);
        assert.ok(calls.includes(request));
      }
      assert.ok(calls.length <= 2 * requests.length + 2, `${calls.length} calls`);
      assert.equal(host.liveTimers, 0);
    });

    for (const [when, diesAt] of [
      ["in its first call", CALL_MS + 1],
      ["in line", 100],
      ["in the call that would grant it", 1000 + CALL_MS + 5],
    ]) {
      test(`a waiter that dies ${when} does not block the next`, async () => {
        const { host, limiter } = await spent();
        const dead = await host.start(() => limiter.acquire());
        const living = await host.start(() => limiter.acquire());
        await host.advanceTo(diesAt);
        assert.equal(dead.result, undefined);
        host.end(dead);
        await host.advanceTo(diesAt + 1300);
        assert.equal(living.result?.status, "granted");
      });
    }

    test("the dead hold no claim against a later attempt", async () => {
      const { host, limiter } = await spent("slidingLog", { per: "1m", limit: 2 });
      const dead = await host.start(() => limiter.acquire(2));
      await host.advanceTo(100);
      host.end(dead);
      await host.advanceTo(1100);
      const later = await host.start(() => limiter.attempt());
      await host.advanceTo(1200);
      assert.equal(later.result.status, "granted");
    });

    test("a slot passes from request to request", async () => {
      const { host, limiter, lease } = await spent("concurrency", {});
      const requests = [];
      while (requests.length < 5) requests.push(await host.start(() => limiter.run(() => "done")));
      await host.advanceTo(3000);
      assert.equal(requests[0].result, undefined);
      await host.start(() => lease.release());
      await host.advanceTo(3300);
      assert.deepEqual(new Set(requests.map(({ result }) => result)), new Set(["done"]));
    });

    for (const [reason, request, act] of [
      [undefined, {}, ({ lease }) => lease.release()],
      ["timeout", { timeout: 2600 }, () => {}],
      ["aborted", {}, ({ controller }) => controller.abort()],
      ["closed", {}, ({ limiter }) => limiter.close()],
    ]) {
      test(`a waiter that was taken for dead can still end as ${reason ?? "granted"}`, async () => {
        const controller = new AbortController();
        const { host, limiter, lease } = await spent("concurrency", {});
        const stalled = await host.start(() => limiter.acquire({ ...request, signal: controller.signal }));
        await host.advanceTo(100);
        host.stall(stalled, 2000);
        await host.advanceTo(1500);
        const statistics = await host.start(() => limiter.statistics());
        await host.advanceTo(1600);
        assert.equal(statistics.result.waiting, 0);
        await host.start(() => act({ lease, limiter, controller }));
        await host.advanceTo(3000);
        assert.equal(stalled.result.reason, reason);
      });
    }
  });
}
