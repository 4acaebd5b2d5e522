import assert from "node:assert/strict";
import * as paceline from "paceline";
import { counter } from "paceline/http";

/** The limiter whose state is in the fixtures of Durable Objects and of SQLite. */
export function everyPolicy(clock) {
  const common = { limit: 10, per: "1m", by: "user", clock };
  return paceline.chain([
    paceline.tokenBucket(common),
    paceline.fixedWindow(common),
    paceline.fixedWindow({ ...common, align: "first-hit" }),
    paceline.slidingLog(common),
    paceline.slidingLog({ ...common, countFrom: "release" }),
    paceline.slidingCounter(common),
    paceline.segmentedWindow(common),
    paceline.concurrency({ limit: 10, expireAfter: "1m", by: "user", clock }),
  ]);
}

/** What led to that state, but for the key's pause. Returns the lease that is still held. */
async function play(limiter, clock) {
  await (await limiter.attempt({ key: "u1", cost: 2 })).release();
  clock.advance(7000);
  const held = await limiter.attempt({ key: "u1", cost: 3 });
  clock.advance(1000);
  return held;
}

/** Does all that led to a fixture's limiter, under the name that `share` gives. */
export async function fill({ clock, share }) {
  const limiter = share(everyPolicy(clock));
  await play(limiter, clock);
  await limiter.pause("2s", { key: "u1" });
  await limiter.pause("1s");
}

/** Checks a store that holds a fixture against the same history in memory. `neighbour` is a key of the same shard. */
export async function assertFilled({ clock, share, store }, name, { neighbour, definition, refund }) {
  const figures = ({ reason, retryAfterMs, limits }) => ({ reason, retryAfterMs, limits });
  const core = everyPolicy(clock);
  const held = await play(core, clock);
  core.pause("2s", { key: "u1" });
  const limiter = share(core);
  const assertSame = async () => {
    const request = { key: "u1", cost: 6 };
    assert.deepEqual(figures(await limiter.peek(request)), figures(core.peek(request)));
  };
  await assertSame();
  assert.equal((await limiter.peek({ key: neighbour })).retryAfterMs, 1000);
  const hits = counter({ store, name, clock, timeout: "1d" });
  assert.deepEqual([await hits.attempts("u1"), await hits.hit("u1", "1h"), await hits.availableIn("u1")], [4, 5, 60]);
  clock.advance(2000);
  held.refund();
  await store.run({ ...definition, name }, refund);
  await assertSame();
}
