import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { buildSync } from "esbuild";
import { assertChecked, assertCommandChecks, createProject, manifest } from "./support/project.js";
import { startWorker } from "./support/workerd.js";

const project = await createProject("slim");

test("bytes, in Node", () => assertCommandChecks(project, process.execPath, "bytes.js"));

test("a compiled module, in workerd", async (t) => {
  const worker = await startWorker(join(project, "wrangler.jsonc"));
  t.after(worker.stop);
  await assertChecked(async (server) => (await worker.fetch(`/?server=${server}`)).json());
});

test("no slim entry brings the wasm into a bundle", () => {
  const entries = ["slim", ...Object.keys(manifest.subpaths).map((name) => `slim/${name}`)];
  const contents = entries.map((entry, index) => `export * as entry${index} from "paceline/${entry}";`).join("\n");
  const options = { bundle: true, write: false, format: "esm", external: ["cloudflare:*", "@nestjs/*", "rxjs"] };
  const [{ text }] = buildSync({ stdin: { contents, resolveDir: project }, ...options }).outputFiles;
  assert.match(text, /function tokenBucket/);
  assert.doesNotMatch(text, /fromText|\.wasm["?]\s*;/);
});

test("a missing or wrong module is named, and the right one can still be given", async () => {
  const { setWasmModule, tokenBucket } = await import(pathToFileURL(join(project, "reexport.js")));
  const build = () => tokenBucket({ limit: 1, per: "1h" });
  const bytes = readFileSync(join(project, "node_modules/paceline/wasm/paceline.wasm"));
  const otherVersion = Buffer.concat([bytes.subarray(0, -1), Buffer.from("x")]);
  assert.throws(build, { code: "no-wasm", message: /call setWasmModule/ });
  for (const [source, message] of [
    [undefined, /must be a WebAssembly.Module or the bytes of one; got undefined/],
    ["paceline.wasm", /got "paceline.wasm"/],
    [Promise.resolve(bytes), /needs an await/],
    [Buffer.from("<!doctype html>"), /could not be compiled/],
    [otherVersion, /of this version/],
  ]) {
    assert.throws(() => setWasmModule(source), { name: "TypeError", code: "invalid-option", message });
  }

  setWasmModule(await WebAssembly.compile(bytes));
  const limiter = build();
  assert.equal(limiter.attempt().status, "granted");
  setWasmModule(Uint8Array.from(bytes).buffer);
  assert.equal(limiter.attempt().status, "denied");
});
