import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { test } from "node:test";
import { chain, granted, ManualClock, partitioned, refused, tokenBucket } from "paceline";

/** An own limiter that writes down what is done to it. */
function recorder(name, log, answer = () => granted(() => log.push(`${name} released`))) {
  const attempt = (request) => {
    log.push(`${name} asked`);
    return answer(request);
  };
  return {
    attempt,
    acquire: async (request) => attempt(request),
    statistics: () => ({ available: 2, succeeded: 10 }),
    replenish: () => log.push(`${name} replenished`) > 0,
  };
}

function rig() {
  const clock = new ManualClock();
  return { clock, log: [], bucket: tokenBucket({ limit: 1, per: "1s", clock }) };
}

test("an own member's refusal charges no built-in one", async () => {
  const { log, bucket } = rig();
  const limiter = chain([bucket, recorder("a", log), recorder("b", log, () => refused({ retryAfterMs: 40.2 }))]);
  for (const lease of [limiter.attempt(), await limiter.acquire()]) {
    assert.partialDeepStrictEqual(lease, { status: "denied", reason: "limited", retryAfterMs: 41 });
  }
  assert.deepEqual(log.slice(0, 3), ["a asked", "b asked", "a released"]);
  assert.equal(bucket.statistics().available, 1);
});

test("a lease is handed back once, however it is ended", () => {
  const { log, bucket } = rig();
  const lease = chain([recorder("a", log), bucket]).attempt();
  for (const act of ["success", "release", "refund", "failure", Symbol.dispose]) lease[act]();
  assert.deepEqual(log, ["a asked", "a released"]);
  assert.equal(bucket.statistics().available, 1);
});

test("a member that throws, or answers with no lease, loses nobody's permits", async () => {
  for (const [answer, message] of [
    [() => assert.fail("down"), /down/],
    [() => true, /lease/],
  ]) {
    const { log, bucket } = rig();
    const limiter = chain([recorder("a", log), recorder("b", log, answer), bucket]);
    assert.throws(() => limiter.attempt(), message);
    await assert.rejects(limiter.acquire(), message);
    assert.equal(log.filter((entry) => entry === "a released").length, 2);
    assert.equal(bucket.statistics().available, 1);
  }
});

test("a member that ignores timeouts and signals is given up on, and its late grant handed back", async () => {
  const { clock, log } = rig();
  const [bucket, late] = [tokenBucket({ limit: 3, per: "1s", clock }), []];
  const limiter = chain([recorder("slow", [], () => new Promise((resolve) => late.push(resolve))), bucket]);
  const controller = new AbortController();
  const leases = [{ timeout: 50 }, { signal: controller.signal }, {}].map((request) => limiter.acquire(request));
  await clock.advanceAsync(50);
  controller.abort();
  limiter.close();
  assert.deepEqual(
    (await Promise.all(leases)).map((lease) => lease.reason),
    ["timeout", "aborted", "closed"],
  );
  for (const resolve of late) resolve(granted(() => log.push("released")));
  await clock.advanceAsync(0);
  assert.equal(log.length, 3);
});

test("nested chains flatten, a repeated member is asked once, and reports are joined", () => {
  const { log, bucket } = rig();
  const own = recorder("a", log);
  const limiter = chain([own, chain([own, bucket]), bucket]);
  assert.ok(limiter.attempt().granted);
  assert.partialDeepStrictEqual(limiter.statistics(), { available: 0, succeeded: 11 });
  assert.equal(limiter.replenish(), true);
  assert.deepEqual(log, ["a asked", "a replenished"]);
});

test("every hand-back happens though some throw, and every error reaches the caller", async () => {
  const failing = (name, log) => recorder(name, [], () => granted(() => assert.fail(log[log.push(name) - 1])));
  const messages = (error) => error.errors.map(({ message }) => message).join("");
  const { log, bucket } = rig();
  const members = [failing("a", log), recorder("b", log), failing("c", log)];
  const lease = chain([...members, bucket]).attempt();
  assert.throws(
    () => lease.refund(),
    (error) => messages(error) === "ca",
  );
  assert.deepEqual([log, bucket.statistics().available], [["b asked", "c", "b released", "a"], 1]);

  const broken = chain([...members, recorder("d", [], () => assert.fail("d")), bucket]);
  assert.throws(
    () => broken.attempt(),
    (error) => messages(error) === "dca",
  );
  await assert.rejects(broken.acquire(), (error) => messages(error) === "dca");
  const refusing = chain([...members, recorder("d", [], () => refused()), bucket]);
  await assert.rejects(refusing.acquire(), (error) => messages(error) === "ca");
  assert.partialDeepStrictEqual(refusing.statistics(), { available: 1, waiting: 0 });
});

