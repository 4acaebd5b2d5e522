import assert from "node:assert/strict";
import { test } from "node:test";
import { adaptiveConcurrency, chain, circuitBreaker, granted, ManualClock, tokenBucket } from "paceline";

test("run reports to a breaker, whose state can be read and heard through a chain", async () => {
  const clock = new ManualClock();
  const breaker = circuitBreaker({ failures: 2, cooldown: "1s", by: "host", clock });
  const api = chain([breaker, tokenBucket({ limit: 9, per: "1s", clock })], { name: "api" });
  const heard = [];
  api.on("circuit", (event) => heard.push(event));
  const call = (work) => api.run(work, { key: "a" }).catch((error) => error.reason ?? error);
  for (const expected of ["down", "down", "circuit-open"])
    assert.equal(await call(() => Promise.reject("down")), expected);
  assert.deepEqual([breaker.state({ key: "a" }), breaker.state({ key: "b" })], ["open", "closed"]);
  clock.advance(1000);
  assert.equal(breaker.state({ key: "a" }), "half-open");
  assert.equal(await call(() => "up"), "up");
  assert.deepEqual(
    heard,
    ["open", "half-open", "closed"].map((state) => ({ name: "api", state })),
  );
});

test("a throttled call shrinks an adaptive limit and leaves a breaker closed, also beside an own member", () => {
  const [breaker, slots] = [circuitBreaker({ failures: 1 }), adaptiveConcurrency()];
  const own = { attempt: () => granted(), acquire: () => granted(), statistics: () => ({}), replenish: () => false };
  const heard = [];
  slots.on("change", ({ limit }) => heard.push(limit));
  chain([own, breaker, slots]).attempt().failure("throttled");
  assert.deepEqual([breaker.state(), slots.currentLimit(), heard], ["closed", 5, [5]]);
});

test("an own strategy sees each outcome, and its answer serves waiters at once", async () => {
  const [clock, samples] = [new ManualClock(), []];
  const strategy = (sample) => samples.push(sample) && 99;
  const slots = adaptiveConcurrency({ strategy, limit: 1, max: 3, clock });
  const api = chain([chain([slots]), tokenBucket({ limit: 99, per: "1s", clock })]);
  const lease = api.attempt();
  for (let waiter = 0; waiter < 4; waiter++) api.acquire();
  clock.advance(25);
  lease.success();
  assert.deepEqual(samples, [{ failed: false, limit: 1, inFlight: 1, rttMs: 25, stale: false }]);
  assert.deepEqual([slots.currentLimit(), api.statistics().waiting], [3, 1]);
});

test("each own strategy gets its own samples, even once its limiter is closed", () => {
  const [up, down] = [1, -1].map((step) =>
    adaptiveConcurrency({ name: `step ${step}`, strategy: ({ limit }) => limit + step }),
  );
  const api = chain([up, down]);
  up.close();
  api.attempt().failure();
  api.member("step 1").attempt().success();
  assert.deepEqual(
    api.peek().limits.map(({ limit }) => limit),
    [12, 9],
  );
});

test("a strategy that throws or gives no number changes nothing and is logged", (t) => {
  const logged = t.mock.method(console, "error", () => {});
  for (const strategy of [assert.fail, () => Number.NaN, async () => 1, () => undefined]) {
    const slots = adaptiveConcurrency({ strategy });
    slots.attempt().success();
    assert.deepEqual([slots.currentLimit(), slots.statistics().running], [10, 0]);
  }
  assert.equal(logged.mock.callCount(), 3);
});

test("a strategy is named in any case, and an unknown one is refused", () => {
  assert.equal(adaptiveConcurrency({ strategy: " Vegas " }).currentLimit(), 10);
  for (const strategy of ["custom", "gradient", 1]) {
    assert.throws(() => adaptiveConcurrency({ strategy }), /"strategy"/);
    assert.throws(() => adaptiveConcurrency().reconfigure({ strategy }), /"strategy"/);
  }
});

test("a strategy's fraction is rounded away from the present limit", () => {
  for (const [strategy, expected] of [
    [({ limit }) => limit + 1 / limit, 11],
    [({ limit }) => limit * 1.05, 11],
    [({ limit }) => limit, 10],
    [({ limit }) => limit * 0.99, 9],
  ]) {
    const slots = adaptiveConcurrency({ strategy });
    slots.attempt().success();
    assert.equal(slots.currentLimit(), expected);
  }
});

test("a breaker that opens denies its key's waiters at once, wherever they wait", async () => {
  for (const queue of [{}, { fair: true }]) {
    const clock = new ManualClock();
    const breaker = circuitBreaker({ failures: 1, by: "host", clock });
    const api = chain([breaker, tokenBucket({ limit: 1, per: "20s", clock })], { queue });
    const lease = api.attempt({ key: "a" });
    const answers = [];
    for (const key of "baa") {
      api.acquire({ key }).then(({ status, reason }) => answers.push(`${key} ${reason ?? status} ${clock.now()}`));
    }
    lease.failure();
    await clock.advanceAsync("1m");
    assert.deepEqual(answers, ["a circuit-open 0", "a circuit-open 0", "b granted 20000"]);
  }
});

test("a run counts as running under a breaker, which has no slots", async () => {
  const limiter = circuitBreaker();
  assert.equal(await limiter.run(() => limiter.statistics().running), 1);
});
