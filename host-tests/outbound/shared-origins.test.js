// Processes that share a limiter, and call different origins through it.

import assert from "node:assert/strict";
import { test } from "node:test";
import { chain, concurrency, distributed, ManualClock, tokenBucket } from "paceline";
import { throttledFetch } from "paceline/http";
import { sqliteFor } from "../inbound/stores.js";

/** `start` gives a process's function, which calls a host and gives the status or the refusal. `/ban` asks for an hour. */
function fleet(t, { by, wrap = (limiter) => limiter } = {}) {
  const clock = new ManualClock();
  const store = sqliteFor(t, clock);
  const fetch = async (url) =>
    new Response(null, url.endsWith("/ban") ? { status: 429, headers: { "retry-after": "3600" } } : {});
  const share = () =>
    distributed(tokenBucket({ limit: 99, per: "1s", by, clock }), { store, name: "api", rememberDenials: false });
  const start = () => {
    const send = throttledFetch(wrap(share(), clock), { fetch, request: () => ({ key: by && "ann", timeout: 0 }) });
    return (url) =>
      send(`https://${url}`).then(
        ({ status }) => status,
        (error) => error.reason ?? error,
      );
  };
  return { clock, share, start };
}

const inChain = (limiter, clock) => chain([limiter, concurrency({ limit: 9, clock })]);

for (const [name, options] of Object.entries({ alone: {}, keyed: { by: "user" }, "in a chain": { wrap: inChain } })) {
  test(`${name}: a ban holds every process's calls to its origin, and none to another`, async (t) => {
    const { clock, start } = fleet(t, options);
    const [one, two, other] = [start(), start(), start()];
    assert.deepEqual([await one("a"), await other("b"), await two("a"), await one("a/ban")], [200, 200, 200, 429]);
    assert.deepEqual([await other("b"), await one("a"), await two("a")], [200, "paused", "paused"]);
    clock.advance("1h");
    assert.deepEqual([await one("a"), await two("a")], [200, 200]);
  });

  test(`${name}: the same where the other origin is first called during the ban`, async (t) => {
    const { start } = fleet(t, options);
    const [one, other] = [start(), start()];
    assert.deepEqual([await one("a/ban"), await start()("a")], [429, "paused"]);
    assert.deepEqual([await other("b"), await one("a"), await start()("a")], [200, "paused", "paused"]);
  });
}

test("with one origin, resume lifts the ban; and another origin's first call leaves an operator's pause", async (t) => {
  const { share, start } = fleet(t);
  const [one, operator] = [start(), share()];
  await one("a/ban");
  await operator.resume();
  assert.equal(await one("a"), 200);
  await operator.pause("1d");
  assert.notEqual(await start()("b"), 200);
});

test("in a chain, one process's first call to a second origin takes the ban out of the store", async (t) => {
  const one = fleet(t, { wrap: inChain }).start();
  assert.deepEqual([await one("a/ban"), await one("b"), await one("a")], [429, 200, "paused"]);
});
