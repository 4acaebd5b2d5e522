// Turns the JavaScript that wasm-bindgen wrote into that which the package uses. Runs in bindings/js.
//
// Its own ways to start take a module from another realm, as Next.js supplies, for bytes. They also fetch and compile,
// which edge runtimes forbid, and know nothing of parts.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";

const START = `
let partExport;
export function initSync({ module, findExport }) {
    const imports = __wbg_get_imports();
    const main = __wbg_finalize_init(new WebAssembly.Instance(module, imports), module);
    partExport = findExport(main, imports);
    return main;
}
`;

const TYPES = `
export function initSync(options: {
  module: WebAssembly.Module;
  findExport(main: WebAssembly.Exports, imports: WebAssembly.Imports): (name: string) => unknown;
}): { memory: WebAssembly.Memory };
`;

function upTo(file: string, start: string): string {
  const [kept = "", rest] = readFileSync(file, "utf8").split(start);
  assert.ok(rest?.includes("function initSync("), "wasm-bindgen's output has changed its shape");
  return kept;
}

export function writeGlueTypes(): void {
  writeFileSync("wasm/paceline.d.ts", upTo("wasm/fast/bindgen.d.ts", "\nexport type InitInput") + TYPES);
}

/** `moved` are the exports that only a part has. */
export function writeGlue(moved: Set<string>): void {
  const glue = upTo("wasm/fast/bindgen.js", "\nasync function __wbg_load(");
  const called = (call: string, name: string): string => (moved.has(name) ? `partExport("${name}")` : call);
  writeFileSync("wasm/paceline.js", glue.replace(/\bwasm\.(\w+)/g, called) + START);
}
