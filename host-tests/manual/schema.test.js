// Holds the published schema to the definitions that the scenarios, the manual and the examples use.
// tests/definitions/schema.rs holds it to the core's options.

import assert from "node:assert/strict";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Ajv } from "ajv";
import { checkout, pages } from "./pages.js";

const read = (path) => JSON.parse(readFileSync(join(checkout, path), "utf8"));
const schema = read("schema/definition.schema.json");
const ajv = new Ajv({ strictTypes: false });
const validate = ajv.compile(schema);
const isDefinition = (data) => typeof data === "object" && ("policy" in data || "chain" in data);

function assertValid(definitions, atLeast) {
  assert.ok(definitions.length >= atLeast, `only ${definitions.length} definitions were found`);
  for (const it of definitions) assert.ok(validate(it), `${JSON.stringify(it)}: ${ajv.errorsText(validate.errors)}`);
}

test("the scenarios' definitions are valid", () => {
  const scenarios = globSync("host-tests/scenarios/*.json", { cwd: checkout }).flatMap(read);
  const definitions = scenarios.flatMap(({ limiters = [], steps }) => [
    ...limiters.map((limiter) => limiter.definition),
    ...steps.filter((step) => step.do === "update" && !step.error).map((step) => step.with),
    ...steps.filter((step) => step.do === "definition").map((step) => step.expect),
  ]);
  assertValid(definitions.filter(isDefinition), 30);
});

test("the manual's and the examples' definitions are valid", () => {
  const blocks = pages.flatMap(({ text }) => Array.from(text.matchAll(/```json\n(.*?)```/gs), ([, code]) => code));
  const shown = blocks.filter((code) => /"(policy|chain)":/.test(code)).map((code) => JSON.parse(code));
  const files = globSync("examples/**/*.json", { cwd: checkout, exclude: ["**/node_modules", "**/tsconfig.json"] });
  assertValid([...shown, ...files.map(read).filter(isDefinition)], 1);
});

const bucket = { policy: "token-bucket", limit: 5, per: "1s" };

test("numbers and flags can be text", () => {
  assertValid([{ ...bucket, limit: "1_000", per: "1h 30m", queue: { fair: "true" } }], 1);
});

for (const [mistake, path, member] of [
  ["a misspelt option", "", { ...bucket, brust: 5 }],
  ["a misspelt nested option", "/queue", { ...bucket, queue: { limt: 5 } }],
  ["another policy's option", "", { ...bucket, segments: 5 }],
  ["a missing option", "", { policy: "token-bucket", limit: 5 }],
  ["no policy", "", { limit: 5, per: "1s" }],
  ["an unknown policy", "/policy", { ...bucket, policy: "bucket" }],
  ["both a policy and a chain", "", { ...bucket, chain: [bucket] }],
  ["an empty chain", "/chain", { chain: [] }],
  ["a bare duration", "/per", { ...bucket, per: 1000 }],
  ["a bare duration as text", "/per", { ...bucket, per: "1000" }],
  ["minutes or months", "/per", { ...bucket, policy: "fixed-window", per: "1M" }],
  ["months on a bucket", "/per", { ...bucket, per: "1mo" }],
  ["a negative limit", "/limit", { ...bucket, limit: -1 }],
  ["a fraction of a permit", "/limit", { ...bucket, limit: 1.5 }],
  ["a word as a limit", "/limit", { ...bucket, limit: "ten" }],
  ["a start day of 32", "/startDay", { policy: "fixed-window", limit: 5, per: "1mo", startDay: 32 }],
  ["a lock-out with no key", "", { ...bucket, blockFor: "1m" }],
  ["a custom strategy", "/strategy", { policy: "adaptive-concurrency", strategy: "custom" }],
]) {
  test(`the schema refuses ${mistake}`, () => {
    assert.equal(validate({ chain: [bucket, member] }), false);
    assert.equal(validate.errors[0].instancePath, `/chain/1${path}`);
  });
}

test("the npm package has the schema", async () => {
  const published = await import("paceline/definition.schema.json", { with: { type: "json" } });
  assert.deepEqual(published.default, schema);
});
