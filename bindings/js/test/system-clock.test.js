// Each test runs in a process of its own, on stand-ins for the platform's clocks and timers that are there before
// the package is imported. To the package they are the real ones.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";

const HOUR = 3_600_000;

function installMachine() {
  const timers = new Set();
  const machine = {
    uptime: 0,
    wall: Date.UTC(2030, 0, 1),
    wallReads: 0,
    /** Time passes with the machine awake. */
    run(ms) {
      for (let tick = 0; tick < ms; tick++) {
        machine.uptime++;
        machine.wall++;
        for (const timer of timers) if (timer.due <= machine.uptime && timers.delete(timer)) timer.fire();
      }
    },
    /** The machine sleeps, or its time is set, and then it runs for a moment. */
    step(ms) {
      machine.wall += ms;
      machine.run(1);
    },
    timers,
  };
  globalThis.performance = { timeOrigin: machine.wall, now: () => machine.uptime };
  Date.now = () => {
    machine.wallReads++;
    return machine.wall;
  };
  globalThis.setTimeout = (fire, ms) => {
    const timer = { due: machine.uptime + ms, fire };
    timers.add(timer);
    return timer;
  };
  globalThis.clearTimeout = (timer) => timers.delete(timer);
  return machine;
}

function onMachine(program) {
  const source = `const HOUR = ${HOUR}, machine = (${installMachine})();
    console.log(JSON.stringify(await (${program})(machine, await import("paceline"))));`;
  const options = { cwd: import.meta.dirname, encoding: "utf8" };
  return JSON.parse(execFileSync(process.execPath, ["--input-type=module", "-e", source], options));
}

test("time asleep counts, and an aligned window still ends at midnight", () => {
  const seen = onMachine((machine, { fixedWindow, tokenBucket }) => {
    const [bucket, daily] = [tokenBucket({ limit: 10, per: "10h" }), fixedWindow({ limit: 1, per: "1d" })];
    bucket.attempt(10);
    daily.attempt();
    machine.step(8 * HOUR);
    return [bucket.statistics().available, daily.attempt().retryAfterMs];
  });
  assert.deepEqual(seen, [8, 16 * HOUR - 1]);
});

test("a step back, and back and forward again, grants nothing twice and stops no refill", () => {
  const seen = onMachine((machine, { fixedWindow, tokenBucket }) => {
    const [hourly, bucket] = [fixedWindow({ limit: 1, per: "1h" }), tokenBucket({ limit: 1, per: "1s" })];
    return [0, -2 * HOUR, 2 * HOUR, -2 * HOUR, 2 * HOUR, HOUR, -HOUR, HOUR].map((ms) => {
      machine.step(ms);
      // A new limiter makes the clock look at the platform afresh.
      tokenBucket({ limit: 1, per: "1s" });
      machine.run(1000);
      return `${+hourly.attempt().granted}${+bucket.attempt().granted}`;
    });
  });
  assert.deepEqual(seen, ["11", "01", "01", "01", "01", "11", "01", "01"]);
});

test("within a second of waking, waiters are served or time out, and retries go on", () => {
  const seen = onMachine(async (machine, { retry, slidingLog }) => {
    const limiter = slidingLog({ limit: 1, per: "1h" });
    const idle = slidingLog({ limit: 1, per: "1h", replenish: "manual" });
    const log = [];
    for (const each of [limiter, idle]) {
      each.attempt();
      each.acquire({ timeout: "2h" }).then((lease) => log.push(lease.reason ?? "granted"));
    }
    const backoff = { curve: "constant", base: "1m", jitter: "none" };
    retry(({ attempt }) => (attempt === 1 ? Promise.reject(new Error()) : log.push("retried")), { backoff });
    const afterRunning = async (ms) => {
      machine.run(ms);
      await new Promise(setImmediate);
      return log.toSorted();
    };
    await afterRunning(0);
    const awake = await afterRunning(5000);
    machine.step(3 * HOUR);
    return [awake, await afterRunning(1000), machine.timers.size];
  });
  assert.deepEqual(seen, [[], ["granted", "retried", "timeout"], 0]);
});

test("a long timer fires on time across a step back, and can be cancelled midway", () => {
  const seen = onMachine((machine, { tokenBucket }) => {
    const { clock } = tokenBucket({ limit: 1, per: "1s" });
    const fired = [];
    clock.setTimer(3500, () => fired.push(machine.uptime));
    const cancel = clock.setTimer(3000, () => fired.push("cancelled"));
    machine.step(-HOUR);
    machine.run(1500);
    cancel();
    machine.run(5000);
    return fired;
  });
  assert.deepEqual(seen, [3500]);
});

test("the wall clock is read once a millisecond, and its rounding moves nothing", () => {
  const seen = onMachine((machine, { tokenBucket }) => {
    const limiter = tokenBucket({ limit: 1, per: "1s" });
    const start = limiter.clock.now();
    machine.wallReads = 0;
    machine.step(16);
    for (let call = 0; call < 1000; call++) limiter.attempt();
    return [machine.wallReads, limiter.clock.now() - start];
  });
  assert.deepEqual(seen, [1, 1]);
});
