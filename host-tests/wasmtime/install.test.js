// Builds the example `paced_calls` as a project outside the checkout, and has it call a real server.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import express from "express";
import { rateLimit } from "express-rate-limit";

const checkout = join(import.meta.dirname, "../..");
const run = async (command, args, options) => (await promisify(execFile)(command, args, options)).stdout.trim();

function scratchFolder(context) {
  const folder = mkdtempSync(join(tmpdir(), "paceline-"));
  context.after(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** `dependency` ends the manifest. If the component is built from source, that is in `componentTarget`. */
async function paceCalls(project, dependency, componentTarget) {
  cpSync(join(checkout, "bindings/wasmtime/examples/paced_calls.rs"), join(project, "src/main.rs"));
  // With the workspace's versions, profile and features, its build of wasmtime serves here too. The example
  // needs neither wac-graph nor wasmtime-wasi, which are here for the features that they turn on.
  cpSync(join(checkout, "Cargo.lock"), join(project, "Cargo.lock"));
  writeFileSync(
    join(project, "Cargo.toml"),
    `package = { name = "paceline-consumer", edition = "2024" }
    [profile.dev]
    opt-level = 1
    debug = "line-tables-only"
    [profile.dev.package]
    "*".debug = false
    wasmtime-wasi.opt-level = 0
    paceline.opt-level = 0
    paceline-wasmtime.opt-level = 0
    paceline-consumer.opt-level = 0
    [dependencies]
    minreq = "2"
    tokio = { version = "1", features = ["macros", "rt", "test-util"] }
    wac-graph = "*"
    wasmtime-wasi = { version = "*", default-features = false, features = ["p2", "p3"] }
    ${dependency}`,
  );
  const server = express()
    .use(rateLimit({ windowMs: 1000, limit: 50 }))
    .get("/", (_, response) => response.send("ok"))
    .listen(0, "127.0.0.1");
  await once(server, "listening");
  const url = `http://127.0.0.1:${server.address().port}/`;
  const output = await run("cargo", ["run", "--quiet", "--target-dir", process.env.CARGO_TARGET_DIR, url, "120"], {
    cwd: project,
    env: { ...process.env, CARGO_TARGET_DIR: componentTarget },
  }).finally(() => server.close());
  assert.match(output, /120\/120 calls, 0 got 429/);
}

test("the packaged crate paces real calls, and builds no wasm", async (context) => {
  const scratch = scratchFolder(context);
  const version = (await run("cargo", ["pkgid", "-p", "paceline"])).replace(/.*[#@]/, "");
  for (const crate of ["paceline", "paceline-wasmtime"]) {
    await run("tar", ["-xzf", join(checkout, `dist/${crate}-${version}.crate`), "-C", scratch]);
  }
  const unused = join(scratch, "component");
  const dependency = `paceline-wasmtime.path = "../paceline-wasmtime-${version}"
    [patch.crates-io]
    paceline.path = "../paceline-${version}"`;
  await paceCalls(join(scratch, "project"), dependency, unused);
  assert.ok(!existsSync(unused));
});

test("the last commit, as a git dependency, paces real calls", async (context) => {
  const scratch = scratchFolder(context);
  assert.equal(await run("git", ["ls-files", "*.wasm"], { cwd: checkout }), "", "built wasm is committed");
  const commit = await run("git", ["rev-parse", "HEAD"], { cwd: checkout });
  const dependency = `paceline-wasmtime = { git = "${pathToFileURL(checkout)}", rev = "${commit}" }`;
  // Apart from the checkout's own wasm builds, which cargo could not tell from these.
  await paceCalls(scratch, dependency, join(process.env.CARGO_TARGET_DIR, "consumers"));
});
