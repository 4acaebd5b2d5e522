// What is particular to the Fastify plugin. host-tests/http has the cases that all adapters share.

import assert from "node:assert/strict";
import { test } from "node:test";
import cors from "@fastify/cors";
import Fastify from "fastify";
import { concurrency, fixedWindow } from "paceline";
import { fastifyThrottle } from "paceline/fastify";
import { Limit } from "paceline/http";
import { leaveDuring } from "./frameworks.js";

const limiters = { one: () => Limit.perDay(1), two: () => Limit.perDay(2) };
const ok = async () => "ok";

async function appWith(options, serverOptions) {
  const app = Fastify(serverOptions);
  await app.register(fastifyThrottle, { limiters, ...options });
  return app;
}

async function statuses(app, ...requests) {
  const all = [];
  for (const request of requests) all.push((await app.inject(request)).statusCode);
  return all.join(" ");
}

for (const isAwaited of [true, false]) {
  test(`a route's choice replaces the global one, ${isAwaited ? "after" : "before"} the plugin has loaded`, async () => {
    const app = Fastify();
    const loading = app.register(fastifyThrottle, { limiters, global: "one" });
    if (isAwaited) await loading;
    const weighed = { limiter: fixedWindow({ limit: 3, per: "1h", align: "first-hit" }), cost: 2 };
    app.get("/", ok);
    app.get("/own", { config: { throttle: "two" } }, ok);
    app.get("/free", { config: { throttle: false } }, ok);
    app.get("/both", { config: { throttle: [concurrency({ limit: 9 }), weighed] } }, ok);
    assert.equal(await statuses(app, "/", "/", { method: "HEAD", url: "/" }, "/missing"), "200 429 429 429");
    assert.equal(await statuses(app, "/own", "/own", "/own", "/free", "/free"), "200 200 429 200 200");
    assert.equal(await statuses(app, "/both", "/both"), "200 429");
  });
}

test("a refusal has the headers of plugins that were registered later, at either hook", async () => {
  for (const hook of ["onRequest", "preHandler"]) {
    const app = await appWith({ global: "one", hook });
    await app.register(cors);
    app.addHook("onSend", async (_, reply) => void reply.header("x-sent", "yes"));
    await app.get("/", ok).inject("/");
    const { statusCode, headers } = await app.inject({ url: "/", headers: { origin: "http://app.test" } });
    assert.deepEqual([statusCode, headers["access-control-allow-origin"], headers["x-sent"]], [429, "*", "yes"]);
  }
});

test("the user of a route's own preHandler counts, and can be reset", async () => {
  const app = await appWith({ global: "one" });
  const preHandler = async (request) => {
    request.user = { id: request.query.user };
  };
  app.get("/", { preHandler }, ok);
  assert.equal(await statuses(app, "/?user=1", "/?user=2", "/?user=1"), "200 200 429");
  await app.throttle.reset("one", { user: 1 });
  assert.equal(await statuses(app, "/?user=1", "/?user=2"), "200 429");
});

test("at onRequest, a body that does not parse counts too", async () => {
  const app = (await appWith({ global: "one", hook: "onRequest" })).post("/", ok);
  const bad = { method: "POST", url: "/", headers: { "content-type": "application/json" }, payload: "{" };
  assert.equal(await statuses(app, bad, bad), "400 429");
});

test("Fastify's trustProxy holds, unless it would mix strangers or believe them", async () => {
  const from = (list) => ({ url: "/", headers: { "x-forwarded-for": list } });
  const start = async (trustProxy, own) => (await appWith({ global: "one", ...own }, { trustProxy })).get("/", ok);
  const clients = [from("192.0.2.1"), from("192.0.2.2"), from("192.0.2.9, 192.0.2.1")];
  assert.equal(await statuses(await start("127.0.0.1"), ...clients), "200 200 429");
  assert.equal(await statuses(await start(true, { trustProxy: 1 }), ...clients), "200 200 429");
  assert.match((await (await start(true)).inject(clients[0])).json().message, /can choose its address/);
  assert.match((await (await start(1)).inject(clients[0])).json().message, /trustProxy/);
  const realIp = { url: "/", remoteAddress: "198.51.100.4", headers: { "x-real-ip": "192.0.2.1" } };
  assert.match((await (await start("198.51.100.4")).inject(realIp)).json().message, /"proxyHeader"/);
  assert.equal(await statuses(await start("127.0.0.1"), realIp, realIp), "200 429");
});

