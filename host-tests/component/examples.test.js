// The example hosts, on real clocks, so the length of a wait is not checked.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { builds } from "./instance.js";

const python = join(process.env.PACELINE_CACHE, "component-tools/bin/python");

const hosts = {
  JavaScript: [process.execPath, "examples/component-host/host.js", join(builds, "jco")],
  Python: [python, "-B", "examples/component-host/host.py", "dist/paceline.wasm"],
  C: [join(builds, "host"), "dist/paceline.wasm"],
};

for (const [language, [program, ...parameters]] of Object.entries(hosts)) {
  test(`the ${language} host makes four calls, of which some wait`, () => {
    const output = execFileSync(program, parameters, { encoding: "utf8", timeout: 120_000 });
    const calls = [...output.matchAll(/^call (\d) waited (\d+) ms$/gm)];
    assert.equal(calls.map(([, number]) => number).join(), "1,2,3,4", output);
    assert.ok(
      calls.some(([, , waited]) => Number(waited) > 0),
      output,
    );
  });
}

function linesOnPythonHost(script) {
  const output = execFileSync(python, ["-B", `host-tests/component/${script}`, "dist/paceline.wasm"], {
    encoding: "utf8",
    env: { ...process.env, PYTHONPATH: "examples/component-host" },
    timeout: 120_000,
  });
  return output.trim().split("\n");
}

test("the Python host supplies the zone of a plan", () => {
  assert.deepEqual(linesOnPythonHost("billing.py"), [
    "limit 50, until day 28 at 00:00",
    `3600 from 1800000000 7200 from ${Date.UTC(2027, 2, 28, 1) / 1000}`,
  ]);
});

test("the Python host loses no slot to a task that is cancelled", () => {
  assert.deepEqual(linesOnPythonHost("cancelling.py"), [
    "waiting: 1 running, 2 waiting, 2 tickets",
    "just granted: 1 running, 0 waiting, 0 tickets",
    "running: 0 running, 0 waiting, 0 tickets",
  ]);
});
