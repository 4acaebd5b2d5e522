// What is particular to one framework, and mistakes in setting middleware up.

import assert from "node:assert/strict";
import { createServer } from "node:http";
import { test } from "node:test";
import { serve } from "@hono/node-server";
import express from "express";
import { Hono } from "hono";
import { concurrency, tokenBucket } from "paceline";
import { expressMiddleware, fetchMiddleware, honoMiddleware, Limit } from "paceline/http";
import { run, toolPath } from "../runtimes/support/tools.js";
import { clientOf } from "./frameworks.js";

const limiters = { api: () => Limit.perDay(1) };
const from = (list) => ({ "x-forwarded-for": list });

function expressApp(t, setUp, options = { limiters }) {
  const app = express();
  setUp(app);
  app.use(expressMiddleware(options)("api"), (_, response) => response.send("ok"));
  app.use((error, _request, response, _next) => response.status(500).send(error.message));
  return clientOf(t, app.listen(0, "127.0.0.1"));
}

test("Express's own trust proxy setting holds, unless it trusts everyone", async (t) => {
  const app = await expressApp(t, (app) => app.set("trust proxy", "loopback"));
  assert.deepEqual(
    await app.statuses(from("192.0.2.1"), from("192.0.2.2"), from("10.0.0.1, 192.0.2.1")),
    [200, 200, 429],
  );
  const open = await expressApp(t, (app) => app.set("trust proxy", true));
  assert.match((await open.get()).body, /a client can choose its address/);
});

test("a proxy that Express trusts, or does not, never gives its clients one count", async (t) => {
  for (const setting of ["loopback", 1]) {
    const app = await expressApp(t, (app) => app.set("trust proxy", setting));
    for (const headers of [{ "x-real-ip": "192.0.2.1" }, { forwarded: "for=192.0.2.1" }])
      assert.match((await app.get(headers)).body, /"proxyHeader"/);
    assert.deepEqual(await app.statuses({}, {}), [200, 429]);
  }
  const other = await expressApp(t, (app) => app.set("trust proxy", "10.0.0.1"));
  assert.match((await other.get(from("192.0.2.1"))).body, /"trustProxy"/);
});

test("a response that is given again has each client's own headers", async () => {
  const options = {
    user: (given) => (given.req ?? given).url,
    headers: { ietf: true },
    limiters: { api: Limit.perDay(3) },
  };
  for (const shared of [
    new Response(null, { status: 204 }),
    new Response(null, { headers: { "content-type": "a/b" } }),
  ]) {
    const hono = new Hono().use(honoMiddleware(options)("api")).get("*", () => shared);
    for (const serve of [fetchMiddleware(options)("api", () => shared), hono.fetch]) {
      const answers = [];
      for (const user of "aab") answers.push(await serve(new Request(`http://localhost/${user}`)));
      assert.deepEqual(
        answers.map(({ headers }) => headers.get("x-ratelimit-remaining")),
        ["2", "1", "2"],
      );
      assert.match(answers[2].headers.get("ratelimit"), /^"api";r=2;t=\d+$/);
      assert.deepEqual([answers[2].status, shared.headers.get("ratelimit")], [shared.status, null]);
    }
  }
});

test("a user with no id is known by sub or another usual name, and else by address", async (t) => {
  const signIn = (request, _, next) => {
    request.user = JSON.parse(request.get("user"));
    next();
  };
  const app = await expressApp(t, (app) => app.use(signIn));
  const users = [{ sub: "a" }, { sub: "b" }, { sub: "a" }, { id: "c", sub: "a" }, "text", null, { name: "d" }];
  const statuses = await app.statuses(...users.map((user) => ({ user: JSON.stringify(user) })));
  assert.deepEqual(statuses, [200, 200, 429, 200, 200, 429, 429]);
  for (const name of ["userId", "user_id", "uid", "_id", "username"]) {
    const user = JSON.stringify({ [name]: name });
    assert.deepEqual(await app.statuses({ user }, { user }), [200, 429], name);
  }

  const hono = new Hono().use((c, next) => {
    c.set("user", { sub: c.req.path });
    return next();
  });
  hono.use(honoMiddleware({ limiters })("api")).get("*", (c) => c.text("ok"));
  const ofHono = [];
  for (const path of ["/a", "/b", "/a"]) ofHono.push((await hono.request(path)).status);
  assert.deepEqual(ofHono, [200, 200, 429]);
});

test("in Express the user is request.user, and a response handler can send the refusal itself", async (t) => {
  const api = (_request, _client, response) => Limit.perDay(1).response(() => response.status(418).json("later"));
  const signIn = (request, _, next) => {
    request.user = { id: request.get("user") };
    next();
  };
  const app = await expressApp(t, (app) => app.use(signIn), { limiters: { api } });
  assert.deepEqual(await app.statuses({ user: 1 }, { user: 2 }, { user: 1 }), [200, 200, 418]);
});

