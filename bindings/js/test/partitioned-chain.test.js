import assert from "node:assert/strict";
import { test } from "node:test";
import { chain, concurrency, granted, ManualClock, partitioned, slidingLog, tokenBucket } from "paceline";

function rig(options) {
  const clock = new ManualClock();
  const start = clock.now();
  const create = () => slidingLog({ limit: 1, per: "1s", clock });
  const [hosts, slots] = [partitioned({ create, ...options }), concurrency({ limit: 4, clock })];
  const ends = [];
  const ask = async (limiter, key) => {
    const lease = await limiter.acquire({ key });
    ends.push(`${key} ${lease.reason ?? clock.now() - start}`);
    lease.release();
  };
  return { clock, create, hosts, slots, ends, ask };
}

const pool = {
  attempt: () => granted(),
  acquire: async () => granted(),
  statistics: () => ({}),
  replenish: () => false,
};

const shapes = {
  first: ({ hosts, slots }) => [hosts, slots],
  last: ({ hosts, slots }) => [slots, hosts],
  "in a nested chain": ({ hosts, slots }) => [chain([hosts]), slots],
  "beside an own member": ({ hosts, slots }) => [hosts, pool, slots],
  "beside another": ({ hosts, slots, create }) => [hosts, partitioned({ create }), slots],
  "inside another": ({ hosts, slots }) => [partitioned({ create: () => hosts }), slots],
  "of chains with an own member": ({ create, slots }) => [
    partitioned({ create: () => chain([pool, create()]) }),
    slots,
  ],
};

for (const [name, members] of Object.entries(shapes)) {
  test(`a partitioned member ${name} keeps its pace after a wait for another member`, async () => {
    const parts = rig();
    const { clock, slots, ends, ask } = parts;
    const limiter = chain(members(parts), { clock });
    const held = slots.attempt(4);
    for (const key of "aaab") ask(limiter, key);
    await clock.advanceAsync("5s");
    held.release();
    await clock.advanceAsync("5s");
    assert.deepEqual(ends, ["a 5000", "b 5000", "a 6000", "a 7000"]);
  });
}

test("a partition that is paused while it waits for another member delays no other", async () => {
  const { clock, create, slots, ends, ask } = rig();
  const limiter = chain([partitioned({ create: () => chain([create()]) }), slots]);
  const held = slots.attempt(4);
  for (const key of "ab") ask(limiter, key);
  limiter.pause("3s", { key: "a" });
  held.release();
  await clock.advanceAsync("5s");
  assert.deepEqual(ends, ["b 0", "a 3000"]);
});

test("within a partition, one key's backlog delays no other key", async () => {
  const { clock, slots, ends, ask } = rig();
  const whole = concurrency({ limit: 1, clock });
  const create = () => chain([slidingLog({ limit: 1, per: "1s", by: "user", clock }), whole]);
  const limiter = chain([partitioned({ create, by: () => "free" }), slots]);
  const held = whole.attempt();
  for (const key of "aab") ask(limiter, key);
  held.release();
  await clock.advanceAsync("5s");
  assert.deepEqual(ends, ["a 0", "b 0", "a 1000"]);
});

test("a partition stays while its requests wait for another member, and goes afterwards", async () => {
  const { clock, hosts, slots, ends, ask } = rig({ keys: { max: 1 } });
  const limiter = chain([hosts, slots]);
  const held = slots.attempt(4);
  for (const key of "aba") ask(limiter, key);
  await clock.advanceAsync("1s");
  held.release();
  await clock.advanceAsync("5s");
  assert.deepEqual(ends, ["b keys-full", "a 1000", "a 2000"]);
  assert.ok(limiter.attempt({ key: "b" }).granted);
  assert.deepEqual(limiter.keys(), ["b"]);
});

test("a partition reads a cost as any member does", () => {
  const { clock, hosts } = rig();
  const tokens = tokenBucket({ limit: 100, per: "1s", unit: "tokens", clock });
  const limiter = chain([hosts, tokens]);
  assert.throws(() => limiter.attempt({ key: "a", cost: { tokns: 50 } }), /unknown unit "tokns"/);
  assert.throws(() => limiter.attempt({ key: "a", cost: 50 }), /ambiguous/);
  limiter.attempt({ key: "a", cost: { tokens: 50 } }).settle({ tokens: 10 });
  assert.deepEqual([hosts.statistics({ key: "a" }).available, tokens.statistics().available], [0, 90]);
  assert.equal(limiter.peek({ key: "b", cost: { tokens: 91 } }).granted, false);
  assert.deepEqual(hosts.keys(), ["a"]);
});

