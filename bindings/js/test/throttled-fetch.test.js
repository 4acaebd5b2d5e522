import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { getEventListeners } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import {
  adaptiveConcurrency,
  chain,
  circuitBreaker,
  concurrency,
  dualBucket,
  fixedWindow,
  ManualClock,
  partitioned,
  retry,
  tokenBucket,
} from "paceline";
import { throttledFetch } from "paceline/http";

const roomy = (clock, options) => tokenBucket({ limit: 1000, per: "1s", clock, ...options });
const steady = { backoff: { jitter: "none" } };
const byUrl = { request: (url) => ({ key: url }) };

/** Gives the answers in turn, each a status, a status with headers, or an error, and then 200s. */
function rig(answers, options = {}, build = roomy) {
  const clock = new ManualClock();
  const limiter = build(clock);
  const sent = [];
  const fetch = async (url) => {
    sent.push(`${url}@${clock.now()}`);
    const answer = answers.shift() ?? 200;
    if (answer instanceof Error) throw answer;
    const [status, headers] = [answer].flat();
    return new Response("body", { status, headers });
  };
  const send = throttledFetch(limiter, { fetch, retry: steady, ...options });
  /** The status or error of each call, with 10 ms between their starts. */
  async function play(...calls) {
    const results = [];
    for (const call of calls) {
      results.push(
        send(...[call].flat()).then(
          ({ status }) => status,
          (error) => error.reason ?? error.name,
        ),
      );
      await clock.advanceAsync(10);
    }
    await clock.advanceAsync("1h");
    return Promise.all(results);
  }
  return { clock, limiter, sent, send, play };
}

for (const [name, answer, resumesAt] of [
  ["Retry-After", [429, { "Retry-After": "2" }], 2000],
  ["retry-after-ms", [429, { "retry-after": "1", "retry-after-ms": "250" }], 250],
  ["a spent quota", [429, { RateLimit: '"min";r=0;t=42' }], 42_000],
  ["GitHub's 403", [403, { "x-ratelimit-remaining": "0", "x-ratelimit-reset": "60" }], 60_000],
  ["a 503 that names a time", [503, { "retry-after": "3" }], 3000],
  ["a bare 429", 429, 100],
  ["a zero delay", [429, { "retry-after": "0" }], 100],
  ["a malformed delay", [429, { "retry-after": "-5" }], 100],
]) {
  test(`${name} holds every caller, and the call is retried`, async () => {
    const { sent, play } = rig([answer]);
    assert.deepEqual(await play("a", "b"), [200, 200]);
    assert.deepEqual(sent.sort(), ["a@0", `a@${resumesAt}`, `b@${resumesAt}`]);
  });
}

test("a 429 holds its key only, however the keys are kept", async () => {
  const parts = (clock) => partitioned({ create: () => roomy(clock), clock });
  for (const build of [
    (clock) => chain([roomy(clock), roomy(clock, { by: "host" })]),
    (clock) => parts(clock),
    (clock) => chain([parts(clock), concurrency({ limit: 1, clock })]),
  ]) {
    const { sent, play } = rig([[429, { "retry-after": "2" }]], byUrl, build);
    await play("a", "b", "a");
    assert.deepEqual(sent, ["a@0", "b@10", "a@2000", "a@2000"]);
  }
});

test("a long ban ends the call at once and refuses others, until a probe gets through", async () => {
  const { sent, play } = rig([[429, { "retry-after": "9".repeat(30) }], [500]], { retry: { attempts: 1 } });
  assert.deepEqual(await play("a", "b"), [429, "paused"]);
  assert.deepEqual(await play("c", "d"), [500, "paused"]);
  assert.deepEqual(await play("e", "f"), [200, 200]);
  assert.equal(sent.length, 4);
});

test("the cap on a pause is also the longest that a call waits to retry", async () => {
  const { sent, play } = rig([[429, { "retry-after": "11" }]], { maxPause: "10s" });
  assert.deepEqual([await play("a"), sent], [[429], ["a@0"]]);
});

test("a spent quota does not use up a daily limit", async () => {
  const answer = [429, { "retry-after": "1", "x-ratelimit-remaining": "0", "x-ratelimit-reset": "1" }];
  const { sent, play } = rig([answer], { maxPause: "2s" }, (clock) => fixedWindow({ limit: 1000, per: "1d", clock }));
  assert.deepEqual(await play("a", "b"), [200, 200]);
  assert.deepEqual(sent.sort(), ["a@0", "a@1000", "b@1000"]);
});

