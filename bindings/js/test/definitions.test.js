// The forms in which JavaScript gives a definition, and what it keeps of a limiter that is updated.

import assert from "node:assert/strict";
import { test } from "node:test";
import { chain, concurrency, distributed, fromDefinition, ManualClock, partitioned, tokenBucket } from "paceline";
import { sqliteStore } from "paceline/sqlite";

const bucket = (name, more) => ({ policy: "token-bucket", name, limit: 10, per: "1d", ...more });

test("a definition is an object, JSON text or bytes", () => {
  const definition = { chain: [bucket("a"), bucket("é")] };
  const text = JSON.stringify(definition);
  const bytes = new TextEncoder().encode(`\ufeff${text}`);
  const inPool = Buffer.from(` x${text}x`).subarray(2, -1);
  for (const data of [definition, text, `\ufeff${text}`, bytes, bytes.buffer, inPool]) {
    assert.deepEqual(fromDefinition(data).definition(), definition);
  }
  const clock = new ManualClock();
  assert.equal(fromDefinition(definition, { clock }).clock, clock);
});

test("what JSON would lose or change is an error", () => {
  const circle = { chain: [] };
  circle.chain.push(circle);
  for (const [data, message] of [
    [{ chain: [bucket("a"), bucket("b", { by: () => "user" })] }, /chain\[1\]\.by.*a function/],
    [bucket("a", { burst: Number.NaN }), /burst.*NaN/],
    [bucket("a", { queue: new Map() }), /queue.*Map/],
    [circle, /itself/],
    [new Uint8Array([0x7b, 0xff, 0x7d]), /UTF-8/],
    [Promise.resolve({}), /await/],
    [undefined, /a definition/],
    [" ".repeat(3e6), /bytes/],
    [new Uint8Array(3e6).fill(32), /bytes/],
  ]) {
    assert.throws(() => fromDefinition(data), { code: "invalid-option", message });
  }
  assert.throws(() => fromDefinition(bucket("a"), { clok: 1 }), /clok/);
});

test("after an update, a lease acts on the members that granted it", () => {
  const clock = new ManualClock();
  const [slots, tokens] = [
    concurrency({ limit: 1, clock }),
    tokenBucket({ unit: "tokens", limit: 9, per: "1d", clock }),
  ];
  const limiter = chain([slots, tokens], { name: "before" });
  const names = [];
  limiter.on("grant", ({ name }) => names.push(name));
  const lease = limiter.attempt({ cost: { tokens: 5 } });
  limiter.update({ name: "after", chain: [bucket("new")] });
  assert.deepEqual([limiter.name, limiter.attempt().limits.length, lease.limits.length], ["after", 1, 2]);
  lease.settle({ tokens: 1 });
  lease.release();
  assert.deepEqual([slots.statistics().available, tokens.statistics().available], [1, 8]);
  assert.deepEqual([limiter.statistics().available, names], [9, ["before", "after"]]);
});

test("a partition's limiter that was updated keeps its definition and usage", () => {
  const clock = new ManualClock();
  const table = partitioned({ create: () => fromDefinition({ chain: [bucket("a")] }, { clock }), clock });
  table.attempt({ key: "k" });
  const kept = table.get("k");
  kept.update({ chain: [bucket("a"), bucket("b", { limit: 3 })] });
  assert.equal(table.attempt({ key: "k" }).name, "b");
  table.delete("k");
  assert.deepEqual(
    kept.attempt().limits.map(({ used }) => used),
    [3, 2],
  );
});

test("a shared limiter is updated only if its store accepts that, and an older lease leaves new members alone", async () => {
  const clock = new ManualClock(1e12);
  const real = sqliteStore(":memory:", { clock });
  const check = ({ limits }) => assert.ok(limits.length < 3, "too many limits");
  const shared = distributed(fromDefinition({ chain: [bucket("a")] }, { clock }), {
    store: { ...real, check },
    name: "api",
  });
  const used = async () => (await shared.attempt()).limits.map(({ name, used }) => `${name} ${used}`);
  const lease = await shared.attempt(4);
  assert.throws(() => shared.update({ chain: ["a", "b", "c"].map((name) => bucket(name)) }), /too many/);
  assert.deepEqual(await used(), ["a 5"]);
  shared.update({ chain: [bucket("b"), bucket("a")] });
  assert.deepEqual(await used(), ["b 1", "a 6"]);
  await lease.refund();
  assert.deepEqual(await used(), ["b 2", "a 3"]);
  assert.deepEqual(shared.definition(), { chain: [bucket("b"), bucket("a")] });
});

test("a slot that an update adds to a shared limiter speaks for its attempts, and is released", async () => {
  const clock = new ManualClock(1e12);
  const store = sqliteStore(":memory:", { clock });
  const shared = distributed(fromDefinition(bucket("a"), { clock }), { store, name: "api" });
  shared.update({ chain: [bucket("a"), { policy: "concurrency", name: "slots", limit: 1 }] });
  const lease = await shared.attempt();
  assert.deepEqual([lease.name, lease.remaining], ["slots", 0]);
  await lease.release();
  assert.equal((await shared.attempt()).granted, true);
  shared.close();
});
