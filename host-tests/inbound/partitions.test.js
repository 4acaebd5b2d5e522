// Partitions that are not plain built-in limiters.

import assert from "node:assert/strict";
import { test } from "node:test";
import { chain, granted, partitioned, refused, slidingLog } from "paceline";

/** Has only the four functions of a record. */
function allowance(left) {
  const attempt = ({ cost }) => {
    if (cost > left) return refused();
    left -= cost;
    return granted();
  };
  const statistics = () => ({ available: left, running: 1 });
  return { attempt, acquire: async (request) => attempt(request), statistics, replenish: () => false };
}

const kinds = {
  "a limiter of one's own": () => allowance(2),
  "a mixed chain": () => chain([allowance(2), slidingLog({ limit: 9, per: "1h" })]),
};

for (const [kind, create] of Object.entries(kinds)) {
  test(`a partition can be ${kind}`, async () => {
    const limiter = partitioned({ create });
    const [a, b] = [{ key: "a" }, { key: "b" }];
    const leases = [limiter.peek(a), limiter.attempt(a), await limiter.acquire(a), limiter.attempt(a), limiter.peek(a)];
    assert.deepEqual(
      leases.map(({ granted }) => granted),
      [true, true, true, false, false],
    );
    assert.equal(await limiter.run(() => "ran", b), "ran");
    limiter.sync(new Headers(), b);
    limiter.resume(b);
    await limiter.idle();
    assert.deepEqual([limiter.delete("a"), limiter.keys()], [true, ["b"]]);
    limiter.close();
  });
}

test("a partition of one's own can be paused, though it has no function for that", () => {
  const limiter = partitioned({ create: () => allowance(1) });
  limiter.pause("1s", { key: "a" });
  assert.deepEqual([limiter.attempt({ key: "a" }).reason, limiter.attempt({ key: "b" }).granted], ["paused", true]);
});