test("with retry off a 429 is returned, and still holds the others", async () => {
  const { sent, play } = rig([429], { retry: false });
  assert.deepEqual(await play("a", "b"), [429, 200]);
  assert.deepEqual(sent, ["a@0", "b@1000"]);
});

test("Retry-After on a success holds nobody, and a spent quota does", async () => {
  const { sent, play } = rig([
    [202, { "retry-after": "9" }],
    [200, { ratelimit: "limit=9, remaining=0, reset=5" }],
  ]);
  await play("a", "b", "c");
  assert.deepEqual(sent, ["a@0", "b@10", "c@5010"]);
});

test("what is retried depends on the answer and on whether repeating is safe", async () => {
  const post = { method: "post" };
  for (const [answer, init, options, attempts] of [
    [500, undefined, {}, 2],
    [408, { method: "put" }, {}, 2],
    [new TypeError("network"), undefined, {}, 2],
    [429, post, {}, 2],
    [500, post, {}, 1],
    [[503, { "retry-after": "1" }], post, {}, 1],
    [new TypeError("network"), post, {}, 1],
    [500, { ...post, headers: { "Idempotency-Key": "k" } }, {}, 2],
    [500, { ...post, headers: { "Idempotency-Key": " " } }, {}, 1],
    [500, { ...post, headers: { "Idempotency-Key": undefined } }, {}, 1],
    [500, post, { idempotent: async () => false }, 1],
    [new TypeError("network"), post, { idempotent: async () => false }, 1],
    [500, post, { idempotent: async () => true }, 2],
    [529, post, { idempotent: true }, 2],
    [500, undefined, { idempotent: (url) => url !== "a" }, 1],
    [403, undefined, {}, 1],
    [404, undefined, {}, 1],
    [501, undefined, {}, 1],
    [404, undefined, { retry: { classify: ({ status }) => status === 404 } }, 2],
    [429, undefined, { retry: { classify: async (response) => (await response.clone().text()) !== "body" } }, 1],
    [500, post, { retry: { classify: () => true } }, 1],
  ]) {
    const { sent, play } = rig([answer], options);
    await play(["a", init]);
    assert.equal(sent.length, attempts, JSON.stringify([answer, init, options]));
  }
});

test("the last response comes back unread, each attempt is charged, and each retry is an event", async () => {
  const { clock, limiter, sent, send } = rig(Array(9).fill(500), {}, (clock) => roomy(clock, { name: "api" }));
  const events = [];
  limiter.on("retry", (event) => events.push(event));
  const response = send("a");
  await clock.advanceAsync(1500);
  assert.equal(await (await response).text(), "body");
  assert.deepEqual(sent, ["a@0", "a@100", "a@300", "a@700", "a@1500"]);
  assert.deepEqual(
    events,
    [100, 200, 400, 800].map((delayMs) => ({ name: "api", delayMs })),
  );
  assert.equal(limiter.statistics().succeeded, 5);
});

test("5xx answers open a breaker; 429s leave it closed and shrink an adaptive limit", async () => {
  const build = (clock) =>
    chain([circuitBreaker({ failures: 2, clock }), adaptiveConcurrency({ name: "slots", limit: 16, clock })]);
  assert.deepEqual(await rig([500, 500], {}, build).play("a"), ["circuit-open"]);
  const { limiter, play } = rig([429, 429, 429], {}, build);
  assert.deepEqual(await play("a"), [200]);
  assert.equal(limiter.member("slots").currentLimit(), 2);
});

test("request gives the cost, and onResponse settles it or replaces the response", async () => {
  const onResponse = (_response, lease) => {
    lease.settle({ tokens: 100 });
    return new Response("other");
  };
  const build = (clock) => dualBucket({ requests: 10, tokens: 1000, clock });
  const { limiter, send } = rig([], { request: async () => ({ cost: { tokens: 900 } }), onResponse }, build);
  assert.equal(await (await send("a")).text(), "other");
  assert.equal(limiter.member("tokens").statistics().available, 900);
});

test("a callback that throws fails the call and frees its slot", async () => {
  const fail = () => Promise.reject(new RangeError());
  for (const options of [
    { onResponse: fail },
    { request: fail },
    { idempotent: fail },
    { retry: { classify: fail } },
    { retry: { onRetry: fail } },
    { retry: { attempts: 1, onGiveUp: fail } },
  ]) {
    const { limiter, play } = rig([500], options, (clock) => concurrency({ limit: 1, clock }));
    assert.deepEqual(await play("a"), ["RangeError"]);
    assert.equal(limiter.statistics().running, 0);
  }
});