test("in Express a resolver that throws nothing at all still lets nothing through", async (t) => {
  const app = await expressApp(t, () => {}, { limiters: { api: () => Promise.reject() } });
  assert.equal((await app.get()).status, 500);
});

test("the Express middleware serves node:http too", async (t) => {
  const limit = expressMiddleware({ limiters })("api");
  const server = createServer((request, response) => limit(request, response, () => response.end()));
  const app = await clientOf(t, server.listen(0, "127.0.0.1"));
  assert.deepEqual(await app.statuses({}, {}), [200, 429]);
});

test("in Hono the user is the variable user, and a refusal keeps earlier headers", async (t) => {
  const throttle = honoMiddleware({ limiters });
  const hono = new Hono().use((context, next) => {
    context.set("user", { id: context.req.header("user") });
    context.header("request-id", "r1");
    return next();
  });
  hono.get("/", throttle("api"), throttle(concurrency({ limit: 1 })), (context) => context.text("ok"));
  // As users run it: with the adapter's own Request and Response in place of the globals.
  const app = await clientOf(t, serve({ fetch: hono.fetch, port: 0, hostname: "127.0.0.1" }));
  const answers = [await app.get({ user: 1 }), await app.get({ user: 2 }), await app.get({ user: 1 })];
  assert.deepEqual(
    answers.map(({ body, headers }) => [body, headers["request-id"], headers["x-ratelimit-remaining"]]),
    ["ok", "ok", "Too Many Requests"].map((body) => [body, "r1", "0"]),
  );
});

test("a fetch handler keeps its arguments, and without an address says how to give one", async () => {
  const request = new Request("http://127.0.0.1/");
  const handler = (_, env) => new Response(env.greeting);
  await assert.rejects(
    fetchMiddleware({ limiters })("api", handler)(request, {}),
    /does not tell the client's address/,
  );
  const limited = fetchMiddleware({ limiters, address: (_, env) => env.peer })("api", handler);
  assert.equal(await (await limited(request, { peer: "192.0.2.1", greeting: "hi" })).text(), "hi");
  assert.equal((await limited(request, { peer: "::ffff:192.0.2.1" })).status, 429);
  assert.equal((await fetchMiddleware()(tokenBucket({ limit: 1, per: 1 }), handler)(request, {})).status, 200);
});

async function assertDenoAndBunPrint(script, expected) {
  const deno = ["deno", "run", "--no-lock", "--node-modules-dir=manual", "--allow-read", "--allow-net=127.0.0.1"];
  for (const [program, ...flags] of [deno, ["bun", "--no-install"]]) {
    const { stdout } = await run(toolPath(program), [...flags, script], { cwd: import.meta.dirname });
    assert.equal(stdout, expected, program);
  }
}

test("the servers of Deno and Bun tell the client's address", () =>
  assertDenoAndBunPrint("own-server.js", "127.0.0.1\n127.0.0.1\n"));

test("on Deno and Bun a concurrency limit keeps each response's type", () =>
  assertDenoAndBunPrint("own-bodies.js", "same\n"));

test("a mistake in the set-up fails at once, and names its cause", () => {
  const limiter = tokenBucket({ limit: 1, per: "1s" });
  const throttle = honoMiddleware({ limiters });
  const mistakes = [
    [() => throttle("apj"), /no limiter is named "apj"; "limiters" has "api"/],
    [() => throttle("constructor"), /no limiter is named/],
    [() => throttle("api", { key: () => "" }), /unknown option "key"/],
    [() => throttle(Limit.perDay(1)), /a limiter, or the name of one/],
    [() => throttle(limiter, { key: "user" }), /"key" must be a function/],
    [() => throttle(limiter, { cost: -1 }), /the cost must be/],
    [() => honoMiddleware(limiter), /returns the function that takes a limiter/],
    [() => honoMiddleware({ trustProxy: true }), /trusting everyone/],
    [() => honoMiddleware({ holdAfterDisconnect: "soon" }), /"holdAfterDisconnect"/],
    [() => honoMiddleware({ trustproxies: 1 }), /unknown option "trustproxies"/],
    [() => honoMiddleware({ headers: { ietf: "yes" } }), /"headers.ietf" must be true or false/],
    [() => honoMiddleware({ limiters: { api: 60 } }), /the limiter "api" must be a Limit, a list of them, or a func/],
    [() => honoMiddleware({ limiters: { api: { policy: "gcra" } } }), /attach fromDefinition\(definition\)/],
    [() => honoMiddleware({ limiters, onError: "deny" }), /"store" must be a store/],
    [() => fetchMiddleware({ limiters })("api"), /the handler must be a function/],
    [() => Limit.perMinute(1.5), /the maximum must be a whole number/],
    [() => Limit.perMinute(1, 0), /the window must be/],
  ];
  for (const [mistake, cause] of mistakes) assert.throws(mistake, cause);
});
