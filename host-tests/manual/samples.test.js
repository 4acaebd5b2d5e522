// Runs the manual's JavaScript. A comment after a `console.log` is what it must print.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { checkout, pages } from "./pages.js";

/** Samples call well-known servers, which a test must not. */
const OFFLINE =
  'globalThis.fetch = async (_, init) => Response.json(init?.body ? { usage: { total_tokens: 9 }, choices: [{ message: {} }] } : { data: [] }); process.env.OPENAI_API_KEY = "none";';
/** These need workerd or a store, and the tests of those run them. */
const RUN_ELSEWHERE = /paceline\/(cloudflare|redis|sqlite)/;

for (const { path, text } of pages) {
  const samples = Array.from(text.matchAll(/```js\n(.*?)```/gs), ([, code]) => code);
  for (const [index, code] of samples.entries()) {
    if (RUN_ELSEWHERE.test(code)) continue;
    test(`sample ${index + 1} of ${path}`, () => {
      const options = { input: OFFLINE + code, cwd: import.meta.dirname, env: { ...process.env, FORCE_COLOR: "0" } };
      const printed = execFileSync(process.execPath, ["--input-type=module"], options).toString().split("\n");
      for (const [, expected] of code.matchAll(/^console\.log.*; \/\/ (.*)$/gm)) {
        assert.ok(printed.includes(expected), `"${expected}" is not among ${JSON.stringify(printed)}`);
        printed.splice(0, printed.indexOf(expected) + 1);
      }
    });
  }
}

test("the README quotes the real WIT", () => {
  const [, quoted] = /```wit\n(.*?)```/s.exec(pages.find(({ path }) => path === "README.md").text);
  const contract = readFileSync(join(checkout, "wit/contract.wit"), "utf8");
  for (const line of quoted.split("\n")) assert.ok(contract.includes(line.trim()), line);
});
