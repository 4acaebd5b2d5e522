// Text that has no UTF-8 form, as JSON.parse makes from a client's "\ud800".

import assert from "node:assert/strict";
import { test } from "node:test";
import { distributed, ManualClock, tokenBucket } from "paceline";
import { counter, fetchMiddleware, Limit } from "paceline/http";

const clock = new ManualClock();
const bucket = () => tokenBucket({ limit: 1, per: "1h", by: "user", clock });
const down = () => Promise.reject(new Error("down"));

/** Lone surrogates, what they might be replaced by, and what stands for them in the core. */
const PARTS = ["", "\ud800", "\ud801", "\udc00", "\udbfe", "\udfff", "\ufffd", "\\ud800", "\u{10f800}", "\u{10ffff}"];
const KEYS = [...new Set(PARTS.flatMap((one) => PARTS.map((other) => `a${one}${other}`)))];

test("keys that differ stay apart, are listed as given, and survive a snapshot", () => {
  const [limiter, restored] = [bucket(), bucket()];
  for (const key of KEYS) assert.ok(limiter.attempt({ key }).granted, JSON.stringify(key));
  assert.deepEqual(limiter.keys().sort(), KEYS.toSorted());
  restored.restore(limiter.snapshot());
  for (const key of KEYS) assert.equal(restored.attempt({ key: { user: key } }).reason, "limited");
  for (const key of KEYS) assert.ok(limiter.attempt({ key: key.padStart(200) }).granted, "as a digest");
});

test("a store gets a different well-formed key for each, and its list is given back as it was meant", async () => {
  const [limited, counted] = [new Set(), new Set()];
  const store = {
    async run({ limits }, operation) {
      if (operation.type === "keys") return { keys: [...limited] };
      (limits[0].isCounter ? counted : limited).add(operation.keys[0]);
      return down();
    },
  };
  const shared = distributed(bucket(), { store, name: "a", onError: "local", readableKeys: true });
  const hits = counter({ store, name: "a", onError: "local", readableKeys: true, clock });
  for (const key of KEYS) {
    assert.ok((await shared.attempt({ key })).granted);
    assert.equal(await hits.hit(key), 1);
  }
  assert.deepEqual([limited.size, counted], [KEYS.length, limited]);
  assert.ok([...limited].every((key) => key.isWellFormed()));
  assert.ok(limited.has("a\u{10f800}\u{10f801}"), "the stored form of U+D800, U+D801 must never change");
  assert.deepEqual(await shared.keys(), KEYS);
});

test("a counter and a named limiter keep them apart, and a long run of them is no error", async () => {
  const hits = counter({ clock });
  for (const key of KEYS) assert.ok(hits.attempt(key, 1, () => {}) && hits.hit(key) === 2);

  const api = async (request) => Limit.perMinute(1).by(await request.json());
  const handler = fetchMiddleware({ address: () => "10.0.0.1", clock, limiters: { api } })("api", () => new Response());
  const post = (key) => handler(new Request("http://localhost", { method: "POST", body: JSON.stringify(key) }));
  for (const status of [200, 429]) {
    for (const key of [...KEYS, "\ud800".repeat(20_000)]) assert.equal((await post(key)).status, status);
  }
});
