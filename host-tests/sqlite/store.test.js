// The store's own work: options, closing, calls that are made together, and other runtimes.

import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { sqliteStore } from "paceline/sqlite";
import { run, toolPath } from "../runtimes/support/tools.js";
import { hit, newFile, open, START, sql } from "./support/files.js";

test("bad arguments are refused at once", () => {
  for (const path of [undefined, "", 7, "a\0b", "redis://:secret@host", "file:x.db", new URL("https://a.invalid")]) {
    assert.throws(() => sqliteStore(path), /the path must be a file's path(?!.*secret)/);
  }
  assert.throws(() => sqliteStore(newFile(), { shards: 2 }), /unknown option "shards"/);
  assert.throws(() => sqliteStore(newFile(), { clock: 5 }), /"clock" must be/);
});

test("a path can be a URL, and a folder that is missing can come later", async () => {
  const file = join(newFile(), "limits.db");
  const store = sqliteStore(pathToFileURL(file));
  await assert.rejects(hit(store), { code: "store-unusable", message: /its folder must exist/ });
  mkdirSync(dirname(file));
  assert.equal(await hit(store), 1);
});

test("closing finishes the calls that were made, and refuses later ones", async () => {
  const { file, store } = open();
  const pending = hit(store);
  await Promise.all([store.close(), store.close()]);
  assert.equal(await pending, 1);
  assert.equal(existsSync(`${file}-wal`), false);
  await assert.rejects(hit(store), { code: "store-unusable", message: /closed/ });
  assert.equal(await hit(open(file).store), 2);
});

test("calls that are made together keep their order, and a damaged row fails only its own", async () => {
  const { file, store } = open();
  await hit(store, "bad");
  sql(file, "UPDATE states SET state = x'00' WHERE id LIKE '%/key/%'");
  const results = await Promise.allSettled(Array.from({ length: 400 }, (_, at) => hit(store, at % 2 ? "a" : "bad")));
  for (const [at, { value, reason }] of results.entries()) {
    assert.equal(value ?? reason.code, at % 2 ? (at + 1) / 2 : "store-damaged");
  }
});

test("a failure within a transaction undoes its calls, and frees the file", async () => {
  let readings = Infinity;
  const now = () => (readings-- === 0 ? assert.fail("no time") : START);
  const { file, store } = open(newFile(), { now, setTimer: () => () => {} });
  await hit(store);
  readings = 6;
  const results = await Promise.allSettled([hit(store), hit(store), hit(store)]);
  assert.deepEqual(
    results.map(({ reason }) => reason.code),
    Array(3).fill("store-failed"),
  );
  assert.equal(await hit(open(file).store), 2);
  assert.equal(await hit(store), 3);
});

test("a runtime without node:sqlite can import the module, and is told what is missing", async () => {
  const code =
    'import { sqliteStore } from "paceline/sqlite"; try { sqliteStore("x") } catch (e) { console.log(e.message) }';
  const flags = ["--no-experimental-sqlite", "--input-type=module", "--eval", code];
  assert.match((await run(process.execPath, flags, { cwd: import.meta.dirname })).stdout, /needs "node:sqlite"/);
});

test("the manual's program shares its count among Node, Bun and Deno", async () => {
  const page = readFileSync(new URL("../../docs/sqlite.md", import.meta.url), "utf8");
  const code = page.split("```js\n")[1].split("```")[0].replace('"limits.db"', JSON.stringify(newFile()));
  const printed = [];
  for (const [program, ...args] of [
    [process.execPath, "--input-type=module", "--eval"],
    [toolPath("bun"), "--eval"],
    [toolPath("deno"), "eval"],
  ]) {
    const env = { ...process.env, NO_COLOR: "1", FORCE_COLOR: undefined };
    printed.push((await run(program, [...args, code], { cwd: import.meta.dirname, env })).stdout.trim());
  }
  assert.deepEqual(printed, ["granted 19", "granted 18", "granted 17"]);
});
