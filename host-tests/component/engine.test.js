// What only a host of dist/paceline.wasm can see. The scenarios run through it in the wasmtime crate.

import assert from "node:assert/strict";
import { test } from "node:test";
import { failure, HOUR, ONE, SECOND, start } from "./instance.js";

const HOURLY = { policy: "fixed-window", limit: 1, per: "1h" };

test("building reads no clock", async () => {
  const { engine, clock, define } = await start();
  const member = engine.create({ tag: "concurrency", val: { limit: 1n } }, []);
  engine.chain([member, define({ chain: [HOURLY] })], []);
  engine.close(member);
  assert.equal(clock.reads, 0);
});

test("windows follow the wall clock forward, and a step back never grants twice", async () => {
  const { engine, clock, define } = await start();
  const hourly = define(HOURLY);
  const grants = [0n, 0n, 1799n, 1n, -7200n, 7200n, 3600n].map((seconds) => {
    clock.wall += seconds * SECOND;
    return engine.attempt(hourly, ONE).val.lease !== undefined;
  });
  assert.deepEqual(grants, [true, false, false, true, false, false, true]);
});

test("time asleep counts for waiters, and deadlines stay on the monotonic clock", async () => {
  const { engine, timer, clock, define } = await start();
  const bucket = define({ policy: "token-bucket", limit: 1, per: "2h" });
  engine.attempt(bucket, ONE);
  const ticket = engine.acquire(bucket, ONE).val;
  assert.equal(timer.poll().deadline, clock.monotonic + 2n * HOUR);
  clock.wall += HOUR;
  assert.equal(timer.poll().deadline, clock.monotonic + HOUR);
  clock.wall += HOUR;
  assert.deepEqual([...timer.poll().tickets], [ticket]);
});

test("a host that passes the time is not called back, and its steps count once", async () => {
  const { engine, engineInspection, clock, pass, define } = await start();
  const hourly = define(HOURLY);
  engine.attempt(hourly, ONE, clock.monotonic);
  clock.wall += 600n * SECOND;
  engineInspection.peek(hourly, ONE);
  clock.monotonic += 600n * SECOND;
  clock.reads = 0;
  assert.equal(engine.attempt(hourly, ONE, clock.monotonic).val.retryAfter, 1200n * SECOND);
  pass(1200n * SECOND);
  engine.dropLease(engine.attempt(hourly, ONE, clock.monotonic).val.lease);
  assert.equal(clock.reads, 0);
});

test("a plain lease can be settled once, even after its limiter is closed", async () => {
  const { engine, define } = await start();
  const bucket = define({ policy: "token-bucket", limit: 10, per: "1h", by: "user", name: "rate" });
  const twin = engine.member(bucket, "rate");
  const key = { tag: "one", val: "ann" };
  const [first, second, third] = [1n, 5n, 2n].map(
    (val) => engine.attempt(bucket, { ...ONE, cost: { tag: "permits", val }, key }).val.lease,
  );
  engine.close(bucket);
  engine.settle(second, { tag: "permits", val: 2n });
  engine.settle(second, { tag: "permits", val: 0n });
  engine.endLease(third, "refund");
  engine.dropLease(first);
  assert.equal(engine.statistics(twin, key).available, 7n);
});

test("a spent or invented number does nothing", async () => {
  const { engine, engineCallbacks, define } = await start();
  const slot = define({ policy: "concurrency", limit: 1 });
  const { lease } = engine.attempt(slot, ONE).val;
  engine.dropLease(lease);
  engine.attempt(slot, ONE);
  for (const number of [lease, 77n, 2n ** 64n - 1n]) {
    engine.endLease(number, "refund");
    engine.settle(number, ONE.cost);
    engine.dropLease(number);
    assert.equal(engine.collect(number) ?? engine.cancel(number), undefined);
    engineCallbacks.answerAsk(number, {});
    engineCallbacks.noteBlocked(number);
    engineCallbacks.adapt(number, 1n);
  }
  assert.throws(() => engine.attempt(77n, ONE), failure("closed", "closed"));
  assert.equal(engine.statistics(slot, ONE.key).available, 0n);
});

test("must-poll is set only when a poll has news", async () => {
  const { engine, engineControl, timer, define } = await start();
  const [slot, other] = [define({ policy: "concurrency", limit: 1 }), define({ policy: "concurrency", limit: 9 })];
  const { lease } = engine.attempt(slot, ONE).val;
  const ticket = engine.acquire(slot, { ...ONE, timeout: HOUR }).val;
  timer.poll();
  assert.equal(engine.attempt(other, ONE).val.mustPoll, false);
  assert.equal(engine.dropLease(lease), true);
  assert.deepEqual([...timer.poll().tickets], [ticket]);
  engineControl.watch(other, true);
  assert.equal(engine.attempt(other, ONE).val.mustPoll, true);
  assert.deepEqual(
    timer.poll().events.map(({ kind }) => kind),
    ["grant"],
  );
});

