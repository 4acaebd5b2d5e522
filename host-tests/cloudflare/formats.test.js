// Each format's fixture, which is never regenerated.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { assertFilled, everyPolicy, fill } from "./support/fixture-limits.js";
import { assertPlansFilled, fillPlans } from "./support/fixture-plans.js";
import { START, startObjects } from "./support/objects.js";

const objects = await startObjects();
after(() => objects.worker.stop());

const [first, second, planned] = [1, 2, "2-plans"].map((version) =>
  JSON.parse(readFileSync(new URL(`fixtures/object-v${version}.json`, import.meta.url), "utf8")),
);
const dumpOf = async (object) => (await objects.dump(object)).join("\n");
// The name's row has the definition as JSON, which can gain fields.
const keyRows = (statements) => statements.filter((statement) => !/'\/(name|counter)'/.test(statement));
const OLD_TABLE_OR_KEY = /records|'u1'|027531/;

async function load(fixture, name, change = "") {
  for (const [prefix, statements] of Object.entries(fixture.objects)) {
    await objects.sql(prefix + name, [...statements, change || "SELECT 1"].join(";"));
  }
  return objects.named(name, { shards: 16 });
}

/** A limiter at the time when the fixture's pauses are over. */
async function resumed(...loading) {
  const { clock, share } = await load(first, ...loading);
  clock.advance(10_000);
  return share(everyPolicy(clock));
}

test("the fixture of format 2 is read, and is what this release writes", async () => {
  await fill(objects.named("written", { shards: 16 }));
  assert.deepEqual(keyRows(await objects.dump("limiter/3/written")), keyRows(second.objects["limiter/3/"]));
  await assertFilled(await load(second, "second"), "second", first);
});

test("the fixture with plans is read, and is what this release writes", async () => {
  await fillPlans(objects.named("with plans", { shards: 16 }), "with plans");
  for (const [prefix, statements] of Object.entries(planned.objects)) {
    assert.deepEqual(keyRows(await objects.dump(`${prefix}with plans`)), keyRows(statements));
  }
  await assertPlansFilled(await load(planned, "planned"), "planned");
});

test("the fixture of format 1 is carried over whole, and leaves no key in clear", async () => {
  await assertFilled(await load(first, "first"), "first", first);
  assert.doesNotMatch(await dumpOf("counter/3/first"), /records/);
  const limiter = await resumed("used");
  assert.equal((await limiter.attempt({ key: "u1" })).remaining, 4);
  assert.doesNotMatch(await dumpOf("limiter/3/used"), OLD_TABLE_OR_KEY);
});

test("keys, a reset and a call by digest find rows of format 1", async () => {
  const [digest, ...others] = await (await resumed("listed")).keys();
  assert.deepEqual([digest.split(":")[0], others], ["digest", []]);
  assert.equal((await (await resumed("by digest")).attempt({ key: digest })).remaining, 4);
  const limiter = await resumed("reset");
  assert.equal(await limiter.reset(), true);
  assert.equal((await limiter.attempt({ key: "u1" })).remaining, 9);
});

test("a damaged row of format 1 fails its own key, until a reset", async () => {
  const limiter = await resumed("damaged", "UPDATE records SET state = substr(state, 1, 30) WHERE id LIKE 'token%'");
  assert.equal((await limiter.attempt({ key: "u1" })).error.code, "store-damaged");
  assert.deepEqual(await limiter.keys(), []);
  assert.equal((await limiter.attempt({ key: first.neighbour })).granted, true);
  assert.equal(await limiter.reset({ key: "u1" }), true);
  assert.equal((await limiter.attempt({ key: "u1" })).remaining, 9);
});

test("rows of format 1 that are never used again are swept", async () => {
  await (await resumed("left")).attempt({ key: first.neighbour });
  assert.match(await dumpOf("limiter/3/left"), OLD_TABLE_OR_KEY);
  await objects.sweep("limiter/3/left", START + 600_000);
  assert.doesNotMatch(await dumpOf("limiter/3/left"), OLD_TABLE_OR_KEY);
  assert.equal(await objects.sweep("counter/3/left", START + 600_000), null);
  assert.equal(await dumpOf("counter/3/left"), "");
});
