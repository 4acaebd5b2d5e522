// Plans and dry runs, as a client of the middleware sees them.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { chain, distributed, fixedWindow, ManualClock } from "paceline";
import { fetchMiddleware, rateLimitHeaders } from "paceline/http";
import { frameworks, startApp } from "./frameworks.js";
import { sqliteFor } from "./stores.js";

const IETF = { headers: { ietf: true } };
const perClient = (clock, options) => fixedWindow({ limit: 1, per: "1m", by: "client", clock, ...options });

for (const [name, framework] of Object.entries(frameworks)) {
  describe(name, () => {
    test("a route's plan is fixed, or comes from the request", async (t) => {
      const clock = new ManualClock();
      const fixed = await startApp(t, framework, {}, [[perClient(clock), { plan: { limit: 2 } }]]);
      assert.deepEqual(await fixed.statuses({}, {}, {}), [200, 200, 429]);

      const plan = async (request) => (framework.header(request, "paid") ? { limit: 3 } : undefined);
      const app = await startApp(t, framework, {}, [[perClient(clock), { plan }]]);
      assert.deepEqual(await app.statuses({}, {}, { paid: 1 }), [200, 429, 200]);
      const { headers } = await app.get({ paid: 1 });
      assert.deepEqual([headers["x-ratelimit-limit"], headers["x-ratelimit-remaining"]], ["3", "0"]);
    });

    test("a plan that names no member lets nothing through", async (t) => {
      const app = await startApp(t, framework, {}, [[perClient(undefined, { name: "rate" }), { plan: { rat: 2 } }]]);
      assert.deepEqual(await app.statuses({}), [500]);
      assert.match(app.errors[0].message, /"rat"/);
    });
  });
}

for (const place of ["memory", "SQLite"]) {
  const kept = (t, limiter) =>
    place === "memory"
      ? limiter
      : distributed(limiter, { store: sqliteFor(t, limiter.clock), name: "api", timeout: "1d" });

  test(`no header states the definition's window for a plan that has another, in ${place}`, async (t) => {
    const limiter = kept(t, perClient(new ManualClock(), { name: "rate", limit: 1, per: "1m" }));
    const policy = async (plan) =>
      rateLimitHeaders(await limiter.attempt({ key: 1, plan }), { ietf: true })["RateLimit-Policy"];
    assert.equal(await policy({ rate: 5 }), '"rate";q=5;w=60');
    assert.equal(await policy({ rate: { limit: 50, per: "1h" } }), '"rate";q=50');
  });

  test(`in ${place}, the headers leave out a dry run until it is enforced`, async (t) => {
    const clock = new ManualClock();
    const trial = perClient(clock, { name: "trial", enforce: false });
    const limiter = kept(t, chain([trial, perClient(clock, { name: "rate" })]));
    const app = await startApp(t, frameworks.fetch, IETF, [[limiter, { plan: { rate: 5 } }]]);
    await app.get();
    const { status, headers } = await app.get();
    assert.deepEqual([status, headers["x-ratelimit-limit"], headers.ratelimit], [200, "5", '"rate";r=3;t=60']);

    limiter.member("trial").reconfigure({ enforce: true });
    const refusal = await app.get();
    assert.deepEqual([refusal.status, refusal.headers["ratelimit-policy"]], [429, '"trial";q=1;w=60, "rate";q=5;w=60']);
  });

  test(`in ${place}, a limiter that is all on a dry run has no headers`, async (t) => {
    const limiter = kept(t, perClient(new ManualClock(), { enforce: false }));
    for (const ietf of [false, true])
      assert.deepEqual(rateLimitHeaders(await limiter.attempt({ key: 1 }), { ietf }), {});
  });
}

test("a fixed plan is checked when the route is defined", () => {
  const define = (plan) => fetchMiddleware()(perClient(), () => new Response(), { plan });
  assert.throws(() => define(500), /plan/);
  assert.throws(() => define({ limit: -1 }), /"limit"/);
});
