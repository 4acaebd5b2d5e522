// Input as people type it, in what JavaScript reads itself. The scenarios cover the core's own options.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  backoff,
  chain,
  circuitBreaker,
  concurrency,
  distributed,
  granted,
  ManualClock,
  partitioned,
  refused,
  retry,
  tokenBucket,
} from "paceline";
import { durableObjectStore } from "paceline/cloudflare";
import {
  counter,
  fetchMiddleware,
  ipKey,
  Limit,
  parseRetryAfter,
  rateLimitHeaders,
  throttledFetch,
} from "paceline/http";
import { redisStore } from "paceline/redis";

const clock = new ManualClock();
const bucket = (options) => tokenBucket({ limit: 100, per: "1h", clock, ...options });
const down = () => Promise.reject(new Error("down"));
const store = { run: down, count: down };
const share = (limiter, options) => distributed(limiter, { store, name: "a", onError: "local", ...options });
const own = () => ({
  acquire: () => granted(),
  attempt: () => granted(),
  statistics: () => ({}),
  replenish: () => false,
});

async function statusesOf(options, calls, headers = {}) {
  const handler = fetchMiddleware({ address: () => "10.0.0.1", clock, ...options })("api", () => new Response());
  const responses = [];
  for (let call = 0; call < calls; call++) responses.push(await handler(new Request("http://localhost", { headers })));
  return responses.map((response) => `${response.status} ${response.headers.get("retry-after")}`);
}

/** Each gives what an option did with a 2. */
const NUMBER_OPTIONS = {
  limit: (two) => bucket({ limit: two }).peek().limit,
  cost: (two) => bucket().attempt({ cost: two }).remaining,
  "a unit's cost": (two) => bucket({ unit: "tokens" }).attempt({ cost: { tokens: two } }).remaining,
  "an own member's request": (two) => {
    const member = { ...own(), attempt: ({ cost, priority }) => refused({ retryAfterMs: cost + priority }) };
    return chain([member]).attempt({ cost: two, priority: two }).retryAfterMs;
  },
  adjust: (two) => {
    const limiter = bucket({ initial: 0 });
    limiter.adjust(two);
    return limiter.statistics().available;
  },
  "a refusal's hint": (two) => refused({ retryAfterMs: two }).retryAfterMs,
  "a clock's start": (two) => new ManualClock(two).now(),
  nowMs: (two) => parseRetryAfter("Thu, 01 Jan 1970 00:00:01 GMT", two),
  "Limit.perMinute": (two) => statusesOf({ limiters: { api: () => Limit.perMinute(two, two) } }, 3),
  trustProxy: async (two) => {
    const addresses = [];
    const api = (_, client) => void addresses.push(client.address);
    await statusesOf({ trustProxy: two, limiters: { api } }, 1, { "x-forwarded-for": "10.1.1.1, 10.2.2.2, 10.3.3.3" });
    return addresses[0];
  },
  ipv6Prefix: (two) => ipKey("ffff::1", { ipv6Prefix: two }),
  "a counter's hits and maximum": (two) => {
    const hits = counter({ clock });
    return [hits.hit("a", "1m", two), hits.hit("a", "1m", two), hits.remaining("b", two)];
  },
  "a shared counter's hits": (two) => counter({ store, name: "a", onError: "local", clock }).hit("a", "1m", two),
  "a backoff's factor": (two) => backoff({ base: 10, factor: two, jitter: "none" }).next().value,
  "Durable Object shards": async (two) => {
    const names = [];
    const namespace = { idFromName: (name) => names.push(name), get: () => ({ fetch: down }) };
    await share(bucket({ by: "user" }), { store: durableObjectStore(namespace, { shards: two }) }).reset();
    return names;
  },
  "Redis shards": async (two) => {
    const tags = new Set();
    const note = (...args) => {
      tags.add(/\{.*?\}/.exec(args.flat().find((arg) => String(arg).startsWith("paceline:")))?.[0]);
      return down();
    };
    const client = { status: "ready", defineCommand() {}, call: note, evalsha: note, eval: note };
    await share(bucket({ by: "user" }), { store: redisStore(client, { shards: two }) }).pause("1s");
    assert.equal(tags.size, 2);
    return [...tags];
  },
};

