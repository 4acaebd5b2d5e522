// What an import adds to a bundle, minified and gzipped. It fails if that has grown past a ceiling.

import assert from "node:assert/strict";
import { gzipSync } from "node:zlib";
import { buildSync } from "esbuild";
import { report } from "./harness.ts";

const TARGET_KB = 150;
/** Just above what the main entry takes. Raise it only for a feature that is worth the bytes. */
const CEILING_KB = { apart: 328, inlined: 336 };

/** Under `workerd` the wasm is a file of its own. Otherwise it is inlined as text. */
function bundledKb(contents: string, conditions: string[]): { all: number; wasm: number } {
  const { outputFiles } = buildSync({
    stdin: { contents, resolveDir: import.meta.dirname },
    conditions,
    bundle: true,
    minify: true,
    format: "esm",
    loader: { ".wasm": "copy" },
    external: ["cloudflare:*"],
    outdir: "unwritten",
    write: false,
  });
  const kb = (files: typeof outputFiles): number =>
    files.reduce((sum, file) => sum + gzipSync(file.contents, { level: 9 }).length / 1000, 0);
  return { all: kb(outputFiles), wasm: kb(outputFiles.filter(({ path }) => path.endsWith(".wasm"))) };
}

const MAIN = 'export * from "paceline";';
const [apart, inlined] = [bundledKb(MAIN, ["workerd"]), bundledKb(MAIN, [])];
const parts = `${apart.all.toFixed(0)} kB, of which ${apart.wasm.toFixed(0)} wasm`;
report("main entry, the wasm as a file", parts, `${TARGET_KB} kB`, apart.all <= TARGET_KB);
report("main entry, the wasm inlined", `${inlined.all.toFixed(0)} kB`, `${TARGET_KB} kB`, inlined.all <= TARGET_KB);

for (const subpath of ["http", "redis", "cloudflare", "sqlite"]) {
  const { all } = bundledKb(`${MAIN} export * from "paceline/${subpath}";`, ["workerd"]);
  console.log(`paceline/${subpath} adds ${(all - apart.all).toFixed(0)} kB`);
}
assert.ok(apart.all <= CEILING_KB.apart && inlined.all <= CEILING_KB.inlined, "the package has outgrown its ceiling");