test("an abort ends calls in the queue and in a backoff at once, and leaves no listener", async () => {
  const { clock, sent, send } = rig([[429, { "retry-after": "60" }]]);
  const controller = new AbortController();
  const { signal } = controller;
  const sleeping = send("http://localhost/a", { signal });
  await clock.advanceAsync(10);
  const queued = send(new Request("http://localhost/b", { signal }));
  await clock.advanceAsync(10);
  controller.abort("enough");
  const results = await Promise.allSettled([sleeping, queued, send("c", { signal })]);
  assert.deepEqual(
    results.map(({ reason }) => reason),
    ["enough", "enough", "enough"],
  );
  assert.deepEqual(sent, ["http://localhost/a@0"]);

  const kept = new AbortController().signal;
  await rig([429, 500]).play(["a", { signal: kept }], ["b", { signal: kept }]);
  assert.equal(getEventListeners(kept, "abort").length, 0);
});

test("a deadline and a queue timeout both bound the wait for the limiter", async () => {
  for (const [options, result] of [
    [{ retry: { deadline: "1s" } }, "TimeoutError"],
    [{ request: () => ({ timeout: "1s" }) }, "timeout"],
  ]) {
    const { limiter, sent, play } = rig([], options);
    limiter.pause("1m");
    assert.deepEqual([await play("a"), sent], [[result], []]);
  }
});

test("in an outage a shared budget keeps the load under 1.2 times the calls", async () => {
  const clock = new ManualClock();
  let load = 0;
  const fetch = async () => new Response(null, { status: 503, headers: { count: ++load } });
  const send = throttledFetch(roomy(clock), { fetch, retry: retry({ budget: true, clock }) });
  const calls = [];
  while (calls.push(send("a")) < 1000) await clock.advanceAsync(10);
  await clock.advanceAsync("5m");
  await Promise.all(calls);
  assert.ok(load > 1100 && load < 1200, String(load));
});

test("a limiter whose answers are promises is awaited before the next attempt", async () => {
  const later = (clock, act) => new Promise((resolve) => clock.setTimer(5, () => resolve(act())));
  const { sent, play } = rig([[429, { "retry-after": "1" }]], {}, (clock) => {
    const inner = roomy(clock);
    return {
      clock,
      acquire: (request) => later(clock, () => inner.acquire(request)),
      sync: (headers, options) => later(clock, () => inner.sync(headers, options)),
    };
  });
  assert.deepEqual([await play("a"), sent], [[200], ["a@5", "a@1015"]]);
});

test("closing the limiter loses no response that is on its way", async () => {
  const { limiter, send } = rig([], {}, (clock) => concurrency({ limit: 1, clock }));
  const closing = throttledFetch(limiter, {
    async fetch() {
      limiter.close();
      return new Response("late");
    },
  });
  assert.equal(await (await closing("a")).text(), "late");
  await assert.rejects(send("b"), { code: "closed" });
});

/** Calls back with no async context. */
const outside = (
  (run) => (work) =>
    setImmediate(() => run(work))
)(AsyncLocalStorage.snapshot());

for (const [name, install] of [
  ["itself", (throttled) => throttled],
  ["behind a wrapper", (throttled) => (input, init) => throttled(input, { ...init })],
  ["behind one that awaits", (throttled) => (input) => sleep(1).then(() => throttled(new Request(input)))],
  [
    "behind a queue",
    (throttled) => (input, init) => new Promise((resolve) => outside(() => resolve(throttled(input, init)))),
  ],
]) {
  test(`as the global fetch, ${name}, it sends one request through each layer`, async (t) => {
    const { mock } = t.mock.method(globalThis, "fetch", async () => new Response("sent"));
    const limiters = [];
    for (const layers of [1, 2, 3]) {
      limiters.push(concurrency({ limit: 1 }));
      globalThis.fetch = install(throttledFetch(limiters.at(-1), { request: () => ({ timeout: 0 }) }));
      assert.equal(await (await fetch("http://localhost/")).text(), "sent");
      assert.equal(mock.callCount(), layers);
    }
    assert.deepEqual(
      limiters.map((limiter) => limiter.statistics().succeeded),
      [3, 2, 1],
    );
  });
}

test("a later stub of the global fetch is used", async (t) => {
  t.mock.method(globalThis, "fetch", async () => new Response("earlier"));
  const send = throttledFetch(roomy());
  globalThis.fetch = async () => new Response("later");
  assert.equal(await (await send("http://localhost/")).text(), "later");
});

