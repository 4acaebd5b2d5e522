// Reads and writes a wasm module as binaryen's text, in which each function is one item that names those it calls.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";

/** What Rust's wasm32 target uses. */
const FEATURES = ["bulk-memory", "nontrapping-float-to-int", "sign-ext", "reference-types", "multivalue"].map(
  (feature) => `--enable-${feature}`,
);

export const NAME = String.raw`\$(?:"[^"]*"|[^\s()]+)`;

/** The items at the top level, such as `(func $name …)` and `(export "name" …)`. */
export function readItems(file: string): string[] {
  const text = execFileSync("wasm-dis", [file, ...FEATURES], { encoding: "utf8", maxBuffer: 2 ** 30 });
  const items = text
    .slice(0, text.lastIndexOf(")"))
    .split(/\n (?=\()/)
    .slice(1);
  assert.ok(items.some(isFunction), "wasm-dis's output has changed its shape");
  return items;
}

/** Writes the items as a module, through wasm-opt with these arguments. */
export function writeItems(file: string, items: string[], passes: string[] = []): void {
  const input = `(module\n ${items.join("\n ")}\n)`;
  execFileSync("wasm-opt", ["-", "-o", file, "--quiet", "--shrink-level=2", ...FEATURES, ...passes], { input });
}

export function isFunction(item: string): boolean {
  return item.startsWith("(func ");
}

/** The first name in an item: the one that it defines or exports. */
export function nameOf(item: string): string {
  return item.match(NAME)?.[0] ?? "";
}

/** A function's first line, without its body. */
export function signatureOf(item: string): string {
  return `${item.slice(0, item.indexOf("\n"))})`;
}

/** The first group of each match. */
export function matches(text: string, pattern: RegExp): string[] {
  return Array.from(text.matchAll(pattern), ([, group = ""]) => group);
}

export function callsOf(item: string): string[] {
  return matches(item, new RegExp(String.raw`\((?:call|ref\.func) (${NAME})`, "g"));
}
