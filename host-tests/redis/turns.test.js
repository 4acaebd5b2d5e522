// Reserved turns and grants that are refunded in parts, through the store's own interface.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import * as paceline from "paceline";
import { redisStore } from "paceline/redis";
import { randomSource, START } from "./support/rig.js";
import { startValkey } from "./support/valkey.js";

const valkey = await startValkey();
after(() => valkey.stop());
const client = await valkey.connect();

let names = 0;

/** Takes a list of policies and their options. */
function open(...members) {
  const clock = new paceline.ManualClock(START);
  const store = redisStore(client, { clock });
  const build = (clock) =>
    paceline.chain(members.map(([policy, options]) => Reflect.get(paceline, policy)({ ...options, clock })));
  let definition;
  const check = (given) => {
    definition = given;
  };
  paceline.distributed(build(clock), { store: { ...store, check }, name: `turns ${names++}` });
  const each = (value) => members.map(() => value);
  const run = (operation) => store.run(definition, { keys: each(""), ...operation });
  return {
    clock,
    build,
    run,
    decide: (cost, withinMs) => run({ type: "decide", costs: each(cost), withinMs }),
    refund: ({ grant }, cost) => run({ type: "refund", grant, charged: each(cost) }),
  };
}

const bucket = ["tokenBucket", { limit: 3, per: 1000, burst: 1 }];

test("a turn is reserved exactly, if it is near enough", async () => {
  const { decide } = open(bucket);
  const replies = [];
  for (const withinMs of [500, 500, 500, 700]) replies.push(await decide(1, withinMs));
  assert.deepEqual(
    replies.map(({ grant, delayMs, readings }) => [grant !== undefined, delayMs, readings[0].waitMs]),
    [
      [true, 0, 334],
      [true, 333.334, 667],
      [false, 0, 667],
      [true, 666.668, 1001],
    ],
  );
});

test("no turn is reserved behind a pause, a ration or a slot, or beyond a window", async () => {
  const ration = { type: "sync", pauseMs: 0, pausesKeys: false, corrections: [{ ration: { permits: 5, ms: 9000 } }] };
  for (const [members, before, isReserved] of [
    [[], undefined, true],
    [[], { type: "pause", ms: 10 }, false],
    [[], { type: "pause", ms: 10, keys: undefined }, false],
    [[], ration, false],
    [[["concurrency", { limit: 9 }]], undefined, false],
    [[["slidingLog", { limit: 9, per: 50, countFrom: "release" }]], undefined, false],
    ...["fixedWindow", "slidingCounter"].flatMap((policy) => [
      [[[policy, { limit: 9, per: 400 }]], undefined, true],
      [[[policy, { limit: 9, per: 200 }]], undefined, false],
    ]),
  ]) {
    const { decide, run } = open(bucket, ...members);
    await decide(1);
    if (before) await run(before);
    assert.equal((await decide(1, 5000)).grant !== undefined, isReserved, JSON.stringify([members, before]));
  }
});

test("the instants of reserved and other grants obey every limit, whichever are refunded", async () => {
  let reserved = 0;
  for (let seed = 0; seed < Number(process.env.PACELINE_SEEDS ?? 40); seed++) {
    const random = randomSource(seed);
    const members = Array.from({ length: 1 + random.upTo(2) }, () => [
      random.pick(["tokenBucket", "tokenBucket", "slidingLog", "segmentedWindow", "fixedWindow", "slidingCounter"]),
      { limit: random.pick([3, 4, 7]), per: random.pick([300, 1000, 2100]) },
    ]);
    const { clock, build, decide, refund } = open(...members);
    const grants = [];
    for (let step = 0; step < 150; step++, clock.advance(random.pick([0, 0, 0, 20, 130, 700]))) {
      const cost = 1 + random.upTo(2);
      const reply = await decide(cost, random.pick([0, 400, 5000]));
      if (reply.grant) grants.push({ ...reply, cost, at: Math.round((clock.now() - START + reply.delayMs) * 1000) });
      if (reply.delayMs > 0) reserved++;
      const [cancelled] = random.next() < 0.2 ? grants.splice(-1 - random.upTo(3), 1) : [];
      if (cancelled) await refund(cancelled, cancelled.cost);
    }
    // The core judges them, on a clock near zero so that microseconds are exact. Its windows lie the same way.
    const offset = START % 21_000;
    const judgeClock = new paceline.ManualClock(offset);
    const judge = build(judgeClock);
    let now = 0;
    for (const { at, cost } of grants.sort((a, b) => a.at - b.at)) {
      judgeClock.advance((at - now) / 1000);
      now = at;
      assert.ok(judge.attempt(cost).granted, `seed ${seed}, at ${at}: ${JSON.stringify(members)}`);
    }
  }
  assert.ok(reserved > 500);
});

test("the last turn can be given back, and one that others follow cannot", async () => {
  const { decide, refund } = open(["tokenBucket", { limit: 1, per: 100, burst: 1 }]);
  const [, second, third] = await Promise.all([1, 2, 3].map(() => decide(1, 1000)));
  await refund(second, 1);
  await refund(third, 1);
  assert.equal((await decide(1, 1000)).delayMs, 200);
});

test("one grant is refunded and settled in parts", async () => {
  for (const policy of ["tokenBucket", "fixedWindow"]) {
    const { decide, refund, run } = open([policy, { limit: 100, per: "1h" }]);
    const batch = await decide(50);
    await decide(10);
    await refund(batch, 1);
    await run({ type: "settle", grant: batch.grant, charged: [5], real: [2] });
    await refund(batch, 30);
    assert.equal((await decide(0)).readings[0].remaining, 74, policy);
  }
});