test("bad options are named when it is built", () => {
  for (const [limiter, options, message] of [
    [{}, {}, /acquire and sync/],
    [dualBucket({ requests: 1, tokens: 1 }), {}, /"request" is required.*"tokens"/],
    [roomy(undefined, { by: "host" }), {}, /"request" is required.*"host"/],
    [roomy(), { retries: 3 }, /"retries"/],
    [roomy(), { retry: { attempts: 0 } }, /"attempts"/],
    [roomy(), { retry: 3 }, /"retry"/],
    [roomy(), { profile: "gitlab" }, /"profile"/],
    [roomy(), { maxPause: "long" }, /"maxPause"/],
    [roomy(), { onResponse: 1 }, /"onResponse"/],
    [roomy(), { idempotent: "yes" }, /"idempotent"/],
  ]) {
    assert.throws(() => throttledFetch(limiter, options), { code: "invalid-option", message });
  }
});

test("idle waits for a fetch from its first tick to its last retry", async () => {
  const clock = new ManualClock();
  const [limiter, statuses, ends] = [roomy(clock), [503, 200], []];
  const send = throttledFetch(limiter, { fetch: async () => new Response(null, { status: statuses.shift() }) });
  send("https://a.example/").then(({ status }) => ends.push(status));
  limiter.idle().then(() => ends.push(`idle with ${statuses.length} to go`));
  await clock.advanceAsync("1h");
  assert.deepEqual(ends.toSorted(), [200, "idle with 0 to go"]);
});

test("a long body that nobody begins to read frees its slot, and stays readable", async () => {
  const clock = new ManualClock();
  const slots = concurrency({ limit: 3, clock });
  const chunks = () => ReadableStream.from(Array(9).fill(new Uint8Array(50_000)));
  const send = throttledFetch(slots, { fetch: async () => new Response(chunks()) });
  const [unread, read, cloned] = await Promise.all([send("a"), send("a"), send("a")]);
  await read.body.getReader().read();
  await cloned.clone().body.getReader().read();
  await clock.advanceAsync(0);
  await clock.advanceAsync(999);
  assert.equal(slots.statistics().running, 3);
  await clock.advanceAsync(1);
  assert.equal(slots.statistics().running, 2);
  assert.equal((await unread.arrayBuffer()).byteLength, 450_000);
});

test("so does one whose clones nobody reads", async () => {
  const clock = new ManualClock();
  const slots = concurrency({ limit: 1, clock });
  const chunks = ReadableStream.from(Array(9).fill(new Uint8Array(50_000)));
  const response = await throttledFetch(slots, { fetch: async () => new Response(chunks) })("a");
  const clones = [response.clone().clone(), response.clone()];
  await clock.advanceAsync(0);
  await clock.advanceAsync(1000);
  assert.equal(slots.statistics().running, 0);
  for (const each of [response, ...clones]) assert.equal((await each.arrayBuffer()).byteLength, 450_000);
});

test("a body that is dropped half read is cancelled, and frees its slot", async () => {
  const slots = concurrency({ limit: 1 });
  const { promise: cancelled, resolve: cancel } = Promise.withResolvers();
  const pull = (controller) => controller.enqueue(new Uint8Array(50_000));
  const send = throttledFetch(slots, { fetch: async () => new Response(new ReadableStream({ pull, cancel })) });
  await send("a").then(({ body }) => body.getReader().read());
  const collector = setInterval(globalThis.gc, 20);
  await Promise.all([cancelled, slots.idle()]).finally(() => clearInterval(collector));
  assert.equal(slots.statistics().running, 0);
});

test("a response that is dropped while its body trickles in frees its slot", async () => {
  const [slots, body] = [concurrency({ limit: 1 }), new TransformStream()];
  await throttledFetch(slots, { fetch: async () => new Response(body.readable) })("a").then(() => {});
  assert.equal(slots.statistics().running, 1);
  const collector = setInterval(globalThis.gc, 20);
  await slots.idle().finally(() => clearInterval(collector));
  assert.equal(slots.statistics().running, 0);
  await body.writable.abort();
});

test("an error's body is read for its meaning, arrives whole, and cannot stall the call", async () => {
  const clock = new ManualClock();
  const bodies = [`{"__type":"Throttling"}`, "x".repeat(100_000), new ReadableStream()];
  const fetch = async () => new Response(bodies.shift(), { status: 400 });
  const send = throttledFetch(roomy(clock), { fetch, retry: steady });
  const first = send("a", { method: "POST" });
  await clock.advanceAsync("1s");
  assert.equal((await (await first).text()).length, 100_000);
  const stalled = send("a");
  await clock.advanceAsync("2s");
  assert.equal((await stalled).status, 400);
});