test("the chain's queue, events and counts cover the waiters of all partitions", async () => {
  const { clock, hosts, slots, ends, ask } = rig();
  const limiter = chain([hosts, slots], { queue: { limit: 1 } });
  let overflows = 0;
  limiter.on("overflow", () => overflows++);
  for (const key of "aabb") ask(limiter, key);
  assert.equal(limiter.statistics().waiting, 1);
  const idle = limiter.idle().then(() => ends.push("idle"));
  await clock.advanceAsync("1s");
  await idle;
  assert.deepEqual(ends.toSorted(), ["a 0", "a 1000", "b 0", "b queue-full", "idle"]);
  assert.deepEqual([ends.at(-1), overflows], ["idle", 1]);
});

test("the chain's queue order holds across partitions", async () => {
  for (const [queue, expected] of [
    [{ order: "newest-first" }, "baa"],
    [{ fair: true }, "aba"],
  ]) {
    const { clock, ends, ask } = rig();
    const slot = concurrency({ limit: 1, clock });
    const limiter = chain([partitioned({ create: () => tokenBucket({ limit: 9, per: "1s", clock }) }), slot], {
      queue,
    });
    const held = slot.attempt();
    for (const key of "aab") ask(limiter, key);
    held.release();
    await clock.advanceAsync("1s");
    assert.equal(ends.map((end) => end[0]).join(""), expected);
  }
});

test("closing the chain or deleting the partition ends the waits, and leases still release", async () => {
  for (const close of [(limiter) => limiter.close(), (_, hosts) => hosts.delete("a")]) {
    const { clock, hosts, slots, ends, ask } = rig();
    const limiter = chain([hosts, slots]);
    const lease = limiter.attempt({ key: "a" });
    for (const key of "aa") ask(limiter, key);
    close(limiter, hosts);
    await clock.advanceAsync(0);
    assert.deepEqual(ends, ["a closed", "a closed"]);
    lease.release();
    assert.equal(slots.statistics().available, 4);
  }
});

test("control calls reach the partition of their key, and the members that read it", () => {
  const { clock, hosts, slots } = rig({ by: "host" });
  const users = tokenBucket({ limit: 9, per: "1h", by: "user", clock });
  const limiter = chain([hosts, users, slots]);
  const reason = (host, user = "u") => limiter.peek({ key: { host, user } }).reason;
  limiter.pause("1s", { key: { host: "a" } });
  limiter.pause("1s", { key: { user: "v" } });
  assert.deepEqual([reason("a"), reason("b"), reason("b", "v")], ["paused", undefined, "paused"]);
  limiter.resume({ key: { host: "a", user: "v" } });
  assert.equal(reason("a", "v"), undefined);
  limiter.pause("1s");
  assert.equal(reason("c"), "paused");
  limiter.resume();
  assert.throws(() => limiter.pause("1s", { key: { hots: "a" } }), /nothing reads the key "hots"/);
  assert.throws(() => limiter.adjust(1, { key: "a" }), /ambiguous/);

  for (const host of "ab") limiter.adjust(-1, { key: { host } });
  limiter.reset({ key: { host: "a" } });
  assert.deepEqual([reason("a"), reason("b")], [undefined, "limited"]);
  limiter.reset();
  assert.equal(reason("b"), undefined);
});

test("one key pauses its partition where no other member reads it", () => {
  const { hosts, slots } = rig();
  const limiter = chain([hosts, slots], { queue: { fair: true } });
  limiter.pause("1s", { key: "a" });
  assert.deepEqual([limiter.attempt({ key: "a" }).reason, limiter.attempt({ key: "b" }).granted], ["paused", true]);
});

test("what a partitioned member cannot do is refused with the cause", () => {
  const { hosts, slots } = rig();
  const limiter = chain([hosts, slots]);
  assert.throws(() => limiter.snapshot(), /cannot hold a partitioned member/);
  assert.throws(() => limiter.restore(chain([slots]).snapshot()), /cannot hold a partitioned member/);
  assert.throws(() => chain([hosts, concurrency({ limit: 1 })]).attempt({ key: "a" }), /share one clock/);
  assert.throws(() => chain([partitioned({ create: () => pool })]).reset({ key: "a" }), /no function "reset"/);
  for (const create of [async () => slots, () => Promise.reject(new Error("no plan"))]) {
    assert.throws(() => partitioned({ create }).attempt({ key: "a" }), /"create" must return a limiter, not a promise/);
  }
  assert.throws(() => partitioned({ create() {} }).attempt({ key: "a" }), /what "create" returns must be a limiter/);
});