test("a response handler sends the refusal, gives one or throws to the error handler", async () => {
  const responses = [
    (_refused, _request, reply) => reply.code(418).send("later"),
    () => new Response("later", { status: 418 }),
    () => Promise.reject(Object.assign(new Error("later"), { statusCode: 418 })),
  ];
  for (const response of responses) {
    const app = await appWith({ limiters: { none: () => Limit.perDay(0).response(response) }, global: "none" });
    const { statusCode, body } = await app.get("/", assert.fail).inject("/");
    assert.deepEqual([statusCode, body.includes("later")], [418, true]);
  }
});

test("after a hang-up, an async handler that sends nothing frees its slot as it ends", async (t) => {
  const slots = concurrency({ limit: 1 });
  const app = await appWith({ global: slots, holdAfterDisconnect: "1d" });
  const work = await leaveDuring(t, async (wait) => {
    await app.get("/", async () => void (await wait())).ready();
    return app.server;
  });
  assert.equal(slots.statistics().running, 1);
  work.end();
  await slots.idle();
});

test("a mistake in the set-up fails at once, and names its cause", async () => {
  const route = async (throttle) => (await appWith()).get("/", { config: { throttle } }, ok);
  await assert.rejects(route("three"), /no limiter is named "three"/);
  await assert.rejects(route({ max: 5 }), /need "limiter"/);
  await assert.rejects(route(true), /a limiter, or the name of one/);
  await assert.rejects(async () => (await appWith()).get("/", { throttle: "one" }, ok), /outside "config"/);
  await assert.rejects(appWith({ hook: "onSend" }), /"hook" must be one of/);
  await assert.rejects(appWith({ max: 5 }), /unknown option "max"/);
  await assert.rejects(async () => (await appWith()).register(fastifyThrottle), /registered already/);
});

test("a mistake on a route that was added before the plugin loaded fails at start-up", async () => {
  for (const [options, message] of [
    [{ throttle: "one" }, /outside "config"/],
    [{ config: { throttle: "three" } }, /no limiter is named "three"/],
  ]) {
    const unawaited = Fastify().register(fastifyThrottle, { limiters }).get("/", options, ok);
    await assert.rejects(unawaited.ready(), message);
    const nested = Fastify().register(async (inner) => inner.get("/", options, ok));
    await assert.rejects(nested.register(fastifyThrottle, { limiters }).ready(), message);
    assert.equal(await statuses(Fastify().get("/", options, ok), "/"), "200");
  }
});

test("a choice that a later onRoute hook makes holds, and a wrong one fails at start-up", async () => {
  const start = async (options, throttle) => {
    const app = await appWith(options);
    app.addHook("onRoute", (route) => {
      route.config = { ...route.config, throttle };
    });
    return app.get("/", ok);
  };
  assert.equal(await statuses(await start({}, "one"), "/", "/"), "200 429");
  assert.equal(await statuses(await start({ global: "one" }, "two"), "/", "/", "/"), "200 200 429");
  await assert.rejects((await start({}, "three")).ready(), /no limiter is named "three"/);
});

test("a choice outside the plugin's context is an error", async () => {
  const app = Fastify();
  const limited = { config: { throttle: "one" } };
  app.register(async (before) => before.get("/before", limited, ok));
  app.register(async (scope) => {
    await scope.register(fastifyThrottle, { limiters });
    scope.register(async (inner) => inner.get("/inside", limited, ok));
  });
  app.register(async (after) => after.get("/after", limited, ok));
  app.get("/root", limited, ok).get("/free", ok);
  assert.equal(await statuses(app, "/inside", "/inside", "/free", "/before", "/after"), "200 429 200 500 500");
  assert.match((await app.inject("/root")).json().message, /outside the context/);
});

test("callNotFound charges no limiter a second time", async () => {
  const start = async (global, throttle) => {
    const app = await appWith({ global });
    app.setNotFoundHandler({ config: { throttle } }, (_, reply) => reply.code(404).send());
    return app.get("/", (_, reply) => reply.callNotFound());
  };
  const slots = concurrency({ limit: 1 });
  assert.equal(await statuses(await start("two"), "/", "/", "/"), "404 404 429");
  assert.equal(await statuses(await start(slots), "/"), "404");
  await slots.idle();
  assert.equal(await statuses(await start(slots, [{ limiter: slots }, "one"]), "/", "/"), "404 429");
});

test("a preflight that the CORS plugin answers is not counted, at either hook", async () => {
  const headers = { origin: "http://app.test", "access-control-request-method": "GET" };
  const preflight = { method: "OPTIONS", url: "/", headers };
  for (const hook of ["onRequest", "preHandler"]) {
    const app = await appWith({ global: "one", hook });
    await app.register(cors);
    assert.equal(await statuses(app.get("/", ok), preflight, preflight, "/"), "204 204 200");
  }
});
