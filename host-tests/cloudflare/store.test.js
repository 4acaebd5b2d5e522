// The store's own work: sharding, the counter, and bad input.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { chain, concurrency, distributed, fixedWindow, segmentedWindow, slidingLog, tokenBucket } from "paceline";
import { durableObjectStore } from "paceline/cloudflare";
import { counter } from "paceline/http";
import { START, startObjects } from "./support/objects.js";

const objects = await startObjects();
after(() => objects.worker.stop());

const users = Array.from({ length: 24 }, (_, at) => `user ${at}`);
const objectsOf = (calls) => new Set(calls.splice(0).map(({ object }) => object)).size;

test("keys are spread over the shards only if every member reads the same key", async () => {
  const { clock, share, calls } = objects.named("spread", { shards: 4 });
  const limit = (by) => fixedWindow({ limit: 100, per: "1m", by, clock });
  for (const [other, expected] of [
    ["user", 4],
    ["route", 1],
    [undefined, 1],
  ]) {
    const limiter = share(chain([limit("user"), limit(other)]));
    await Promise.all(users.map((key) => limiter.attempt({ key })));
    assert.equal(calls.length, users.length);
    assert.equal(objectsOf(calls), expected);
  }
});

test("pause, sync, resume, keys and reset reach every shard", async () => {
  const { clock, share } = objects.named("everywhere", { shards: 4 });
  const limiter = share(tokenBucket({ limit: 1, per: "1h", by: "user", clock }), { readableKeys: true });
  const answers = async () => {
    const leases = await Promise.all(users.map((key) => limiter.attempt({ key })));
    return [...new Set(leases.map(({ reason = "granted", retryAfterMs = 0 }) => `${reason} ${retryAfterMs}`))];
  };
  await limiter.pause("10s");
  assert.deepEqual(await answers(), ["paused 10000"]);
  await limiter.resume();
  assert.deepEqual(await answers(), ["granted 0"]);
  assert.deepEqual((await limiter.keys()).sort(), users.toSorted());
  await limiter.reset();
  assert.deepEqual(await limiter.keys(), []);
  assert.deepEqual(await answers(), ["granted 0"]);
  clock.advance(3_600_000);
  assert.deepEqual(await limiter.keys(), []);
});

test("an object holds digests, which reach their key's shard, and readable keys share their counts", async () => {
  const { clock, share } = objects.named("digests", { shards: 4 });
  const [limiter, readable] = [false, true].map((readableKeys) =>
    share(tokenBucket({ limit: 2, per: "1h", by: "user", clock }), { readableKeys }),
  );
  for (const key of users) await limiter.attempt({ key });
  const dumps = await Promise.all([0, 1, 2, 3].map((shard) => objects.dump(`limiter/${shard}/digests`)));
  assert.doesNotMatch(dumps.join(), new RegExp(`user \\d|${Buffer.from("user 1").toString("hex")}`, "i"));
  const digests = await limiter.keys();
  assert.equal(digests.filter((key) => key.startsWith("digest:")).length, users.length);
  for (const key of digests) assert.equal((await limiter.peek({ key })).remaining, 0);
  for (const key of users) assert.equal((await readable.attempt({ key })).remaining, 0);
});

