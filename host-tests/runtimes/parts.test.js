// The wasm comes in parts. Each subpath must bring all that it needs, and nothing of the others.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { buildSync } from "esbuild";
import { createProject, temporaryFolder } from "./support/project.js";
import { run } from "./support/tools.js";

const project = await createProject("slim");

/** Node's own build is whole, so this takes the one for bundlers. */
async function printed(program) {
  const flags = ["--conditions=module", "--input-type=module", "-e", program];
  const { stdout } = await run(process.execPath, flags, { cwd: project });
  return stdout.trim();
}

test("esbuild, with the manual's flags for Workers, copies the parts of the entries that are imported", () => {
  for (const [entry, parts] of Object.entries({
    paceline: ["main"],
    "paceline/http": ["http", "main"],
    "paceline/fastify": ["http", "main"],
    "paceline/redis": ["main", "redis"],
    "paceline/cloudflare": ["cloudflare", "main"],
  })) {
    const outdir = temporaryFolder("esbuild");
    const stdin = { contents: `export * from "${entry}"`, resolveDir: project };
    const flags = { conditions: ["workerd"], loader: { ".wasm": "copy" }, external: ["cloudflare:*"] };
    buildSync({ stdin, bundle: true, format: "esm", outdir, ...flags });
    const copied = readdirSync(outdir).flatMap((file) => file.match(/^\w+(?=-.*\.wasm$)/) ?? []);
    assert.deepEqual(copied.sort(), parts);
  }
});

for (const platform of ["node", "browser", "neutral"]) {
  test(`esbuild needs no flag for the platform ${platform}, and its bundle no other file`, async () => {
    const outfile = join(temporaryFolder("esbuild"), "bundle.mjs");
    const contents = 'import { ipKey } from "paceline/http"; console.log(ipKey("::ffff:192.0.2.7"))';
    buildSync({ stdin: { contents, resolveDir: project }, bundle: true, format: "esm", platform, outfile });
    assert.equal((await run(process.execPath, [outfile])).stdout, "192.0.2.7\n");
  });
}

test("a subpath that is imported late joins the limiters that are running", async () => {
  const program = `
    const limiter = (await import("paceline")).tokenBucket({ limit: 3, per: "1h" });
    const { rateLimitHeaders } = await import("paceline/http");
    const remaining = new Headers(rateLimitHeaders(limiter.attempt())).get("x-ratelimit-remaining");
    const store = (await import("paceline/sqlite")).sqliteStore("late.db");
    const shared = (await import("paceline")).distributed(limiter, { store, name: "late" });
    console.log(remaining, (await shared.attempt()).remaining);`;
  assert.equal(await printed(program), "2 2");
});

test("the one file that slim is given serves its subpaths, and the others", async () => {
  const program = `
    const { readFileSync } = await import("node:fs");
    (await import("paceline/slim")).setWasmModule(readFileSync(new URL(import.meta.resolve("paceline/paceline.wasm"))));
    for (const entry of ["paceline/slim/http", "paceline/http"]) console.log((await import(entry)).ipKey("192.0.2.7"));`;
  assert.equal(await printed(program), "192.0.2.7\n192.0.2.7");
});

test("a slim subpath beside the main entry says what it lacks", async () => {
  const program = 'await import("paceline"); (await import("paceline/slim/http")).ipKey("192.0.2.7")';
  await assert.rejects(printed(program), /cannot use the wasm of "paceline"/);
});
