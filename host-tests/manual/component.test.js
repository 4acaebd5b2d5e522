// The guide's first program needs a component runtime, so `make test-guests` runs the files that it is copied from.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { checkout } from "./pages.js";

const read = (path) => readFileSync(join(checkout, path), "utf8");
const samples = Array.from(read("docs/component.md").matchAll(/```(?:py|wit)\n(.*?)```/gs), ([, code]) => code);
const [program, world, excerpt] = samples;

test("the component's first program is the example that is run", () => {
  assert.equal(program, read("examples/component-guest/python/app.py"));
  assert.equal(world, read("examples/component-guest/app.wit"));
});

test("the guide quotes the Limiter as the WIT declares it", () => {
  const linesOf = (text) => text.split("\n").map((line) => line.trim());
  const declared = linesOf(read("wit/contract.wit"));
  for (const line of linesOf(excerpt)) assert.ok(declared.includes(line), line);
});
