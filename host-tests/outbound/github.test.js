// Octokit against a stand-in for GitHub. The limiter and the server go by one manual clock.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as turn } from "node:timers/promises";
import { Octokit } from "@octokit/rest";
import { chain, concurrency, distributed, ManualClock, slidingLog, tokenBucket } from "paceline";
import { throttledFetch } from "paceline/http";
import { listen } from "../../examples/servers/listen.ts";
import { sqliteFor } from "../inbound/stores.js";
import { GitHubServer } from "./servers/github.ts";

const START = 1_800_000_000_000;
const SLOTS = 5;
const QUIET = { debug() {}, info() {}, warn() {}, error() {} };

const LIMITERS = {
  "a member for each resource": (clock) =>
    chain([
      tokenBucket({ unit: "core", limit: 5000, per: "1h", clock }),
      tokenBucket({ unit: "search", limit: 30, per: "1m", clock }),
      concurrency({ limit: SLOTS, clock }),
    ]),
  "members that have only the resources' names": (clock) =>
    chain([
      tokenBucket({ name: "core", limit: 5000, per: "1h", clock }),
      tokenBucket({ name: "search", limit: 30, per: "1m", clock }),
      concurrency({ limit: SLOTS, clock }),
    ]),
  "no named member": (clock) =>
    chain([tokenBucket({ limit: 5000, per: "1h", clock }), concurrency({ limit: SLOTS, clock })]),
};

async function connect(t, build) {
  const clock = new ManualClock(START);
  const server = new GitHubServer(() => clock.now());
  const listening = await listen(server.handle);
  t.after(() => listening[Symbol.dispose]());
  let inFlight = 0;
  async function send(input, init) {
    inFlight++;
    const response = await fetch(input, init);
    const body = await response.arrayBuffer();
    inFlight--;
    return new Response(body, response);
  }
  const request = { fetch: throttledFetch(build(clock), { fetch: send }) };
  const octokit = new Octokit({ auth: "unused", baseUrl: listening.origin, request, log: QUIET });

  /** Moves the clock a second at a time, and only while no call is on the network, until all have ended. */
  async function finish(calls) {
    let results;
    Promise.allSettled(calls).then((settled) => {
      results = settled;
    });
    for (;;) {
      for (let quietTurns = 0; quietTurns < 10; quietTurns = inFlight === 0 ? quietTurns + 1 : 0) await turn();
      if (results) return results.map(({ value, reason }) => (reason ?? value).status ?? "data");
      assert.ok(clock.now() < START + 1_800_000, "the calls are stuck");
      await clock.advanceAsync("1s");
    }
  }
  return {
    server,
    octokit,
    finish,
    core: (repo = "public") => octokit.rest.repos.get({ owner: "octo", repo }),
    search: () => octokit.rest.search.repos({ q: "limiter" }),
    seen: (field, value) => server.seen.filter((call) => call[field] === value),
  };
}

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const allServed = (count) => times(count, () => 200);

for (const [shape, build] of Object.entries(LIMITERS)) {
  for (const [kind, limit] of [
    ["a 403", { status: 403, seconds: 60 }],
    ["a 429", { status: 429, seconds: 60 }],
    ["a 403 with Retry-After", { status: 403, seconds: 90, hasRetryAfter: true }],
  ]) {
    test(`${shape}: only the calls in flight reach a secondary limit that is ${kind}`, async (t) => {
      const { server, finish, core, search, seen } = await connect(t, build);
      server.imposeSecondaryLimit({ after: 42, ...limit });
      const statuses = await finish(times(200, (index) => (index % 4 === 0 ? search() : core())));
      const refused = seen("answer", "secondary");
      t.diagnostic(`${refused.length} of 200 calls met it, with ${SLOTS} slots`);
      assert.deepEqual(statuses, allServed(200));
      assert.ok(refused.length >= 1 && refused.length <= SLOTS, `${refused.length} calls met it`);
      assert.deepEqual(new Set(refused.map(({ at }) => at)), new Set([START]));
      const resumedAfter = server.seen.find(({ at }) => at > START).at - START;
      assert.ok(resumedAfter <= 2 * limit.seconds * 1000, `calls resumed after ${resumedAfter} ms`);
    });
  }

  test(`${shape}: a secondary limit that lasts is tried at growing intervals`, async (t) => {
    const { server, finish, core, seen } = await connect(t, build);
    server.imposeSecondaryLimit({ after: 10, status: 403, seconds: 200 });
    assert.deepEqual(await finish(times(100, () => core())), allServed(100));
    const tries = [...new Set(server.seen.map(({ at }) => at))];
    const waits = tries.slice(1).map((at, index) => at - tries[index]);
    t.diagnostic(`${seen("answer", "secondary").length} calls met it; waits of ${waits} ms`);
    assert.ok(waits[0] >= 60_000 && waits[1] >= 1.5 * waits[0], `${waits}`);
    assert.ok(seen("answer", "secondary").length <= SLOTS * waits.length);
  });

  test(`${shape}: a spent search quota holds search calls, and no core call`, async (t) => {
    const { finish, core, search, seen } = await connect(t, build);
    assert.deepEqual(await finish(times(30, search)), allServed(30));
    assert.deepEqual(await finish([...times(20, search), ...times(100, () => core())]), allServed(120));
    assert.deepEqual(new Set(seen("resource", "core").map(({ at }) => at)), new Set([START]));
    assert.deepEqual(seen("answer", "primary"), []);
  });

  test(`${shape}: a spent code search quota holds neither search nor GraphQL`, async (t) => {
    const { octokit, finish, search, seen } = await connect(t, build);
    const code = () => octokit.rest.search.code({ q: "limiter" });
    assert.deepEqual(await finish(times(10, code)), allServed(10));
    assert.deepEqual(await finish([code(), search(), octokit.graphql("{ viewer { id } }")]), [200, 200, "data"]);
    assert.deepEqual(
      [...seen("resource", "search"), ...seen("resource", "graphql")].map(({ at }) => at),
      [START, START],
    );
    assert.deepEqual(seen("answer", "primary"), []);
  });

  test(`${shape}: a 403 for lack of permission is sent once, and holds nobody`, async (t) => {
    const { server, finish, core } = await connect(t, build);
    assert.deepEqual(await finish([core("private"), ...times(20, () => core())]), [403, ...allServed(20)]);
    assert.deepEqual(
      server.seen.map(({ at }) => at),
      times(21, () => START),
    );
  });
}

test("a call is charged to the member that is named for its quota, in memory and in a store", async (t) => {
  const build = (...names) => chain(names.map((name) => slidingLog({ name, limit: 9, per: "1h" })));
  const store = sqliteFor(t);
  for (const [limiter, expected] of [
    [build("core", "Search", "all"), [3, 1, 4]],
    [distributed(build("core", "search", "all"), { store, name: "github", timeout: "1m" }), [3, 1, 4]],
    [build("core", "all"), [4, 4]],
    [chain(["core", "search"].map((name) => slidingLog({ name, unit: "requests", limit: 9, per: "1h" }))), [3, 1]],
  ]) {
    const send = throttledFetch(limiter, { fetch: async () => new Response() });
    for (const path of ["user", "search/issues", "repos/a/b", "graphql"]) await send(`https://github.test/${path}`);
    const { limits } = await limiter.peek(0);
    assert.deepEqual(
      limits.map(({ used }) => used),
      expected,
    );
  }
});