test("a request that is already aborted asks nobody", async () => {
  const { log, bucket } = rig();
  const limiter = chain([recorder("a", log), partitioned({ create: () => assert.fail("built") }), bucket]);
  const request = { key: "k", signal: AbortSignal.abort() };
  assert.deepEqual([limiter.attempt(request).reason, (await limiter.acquire(request)).reason], ["aborted", "aborted"]);
  assert.deepEqual(log, []);
});

test("a member is asked in its caller's async context, whoever ended the wait", async () => {
  const { clock, bucket } = rig();
  const [context, seen] = [new AsyncLocalStorage(), []];
  const limiter = chain([recorder("a", [], () => granted(void seen.push(context.getStore()))), bucket]);
  for (const caller of "xyz") context.run(caller, () => limiter.acquire());
  await clock.advanceAsync("2s");
  assert.deepEqual(seen, ["x", "y", "z"]);
});

test("the member with the least remaining speaks for a grant, own or not", () => {
  const { clock } = rig();
  const inner = tokenBucket({ limit: 3, per: "1h", name: "inner", clock });
  const own = recorder("a", [], () => inner.attempt());
  const lease = chain([tokenBucket({ limit: 9, per: "1h", name: "outer", clock }), own]).attempt();
  assert.partialDeepStrictEqual(lease, { name: "inner", limit: 3, remaining: 2 });
  assert.deepEqual(
    lease.limits.map(({ name }) => name),
    ["outer", "inner"],
  );
});

for (const latencies of [
  [20, 20],
  [0, 50],
  [0, 300],
  [300, 300],
]) {
  test(`two members that answer in ${latencies} ms keep up with their load after one slow answer`, async () => {
    const clock = new ManualClock();
    let calls = 0;
    const remote = (ms) =>
      recorder(
        "a",
        [],
        () => new Promise((resolve) => clock.setTimer(++calls === 100 ? 400 : ms, () => resolve(granted()))),
      );
    const limiter = chain([...latencies.map(remote), tokenBucket({ limit: 100, per: "1s", clock })]);
    let grants = 0;
    for (let sent = 0; sent < 300; sent++) {
      limiter.run(() => grants++);
      await clock.advanceAsync(20);
    }
    await clock.advanceAsync(700);
    assert.equal(grants, 300);
  });
}

test("a member gets the request as it was made, though its caller reuses the object", async () => {
  const { clock } = rig();
  const seen = [];
  const own = recorder("a", [], ({ key, cost }) => granted(void seen.push(`${key.user} ${cost}`)));
  const limiter = chain([own, tokenBucket({ limit: 3, per: "1s", initial: 0, clock })]);
  const request = { key: {} };
  for (const [index, user] of ["a", "b", "c"].entries()) {
    request.cost = index + 1;
    request.key.user = user;
    limiter.acquire(request);
  }
  await clock.advanceAsync("5s");
  assert.deepEqual(seen, ["a 1", "b 2", "c 3"]);
});

test("each act reaches a lease of one's own making once", () => {
  const acts = [];
  const names = ["release", "refund", "settle", "success", "failure"];
  const lease = { granted: true, ...Object.fromEntries(names.map((act) => [act, () => acts.push(act)])) };
  const combined = chain([recorder("a", [], () => lease)]).attempt();
  for (const act of ["refund", "success", ...names]) combined[act](act === "settle" ? 1 : undefined);
  assert.deepEqual(acts, ["refund", "success"]);
});

test("run reports the work's error beside that of a hand-back", async () => {
  const limiter = chain([recorder("a", [], () => granted(() => assert.fail("back")))]);
  await assert.rejects(
    limiter.run(() => assert.fail("work")),
    { message: "work; back" },
  );
});