test("a snapshot is restored in pieces, and a refused one leaves no piece behind", async () => {
  const { engine, engineControl, engineInspection, define } = await start();
  const [old, fresh] = [define(HOURLY), define(HOURLY)];
  engine.attempt(old, ONE);
  const snapshot = engineInspection.snapshot(old);
  assert.throws(
    () => engineControl.restore(fresh, 0n, snapshot.slice(0, 9), true),
    failure("invalid-snapshot", "snapshot"),
  );
  engineControl.restore(fresh, 0n, snapshot.slice(0, 9), false);
  engineControl.restore(fresh, 9n, snapshot.slice(9), true);
  assert.equal(engine.attempt(fresh, ONE).val.reason, "limited");
});

test("an abandoned restore spoils no other, and pieces join only in order and for one limiter", async () => {
  const { engine, engineControl, engineInspection, define } = await start();
  const [old, first, second] = [define(HOURLY), define(HOURLY), define(HOURLY)];
  engine.attempt(old, ONE);
  const snapshot = engineInspection.snapshot(old);
  const begin = (limiter) => engineControl.restore(limiter, 0n, snapshot.slice(0, 9), false);
  for (const [limiter, offset] of [
    [second, 9n],
    [first, 8n],
  ]) {
    begin(first);
    assert.throws(
      () => engineControl.restore(limiter, offset, snapshot.slice(9), true),
      failure("invalid-snapshot", `offset ${offset}`),
    );
  }
  for (const limiter of [first, second]) {
    assert.equal(engine.statistics(limiter, ONE.key).available, 1n);
    begin(first);
    engineControl.restore(limiter, 0n, snapshot, true);
    assert.equal(engine.statistics(limiter, ONE.key).available, 0n);
  }
  engine.close(first);
  assert.throws(() => begin(first), failure("closed", "closed"));
});

test("a bare number is a duration only if the host says that it is milliseconds", async () => {
  const { engine, engineInspection } = await start();
  const create = (tag) =>
    engine.create({ tag: "named", val: "sliding-log" }, [
      { tag: "other", val: ["limit", { tag, val: "5" }] },
      { tag: "other", val: ["per", { tag, val: "60" }] },
    ]);
  for (const tag of ["number", "text"]) assert.throws(() => create(tag), failure("invalid-option", "with a unit"));
  const [{ limit, period }] = engineInspection.members(create("number-or-milliseconds"));
  assert.deepEqual([limit, period], [5n, 60_000_000n]);
});

test("a supply for what is no table, or of a closed limiter, is an error", async () => {
  const { engine, engineCallbacks, engineInspection, define } = await start();
  const [built, closed] = [define(HOURLY), define(HOURLY)];
  const [gone, open] = [engineCallbacks.partitioned([]), engineCallbacks.partitioned([])];
  const [plainId, goneId, openId] = [built, gone, open].map((limiter) => engineInspection.members(limiter)[0].id);
  engine.close(closed);
  engine.close(gone);
  for (const supply of [engineCallbacks.supplyKey, engineCallbacks.supplyPartition]) {
    assert.throws(() => supply(plainId, "ann", built), failure("invalid-request", "not partitioned"));
    assert.throws(() => supply(goneId, "ann", built), failure("closed", "table"));
  }
  assert.throws(() => engineCallbacks.supplyPartition(openId, "ann", closed), failure("closed", "closed"));
});

test("a host supplies a partition's key and its limiter, and hears when it is dropped", async () => {
  const { engine, engineCallbacks, timer, define } = await start();
  const table = engineCallbacks.partitioned([{ tag: "other", val: ["by-function", { tag: "flag", val: true }] }]);
  const needOfAttempt = () => {
    try {
      engine.attempt(table, ONE);
    } catch ({ kind, need }) {
      return { kind, ...need };
    }
  };
  const { kind, table: member } = needOfAttempt();
  assert.equal(kind, "needs-key");
  engineCallbacks.supplyKey(member, "ann");
  assert.deepEqual(needOfAttempt(), { kind: "needs-partition", table: member, key: "ann" });
  const partition = engineCallbacks.supplyPartition(member, "ann", define(HOURLY));
  engine.dropLease(engine.attempt(table, ONE).val.lease);
  engineCallbacks.clearSupplies();

  assert.equal(engineCallbacks.partition(table, "ann"), partition);
  assert.equal(engineCallbacks.deletePartition(table, "ann"), true);
  assert.deepEqual(timer.poll().notices, [{ tag: "dropped", val: partition }]);
});
