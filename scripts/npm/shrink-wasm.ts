// Makes wasm-bindgen's modules small, and marks the one that users can load as this build's. Runs in bindings/js.

import { createHash } from "node:crypto";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { callsOf, isFunction, nameOf, readItems, signatureOf, writeItems } from "./wasm-text.ts";
import { writeGlueTypes } from "./write-glue.ts";

const FILE = "wasm/paceline.wasm";
/** Functions that format a panic's message and never return. */
const PANICS = /^\$(core|alloc)[\w\\]*::(panicking::|cell::panic_|[\w:]*(_fail|_failed|capacity_overflow)$)/;
/** How many functions have an index of one byte, after the imports. */
const SHORT_INDICES = 96;

/** Nothing shows a panic's message in wasm, so it can trap at once, and its callers need not prepare one. */
function trapAtOnce(item: string): string {
  return isFunction(item) && PANICS.test(nameOf(item)) ? `${signatureOf(item).slice(0, -1)}\n(unreachable))` : item;
}

/** The most called come first. The rest go by name, which puts similar code within gzip's window. */
function inSmallestOrder(items: string[]): string[] {
  const calls = Map.groupBy(items.flatMap(callsOf), (name) => name);
  const callsTo = (item: string): number => calls.get(nameOf(item))?.length ?? 0;
  const functions = items.filter(isFunction).sort((a, b) => callsTo(b) - callsTo(a));
  const rest = functions.splice(SHORT_INDICES).sort();
  return [...items.filter((item) => !isFunction(item)), ...functions, ...rest];
}

function shrink(folder: string, output: string): void {
  // This copy has its functions' names, for a profiler.
  const named = `${folder}/named.wasm`;
  // The stack is lowest in memory and grows down, so the first kilobyte is unused until it overflows.
  const passes = ["-g", "--low-memory-unused", "-Oz", "-Oz"];
  writeItems(named, readItems(`${folder}/bindgen_bg.wasm`).map(trapAtOnce), passes);
  writeItems(output, inSmallestOrder(readItems(named)));
}

shrink("wasm/small", FILE);
shrink("wasm/fast", "wasm/node.wasm");

// The name of an empty custom section, by which `setWasmModule` knows a copy left over from another version.
const mark = `paceline-${createHash("sha256").update(readFileSync(FILE)).digest("hex").slice(0, 16)}`;
appendFileSync(FILE, Buffer.concat([Buffer.of(0, mark.length + 1, mark.length), Buffer.from(mark)]));
writeGlueTypes();
writeFileSync("wasm/mark.d.ts", "export declare const buildMark: string;\n");
writeFileSync("wasm/mark.js", `export const buildMark = "${mark}";\n`);
