// JavaScript, Python and Rust processes on one name and one store.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, test } from "node:test";
import { startValkey } from "../redis/support/valkey.js";
import { share } from "./racer.js";

const { PACELINE_CACHE, CARGO_TARGET_DIR } = process.env;
const LANGUAGES = [
  [process.execPath, "--no-warnings", join(import.meta.dirname, "racer.js")],
  [join(PACELINE_CACHE, "python/bin/python"), "-B", join(import.meta.dirname, "racer.py")],
  [join(CARGO_TARGET_DIR, "debug/racer")],
];

const valkey = await startValkey();
const folder = await mkdtemp(join(tmpdir(), "paceline-race-"));
after(() => Promise.all([valkey.stop(), rm(folder, { recursive: true })]));

/** Starts them together, and resolves to what each was granted. */
async function race(context, commands, ...args) {
  const racers = commands.map(([program, ...rest]) => {
    const child = spawn(program, [...rest, ...args], { stdio: ["pipe", "pipe", "inherit"] });
    context.after(() => child.kill());
    const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
    return { child, read: async () => (await lines.next()).value };
  });
  for (const { read } of racers) assert.equal(await read(), "ready");
  for (const { child } of racers) child.stdin.write("go\n");
  return Promise.all(racers.map(async ({ read }) => Number(await read())));
}

for (const [store, address] of [
  ["Valkey", valkey.url],
  ["one SQLite file", `sqlite:${join(folder, "limits.db")}`],
]) {
  test(`two processes of each language race on ${store}, and admit exactly the limit`, async (context) => {
    const granted = await race(context, [...LANGUAGES, ...LANGUAGES], address, "race", "120");
    context.diagnostic(`granted: ${granted}`);
    assert.equal(
      granted.reduce((sum, count) => sum + count),
      200,
    );
    const { shared, close } = share(address, "race");
    context.after(close);
    const { limits } = await shared.peek({ key: "ann", cost: { tokens: 0 } });
    assert.deepEqual(
      limits.map(({ remaining }) => remaining),
      [0, 100_000 - 200 * 7, 800],
    );
  });

  test(`on ${store}, each language goes on from what the others have spent`, async (context) => {
    const granted = [];
    for (const command of [...LANGUAGES, LANGUAGES[0]])
      granted.push(...(await race(context, [command], address, "turns", "80")));
    assert.deepEqual(granted, [80, 80, 40, 0]);
  });
}
