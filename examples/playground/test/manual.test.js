// Holds docs/policies.md and docs/reference/policies.md to the package.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import {
  concurrency,
  fixedWindow,
  ManualClock,
  segmentedWindow,
  slidingCounter,
  slidingLog,
  tokenBucket,
} from "paceline";
import published from "../../../host-tests/scenarios/fixtures/traces.json" with { type: "json" };

const manual = readFileSync(new URL("../../../docs/policies.md", import.meta.url), "utf8");

test("the accept rates are the published ones", () => {
  const rows = manual.slice(manual.indexOf("## Accept rates")).split("\n");
  for (const { policy, admitted } of published.limiters) {
    const cells = published.traces.map(
      ({ name, events }) =>
        `${admitted[name].toLocaleString("en")} (${Number(((100 * admitted[name]) / events).toFixed(2))}%)`,
    );
    const row = rows.find((row) => row.includes(`\`${policy}\``));
    assert.ok(row.endsWith(`| ${cells.join(" | ")} |`), row);
  }
});

const rate = { limit: 10, per: 1000 };

for (const [policy, options, expected] of [
  [tokenBucket, { limit: 4, per: 1000, burst: 10 }, [4, 8, 10]],
  [fixedWindow, rate, [10, 10, 10]],
  [slidingLog, rate, [10, 10, 10]],
  [slidingLog, { ...rate, countFrom: "release", expireAfter: 2000 }, [0, 0, 10]],
  [slidingCounter, rate, [0, 10, 10]],
  [segmentedWindow, { ...rate, segments: 3 }, [0, 0, 10]],
  [concurrency, { limit: 10, expireAfter: "1h" }, [10, 10, 10]],
  [concurrency, { limit: 10 }, [0, 0, 0]],
]) {
  test(`manual steps of a spent ${policy.name} ${JSON.stringify(options)}`, () => {
    const limiter = policy({ ...options, replenish: "manual", clock: new ManualClock() });
    limiter.attempt(10);
    assert.deepEqual(
      expected.map(() => limiter.replenish() && limiter.statistics().available),
      expected,
    );
  });
}

// 6 permits are granted at 0 and settled at 250. The figures are what is available at 250, 1000, 1200 and 1250.
for (const [policy, options, lower, higher] of [
  [tokenBucket, { ...rate, limit: 4, burst: 10 }, [9, 10, 10, 10], [0, 2, 2, 3]],
  [fixedWindow, rate, [8, 10, 10, 10], [0, 10, 10, 10]],
  [slidingLog, rate, [8, 10, 10, 10], [0, 4, 4, 10]],
  [slidingLog, { ...rate, countFrom: "release" }, [8, 8, 8, 8], [0, 0, 0, 0]],
  [slidingCounter, rate, [8, 8, 9, 9], [0, 0, 1, 1]],
  [segmentedWindow, rate, [8, 10, 10, 10], [0, 4, 10, 10]],
  [concurrency, { limit: 10 }, [4, 4, 4, 4], [4, 4, 4, 4]],
]) {
  test(`settling on ${policy.name} ${JSON.stringify(options)}`, () => {
    const availableAfter = (cost) => {
      const clock = new ManualClock();
      const limiter = policy({ ...options, clock });
      const lease = limiter.attempt(6);
      clock.advance(250);
      lease.settle(cost);
      return [0, 750, 200, 50].map((ms) => {
        clock.advance(ms);
        return limiter.statistics().available;
      });
    };
    assert.deepEqual([availableAfter(2), availableAfter(12)], [lower, higher]);
  });
}
