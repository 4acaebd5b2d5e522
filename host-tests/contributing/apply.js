// Follows the walk in CONTRIBUTING.md: writes its code, as it stands there, into the checkout that this file is in.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";

const inRoot = (path) => new URL(`../../${path}`, import.meta.url);

const page = readFileSync(inRoot("CONTRIBUTING.md"), "utf8");
const steps = [...page.matchAll(/^(Create|Add|Run) .*`(.+)`.*:\n\n```\w+\n([\s\S]*?)^```$/gm)];
assert.deepEqual(
  steps.map(([, verb]) => verb),
  ["Create", "Add", "Create", "Run"],
);
for (const [, verb, path, code] of steps) {
  if (verb === "Add") {
    const before = readFileSync(inRoot(path), "utf8");
    const after = before.replace(/^kind::simple_policies! \{\n[^}]*/m, (list) => list + code);
    assert.notEqual(after, before);
    writeFileSync(inRoot(path), after);
  } else {
    writeFileSync(inRoot(verb === "Run" ? "program.js" : path), code);
  }
}