test("a reset fails only if no shard knows one of its members", async () => {
  const { clock, share } = objects.named("known", { shards: 4 });
  const [day, minute, hour] = ["1d", "1m", "1h"].map((per) => share(fixedWindow({ limit: 5, per, by: "user", clock })));
  for (const key of users) await day.attempt({ key });
  await minute.attempt({ key: users[0] });
  await assert.rejects(hour.reset(), /knows none of this limiter's members/);
  await minute.pause("1s");
  assert.equal(await minute.reset(), true);
  assert.equal((await minute.attempt({ key: users[0] })).remaining, 4);
  for (const key of users) assert.equal((await day.attempt({ key })).remaining, 3);
});

test("an overloaded object is asked once, and holds up no other shard", async () => {
  const { clock } = objects.named("unused");
  const asked = [];
  const get = (object, options) => ({
    fetch(_, { body }) {
      asked.push([object, options]);
      if (object !== "limiter/0/flooded") return objects.post("/call", object, clock.now(), body);
      // As Cloudflare's manual has it. workerd does not shed load.
      return Promise.reject(Object.assign(new Error("Durable Object is overloaded."), { overloaded: true }));
    },
  });
  const store = durableObjectStore({ idFromName: (name) => name, get }, { shards: 2, locationHint: "weur" });
  const limiter = distributed(tokenBucket({ limit: 5, per: "1h", by: "user", clock }), { store, name: "flooded" });
  limiter.on("store-error", () => {});
  const outcomes = [];
  for (const key of users) outcomes.push((await limiter.attempt({ key })).error?.code ?? "granted");
  assert.deepEqual([...new Set(outcomes)].sort(), ["granted", "store-overloaded"]);
  const callsTo = (shard) => asked.filter(([object]) => object === `limiter/${shard}/flooded`).length;
  assert.deepEqual([callsTo(0), callsTo(1)], [1, outcomes.filter((outcome) => outcome === "granted").length]);
  assert.deepEqual(asked[0][1], { locationHint: "weur" });
});

test("keys and names stay text", async () => {
  const { clock, share } = objects.named("'; DROP TABLE records; -- /0/ é");
  const limiter = share(tokenBucket({ limit: 1, per: "1h", by: "user", clock }), { readableKeys: true });
  const keys = ["1", "01", "1.0", "a", "A", "a\0b", "a\0c", "' OR 1 --", "%", "🙂"];
  for (const status of ["granted", "denied"]) {
    for (const key of [...keys, "x".repeat(60_000)]) assert.equal((await limiter.attempt({ key })).status, status, key);
  }
  assert.deepEqual((await limiter.keys()).filter((key) => !key.startsWith("sha256:")).sort(), keys.sort());
});

test("a release from before a reset frees nothing, though no time has passed", async () => {
  const { clock, share } = objects.named("reset");
  const limiter = share(concurrency({ limit: 1, clock }));
  const early = await limiter.attempt();
  await limiter.reset();
  assert.ok((await limiter.attempt()).granted);
  await early.release();
  assert.equal((await limiter.attempt()).reason, "limited");
});

test("a counter is a fixed window from each key's first hit, apart from a limiter of its name", async () => {
  const { clock, store, share } = objects.named("logins", { shards: 4 });
  const hits = counter({ store, name: "logins", clock, timeout: "1d" });
  const read = async (key) => [await hits.attempts(key), await hits.availableIn(key)];
  await share(fixedWindow({ name: "hits", limit: 5, per: "1m", align: "first-hit", by: "key", clock })).attempt({
    key: "a",
  });
  assert.deepEqual(await read("a"), [0, 0]);
  assert.equal(await hits.hit("a", "10s", 2), 2);
  clock.advance(4000);
  const racing = await Promise.all(users.map(() => hits.attempt("a", 5, () => true, "90s")));
  assert.equal(racing.filter(Boolean).length, 3);
  await hits.hit("a", "90s");
  assert.deepEqual([...(await read("a")), ...(await read("b"))], [6, 6, 0, 0]);
  clock.advance(6000);
  await hits.hit("a", "90s");
  assert.deepEqual(await read("a"), [1, 90]);
  await hits.clear("a");
  assert.deepEqual(await read("a"), [0, 0]);
});

test("bad options, and definitions whose records could outgrow a row, are refused at once", () => {
  const namespace = { idFromName() {} };
  assert.throws(() => durableObjectStore(undefined), /the binding must be a Durable Object namespace.*got undefined/);
  assert.throws(() => durableObjectStore({ get() {}, put() {} }), /the binding must be/);
  assert.throws(() => durableObjectStore(namespace, { shard: 2 }), /unknown option "shard"/);
  for (const shards of [0, 1.5, "many", 257]) {
    assert.throws(() => durableObjectStore(namespace, { shards }), /"shards" must be a whole number from 1 to 256/);
  }
  const share = (limiter) => () => distributed(limiter, { store: durableObjectStore(namespace), name: "large" });
  assert.throws(share(slidingLog({ limit: 60_001, per: "1h" })), /may need 60001; use segmentedWindow/);
  assert.throws(share(segmentedWindow({ limit: 1e9, per: "1d", segments: 86_400 })), /lower "segments"/);
  assert.throws(share(concurrency({ limit: 1e6 })), /lower "limit"/);
  const long = ["1h", "2h", "3h"].map((per) => slidingLog({ limit: 50_000, per }));
  assert.throws(share(chain(long)), /this chain may need 150000/);
  assert.throws(() => durableObjectStore(namespace, { locationHint: "mars" }), /"locationHint" must be one of wnam/);
  share(slidingLog({ limit: 1e9, per: "1m" }))();
  share(tokenBucket({ limit: 1e9, per: "30d" }))();
});

test("an object refuses messages that it cannot read", async () => {
  const errorOf = async (body) => (await (await objects.post("/call", "any", START, body)).json()).error;
  assert.equal((await errorOf('{ "version": 3 }')).code, "store-newer");
  assert.equal((await errorOf('{ "version": 1, "limits": [], "operation": {} }')).code, "store-unusable");
  assert.match((await errorOf("null")).message, /must be one that durableObjectStore sent/);
});
