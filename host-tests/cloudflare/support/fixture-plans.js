// The fixtures with plans: a carried debt, a longer period, a moved month, overrides, a lock-out and a counter.

import assert from "node:assert/strict";
import { chain, fixedWindow, slidingLog, tokenBucket } from "paceline";
import { counter } from "paceline/http";

const ZONE = "Asia/Kathmandu";
const PAID = { rate: 600, log: { limit: 900, per: "1d" }, monthly: { limit: 5000, startDay: 31 } };
const FREE = { monthly: { limit: 700, startDay: 15, timeZone: "Asia/Tokyo" } };

function plannedChain(clock) {
  const common = { limit: 10, by: "user", clock };
  return chain([
    tokenBucket({ ...common, name: "rate", per: "1h", blockFor: "10m" }),
    slidingLog({ ...common, name: "log", per: "1m" }),
    fixedWindow({ ...common, name: "monthly", per: "1mo", timeZone: ZONE }),
    tokenBucket({ ...common, name: "trial", per: "1d", burst: 10, enforce: false }),
  ]);
}

async function play(limiter) {
  await limiter.attempt({ key: "u1", cost: 500, plan: PAID });
  await limiter.attempt({ key: "u1", plan: FREE });
  await limiter.override(
    { rate: 40, monthly: { limit: 90, timeZone: "Asia/Kolkata" } },
    { key: "u2", expireAfter: "2d" },
  );
  await limiter.override({ log: 7 }, { key: "u3" });
  await limiter.attempt({ key: "u2", cost: 6 });
}

const counterOn = ({ store, clock }, name) => counter({ store, name, clock, timeout: "1d" });

/** Does all that led to a fixture, under the name that `share` gives. */
export async function fillPlans(subject, name) {
  await play(subject.share(plannedChain(subject.clock), { readableKeys: true }));
  await counterOn(subject, name).hit("u1", "1h", 4);
}

/** Checks a store that holds a fixture against the same history in memory. */
export async function assertPlansFilled(subject, name) {
  const { clock, share } = subject;
  const figures = ({ reason, retryAfterMs, limits }) => ({ reason, retryAfterMs, limits });
  const [core, limiter] = [plannedChain(clock), share(plannedChain(clock), { readableKeys: true })];
  await play(core);
  const hits = counterOn(subject, name);
  assert.deepEqual([await hits.attempts("u1"), await hits.availableIn("u1")], [4, 3600]);
  assert.equal((await limiter.overrides()).length, 2);
  for (const time of [0, "20m", "3h", "2d", "20d", "20d"]) {
    clock.advance(time);
    assert.deepEqual(await limiter.overrides(), core.overrides());
    for (const key of ["u1", "u2", "u3"]) {
      for (const plan of [undefined, FREE, PAID]) {
        assert.deepEqual(figures(await limiter.peek({ key, plan })), figures(core.peek({ key, plan })));
      }
    }
  }
}
