import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import * as paceline from "paceline";
import { runScenarios } from "../js/scenarios.js";
import scenarios from "../scenarios/snapshots.json" with { type: "json" };

test("Node's snapshots restore natively and in wasmtime, and the reverse", async () => {
  const own = await runScenarios(paceline, scenarios);
  const program = join(process.env.CARGO_TARGET_DIR, "debug/exchange-snapshots");
  const [native, wasmtime] = JSON.parse(execFileSync(program, { input: JSON.stringify(own) }));
  for (const theirs of [native, wasmtime]) {
    assert.deepEqual(Object.keys(theirs).sort(), Object.keys(own).sort());
    await runScenarios(paceline, scenarios, theirs);
  }
});
