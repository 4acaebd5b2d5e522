import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { describe, test } from "node:test";
import * as paceline from "paceline";
import { runScenario, runScenarios } from "./scenarios.js";
import { forEveryPolicy, library } from "./simple-policies.js";
import { runTraces } from "./traces.js";

const folder = new URL("../scenarios/", import.meta.url);
const read = (file) => JSON.parse(readFileSync(new URL(file, folder), "utf8"));

for (const file of readdirSync(folder).filter((name) => name.endsWith(".json"))) {
  describe(file, () => {
    for (const scenario of read(file)) test(scenario.name, () => runScenario(library, forEveryPolicy(scenario)));
  });
}

test("the published counts of the traces", () => {
  assert.equal(runTraces(paceline, read("fixtures/traces.json")), 28);
});

for (const version of [1, 2]) {
  test(`version ${version} snapshots open`, async () => {
    const fixture = read(`fixtures/snapshots-v${version}.json`);
    const taken = await runScenarios(paceline, read("snapshots.json"), fixture);
    for (const name of Object.keys(fixture)) assert.ok(name in taken, `the fixture "${name}" has lost its scenario`);
  });
}