for (const [name, effectOf] of Object.entries(NUMBER_OPTIONS)) {
  test(`a number as text is read by the core's parser: ${name}`, async () => {
    const expected = await effectOf(2);
    assert.notEqual(expected, undefined);
    for (const text of ["2", " +2 ", "2.0", "0.2e1"]) assert.deepEqual(await effectOf(text), expected, text);
    for (const text of ["0x2", "two"]) await assert.rejects(async () => effectOf(text), { code: /^invalid-/ }, text);
    await assert.rejects(async () => effectOf("2.000"), /ambiguous.*"2000" or "2"/);
  });
}

test("localShare and flags can be text too", async () => {
  assert.equal((await share(bucket(), { localShare: " 0.25 " }).attempt()).remaining, 24);
  assert.throws(() => share(bucket(), { localShare: "1.5" }), { code: "invalid-option", message: /got "1.5"/ });

  const lease = bucket().attempt();
  assert.deepEqual(rateLimitHeaders(lease, { legacy: " FALSE" }), rateLimitHeaders(lease, { legacy: false }));
  let calls = 0;
  const fetch = async () => new Response(String(++calls), { status: 503 });
  await throttledFetch(bucket(), { fetch, retry: "false", idempotent: "true" })("http://localhost");
  assert.equal(calls, 1);
});

test("wherever a duration is read, one with two meanings is refused with a spelling for each", async () => {
  const readers = [
    (text) => bucket().attempt({ timeout: text }),
    (text) => bucket().pause(text),
    (text) => bucket().sync({}, { maxPause: text }),
    (text) => chain([own()]).acquire({ timeout: text }),
    (text) => share(bucket(), { timeout: text }),
    (text) => share(bucket()).pause(text),
    (text) => circuitBreaker({ cooldown: text }),
    (text) => retry({ deadline: text }),
    (text) => retry({ backoff: { base: text } }),
    (text) => retry(down, { classify: () => text }),
    (text) => throttledFetch(bucket(), { maxPause: text }),
    (text) => counter().hit("a", text),
    (text) => new ManualClock().advance(text),
  ];
  for (const read of readers) {
    await assert.rejects(async () => read("1M"), /"1m" for minutes, "30d"/, String(read));
    await assert.rejects(async () => read("60.000 ms"), /"60000ms" or "60ms"/, String(read));
  }
});

test("a counter's window needs its unit", async () => {
  for (const hits of [counter({ clock }), counter({ store, name: "a", onError: "local", clock })]) {
    const error = { code: "invalid-request", message: /"60s" for seconds, or "60ms"/ };
    for (const window of [60, "60"]) {
      await assert.rejects(async () => hits.hit("a", window), error);
      await assert.rejects(async () => hits.hit("a", window, 0), error);
      await assert.rejects(async () => hits.attempt("a", 5, assert.fail, window), error);
    }
    assert.deepEqual([await hits.hit("a", "60s"), await hits.availableIn("a")], [1, 60]);
  }
});

test("an option given both nested and dotted is refused", () => {
  assert.throws(() => bucket({ queue: { limit: 1 }, "queue.limit": 9 }), /"queue.limit" is given twice/);
});

test("a key that is undefined is an error in every control call, and never means everyone", async () => {
  const keyed = () => bucket({ by: "user" });
  const limiters = {
    keyless: bucket(),
    keyed: keyed(),
    chain: chain([keyed(), concurrency({ limit: 9, clock })]),
    "with an own member": chain([own(), keyed()]),
    "with partitions": chain([partitioned({ create: () => bucket() }), concurrency({ limit: 9, clock })]),
    "shared keyless": share(bucket()),
    "shared keyed": share(keyed()),
  };
  const calls = [["pause", "1h"], ["resume"], ["adjust", 1], ["reset"], ["sync", { "retry-after": "60" }]];
  for (const [name, limiter] of Object.entries(limiters)) {
    const request = name.includes("keyless") ? {} : { key: "ann" };
    await limiter.attempt({ ...request, cost: 5 });
    const before = (await limiter.peek(request)).limits;
    for (const [call, ...args] of calls) {
      for (const key of [undefined, null, {}, { user: undefined }, { user: "ann", team: undefined }]) {
        const error = { code: "invalid-request", message: /key.* is missing/ };
        await assert.rejects(async () => limiter[call](...args, { key }), error, `${call} on ${name}`);
      }
    }
    const after = await limiter.peek(request);
    assert.deepEqual([after.granted, after.limits], [true, before], name);
  }
  assert.throws(() => counter().clear(undefined), /the key must be/);
  await assert.rejects(counter({ store, name: "a" }).clear(undefined), /the key must be/);
});
