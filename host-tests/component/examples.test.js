// The example hosts, on real clocks, so the length of a wait is not checked.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { builds } from "./instance.js";

const python = join(process.env.PACELINE_CACHE, "component-tools/bin/python");

const hosts = {
  JavaScript: [process.execPath, "examples/component-host/host.js", join(builds, "jco")],
  Python: [python, "examples/component-host/host.py", "dist/paceline.wasm"],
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

test("the Python host loses no slot to a task that is cancelled", () => {
  const output = execFileSync(python, ["-B", "host-tests/component/cancelling.py", "dist/paceline.wasm"], {
    encoding: "utf8",
    env: { ...process.env, PYTHONPATH: "examples/component-host" },
    timeout: 120_000,
  });
  assert.deepEqual(output.trim().split("\n"), [
    "waiting: 1 running, 2 waiting, 2 tickets",
    "just granted: 1 running, 0 waiting, 0 tickets",
    "running: 0 running, 0 waiting, 0 tickets",
  ]);
});
