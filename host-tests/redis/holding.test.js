// Every way of holding a shared slot renews it while the work lasts, and releases it afterwards.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { chain, circuitBreaker, concurrency, partitioned, tokenBucket } from "paceline";
import { throttledFetch } from "paceline/http";
import { createRig } from "./support/rig.js";
import { startValkey } from "./support/valkey.js";

const valkey = await startValkey();
after(() => valkey.stop());
const client = await valkey.connect();

const passingOn = (shared) => ({
  acquire: ({ cost, signal }) => shared.acquire({ cost, signal }),
  attempt: () => assert.fail("it is only waited for"),
  statistics: () => ({}),
  replenish: () => false,
});

const SHAPES = {
  alone: (shared) => shared,
  "in a chain": (shared, clock) => chain([shared, circuitBreaker({ clock })]),
  "beside partitions": (shared, clock) =>
    chain([shared, partitioned({ by: () => "a", create: () => tokenBucket({ limit: 9, per: "1s", clock }), clock })]),
  "behind a limiter of one's own": (shared, clock) => chain([passingOn(shared)], { clock }),
};

const WAYS = {
  run: (limiter, work) => limiter.run(() => work),
  wrap: (limiter, work) => limiter.wrap(() => work)(),
  throttledFetch: async (limiter, work) => {
    const body = new ReadableStream({ start: (controller) => work.then(() => controller.close()) });
    await (await throttledFetch(limiter, { fetch: async () => new Response(body) })("http://127.0.0.1/")).text();
  },
};

for (const [shape, build] of Object.entries(SHAPES)) {
  for (const [way, hold] of Object.entries(WAYS)) {
    test(`${way} keeps a shared slot ${shape}, and then frees it`, async () => {
      const rig = createRig(client);
      const [here, there] = [1, 2].map(() => rig.share(concurrency({ limit: 1, clock: rig.clock })));
      const work = Promise.withResolvers();
      const done = hold(build(here, rig.clock), work.promise);
      await rig.advance(270_000, 5000);
      assert.equal((await there.attempt()).reason, "limited");
      work.resolve();
      await done;
      await rig.settle();
      const calls = rig.calls.length;
      await rig.advance(40_000, 5000);
      assert.equal(rig.calls.length, calls, "it is no longer renewed");
      assert.equal((await there.attempt()).granted, true);
    });
  }
}

test("a lease still reaches the store after its limiter is closed, and an attempt under way is answered", async () => {
  const rig = createRig(client);
  const [here, there] = [1, 2].map(() => rig.share(concurrency({ limit: 1, clock: rig.clock })));
  const attempt = here.attempt();
  here.close();
  const lease = await attempt;
  assert.equal((await there.peek()).granted, false);
  await lease.release();
  assert.equal((await there.peek()).granted, true);
});

test("idle waits until a batch's unused permits are back in the store", async () => {
  const rig = createRig(client);
  const build = (options) => rig.share(tokenBucket({ limit: 10_000, per: "30d", clock: rig.clock }), options);
  const batched = build({ batch: { size: 100, keep: "1m" } });
  const leases = [];
  while (leases.length < 500) leases.push(await batched.attempt());
  assert.ok(rig.calls.length < 20, `${rig.calls.length} calls`);
  await Promise.all([leases[250].refund(), leases[251].settle(4)]);
  await batched.idle();
  assert.equal((await build().statistics()).available, 10_000 - 500 + 1 - 3);
});

for (const how of ["abort", "close"]) {
  test(`idle waits until a grant that was on its way at ${how} has been given back`, async () => {
    const rig = createRig(client);
    const [ours, theirs] = [0, 1].map(() => rig.share(concurrency({ limit: 1, clock: rig.clock })));
    const stop = new AbortController();
    const asked = ours.acquire({ signal: stop.signal });
    if (how === "abort") stop.abort();
    else ours.close();
    assert.equal((await asked).granted, false);
    await ours.idle();
    assert.equal((await theirs.attempt()).granted, true);
  });
}
