import assert from "node:assert/strict";
import { test } from "node:test";
import { createProject } from "./support/project.js";
import { requireTool, run, toolPath } from "./support/tools.js";

const project = await createProject("jest");

const RUNS = [
  { environment: "node", file: "limits.test.cjs", nodeFlags: [], tests: 6 },
  { environment: "jsdom", file: "limits.test.cjs", nodeFlags: [], tests: 6 },
  { environment: "jsdom", file: "module.test.mjs", nodeFlags: ["--experimental-vm-modules"], tests: 1 },
];

for (const { environment, file, nodeFlags, tests } of RUNS) {
  test(`Jest runs ${file} in its ${environment} environment`, async () => {
    const config = { testEnvironment: requireTool.resolve(`jest-environment-${environment}`), transform: {} };
    const command = [...nodeFlags, toolPath("jest"), file, "--json", "--config", JSON.stringify(config)];
    const { stdout } = await run(process.execPath, command, { cwd: project });
    assert.equal(JSON.parse(stdout).numPassedTests, tests);
  });
}
