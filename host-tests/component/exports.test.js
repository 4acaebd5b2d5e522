// dist/paceline.wasm exports nothing that goes unused. `make test-guests` checks the other component.

import assert from "node:assert/strict";
import { globSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { start } from "./instance.js";

const read = (pattern) =>
  globSync(pattern)
    .map((path) => readFileSync(path, "utf8"))
    .join("\n");

test("the wasmtime crate, an example or a test here calls every function of paceline:limiter", async () => {
  const rust = read("bindings/wasmtime/src/**/*.rs");
  const javascript = read("{examples/component-host,host-tests/component}/*.js");
  const interfaces = Object.entries(await start()).filter(([name]) => name.startsWith("paceline:limiter/"));
  const names = interfaces.flatMap(([, functions]) => Object.keys(functions));
  assert.ok(names.includes("attempt"));

  const snake = (name) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  const isCalled = (name) => rust.includes(`.call_${snake(name)}(`) || javascript.includes(`.${name}(`);
  assert.deepEqual(
    names.filter((name) => !isCalled(name)),
    [],
  );
});
