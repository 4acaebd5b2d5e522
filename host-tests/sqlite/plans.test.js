// Plans and overrides in rows, where processes have other definitions or change a key behind each other's backs.

import assert from "node:assert/strict";
import { test } from "node:test";
import { chain, distributed, fixedWindow, ManualClock, tokenBucket } from "paceline";
import { sqliteStore } from "paceline/sqlite";
import { newFile, START } from "./support/files.js";

const key = "c42";

function rig() {
  const clock = new ManualClock(START);
  const store = sqliteStore(newFile(), { clock });
  return { clock, share: (limiter) => distributed(limiter, { store, name: "api", rememberDenials: false }) };
}

test("an override goes neither to the twin of a member that is gone, nor to a new name and period of its unit", async () => {
  for (const [before, after] of [
    [[{ name: "a" }, { name: "b" }], [{ name: "a" }]],
    [[{ name: "b", unit: "tokens" }], [{ name: "c", unit: "tokens", per: "7d" }]],
  ]) {
    const { clock, share } = rig();
    const window = (options) => fixedWindow({ limit: 100, per: "1d", by: "customer", clock, ...options });
    const limiterOf = (members) => share(chain(members.map(window)));
    const limitOf = async (members) => (await limiterOf(members).attempt({ key, cost: 1 })).limits.at(-1).limit;
    await limiterOf(before).override({ b: 7 }, { key });
    assert.deepEqual([await limitOf(before), await limitOf(after), await limitOf(before)], [7, 100, 7]);
  }
});

test("a grant's limit is not taken for the period of another process's override", async () => {
  const { clock, share } = rig();
  const bucket = () => share(tokenBucket({ limit: 10, per: "1m", by: "customer", clock }));
  const api = bucket();
  const lease = await api.attempt({ key, plan: { limit: 1000 } });
  clock.advance("1s");
  await bucket().override({ limit: 10, per: "1s" }, { key });
  await lease.settle(101);
  assert.equal((await api.peek({ key })).resetMs, 10_000);
});
