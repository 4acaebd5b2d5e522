// Cuts the module into parts, so that a program carries the code of only the entries that it imports.
// Runs in bindings/js.
//
// `main` keeps the memory, the tables and every function that the main entry can reach. Any other part imports those,
// and adds the rest of what one subpath can reach. Reach is static, so no call can meet a function that is missing.

import { readFileSync } from "node:fs";
import { buildSync } from "esbuild";
import { callsOf, isFunction, matches, NAME, nameOf, readItems, signatureOf, writeItems } from "./wasm-text.ts";

/** For each class and function that wasm-bindgen wrote, the exports that it calls and the classes that it makes. */
type Glue = Map<string, { exports: string[]; makes: string[] }>;

const exportedAs = (item: string): string | undefined => item.match(/^\(export "(.*?)" \(func /)?.[1];

function closure(roots: string[], next: (name: string) => string[]): Set<string> {
  const reached = new Set(roots);
  for (const name of reached) for (const other of next(name)) reached.add(other);
  return reached;
}

function readGlue(text: string): Glue {
  const blocks = Array.from(text.matchAll(/^export (?:class|function) (\w+)[\s\S]*?^}/gm));
  return new Map(
    blocks.map(([block, name = ""]) => [
      name,
      { exports: matches(block, /\bwasm\.((?!__)\w+)/g), makes: matches(block, /(\w+)\.__wrap\(/g) },
    ]),
  );
}

/** A word that only happens to match costs bytes, and does no other harm. */
function exportsUsedBy(module: string, glue: Glue): Set<string> {
  const options = { bundle: true, write: false, format: "esm", packages: "external", minifyWhitespace: true } as const;
  const { outputFiles } = buildSync({ entryPoints: [`build/${module}`], external: ["*/paceline.js"], ...options });
  const used = closure(matches(outputFiles[0]?.text ?? "", /(\w+)/g), (word) => glue.get(word)?.makes ?? []);
  return new Set([...used].flatMap((word) => glue.get(word)?.exports ?? []));
}

/** What every part shares with `main`: its name there, and the import by which another part takes it. */
function shared(item: string, index: number): { offer: string; take: string } {
  const [kind, name] = [item.slice(1, item.indexOf(" ")), index.toString(36)];
  const declaration = kind === "func" ? signatureOf(item) : item.replace(/ \(i32\.const \d+\)/, "");
  return { offer: `(export "_${name}" (${kind} ${nameOf(item)}))`, take: `(import "main" "_${name}" ${declaration})` };
}

export interface Split {
  /** The part that each subpath needs beside `main`, if any. Subpaths share a part where they can. */
  partOf: Map<string, string>;
  /** The exports that `main` lacks. */
  moved: Set<string>;
}

/** Writes each part as `wasm/NAME.wasm`. */
export function splitWasm(subpaths: Record<string, string>): Split {
  const glue = readGlue(readFileSync("wasm/fast/bindgen.js", "utf8"));
  const inMain = exportsUsedBy("slim.js", glue);
  const parts = new Map<string, string[]>();
  const partOf = new Map<string, string>();
  for (const [subpath, module] of Object.entries(subpaths)) {
    const needs = [...exportsUsedBy(module, glue)].filter((name) => !inMain.has(name));
    if (needs.length === 0) continue;
    const [part] = [...parts].find(([, has]) => needs.every((name) => has.includes(name))) ?? [subpath];
    if (part === subpath) parts.set(part, needs);
    partOf.set(subpath, part);
  }
  const moved = new Set([...parts.values()].flat());
  writeParts(readItems("wasm/paceline.wasm"), parts, moved);
  return { partOf, moved };
}

function writeParts(items: string[], parts: Map<string, string[]>, moved: Set<string>): void {
  const functions = items.filter(isFunction);
  const calls = new Map(functions.map((item) => [nameOf(item), callsOf(item)]));
  const reach = (roots: string[]): Set<string> =>
    closure(matches(roots.join(" "), new RegExp(`(${NAME})`, "g")), (name) => calls.get(name) ?? []);

  const outline = items.filter((item) => !isFunction(item) && !moved.has(exportedAs(item) ?? ""));
  // A function in the table may be called from anywhere.
  const inMain = reach(outline.filter((item) => exportedAs(item) !== undefined || item.startsWith("(elem ")));
  const state = items.filter((item) => /^\((memory|table|global) /.test(item));
  const head = items.filter((item) => /^\((type|import) /.test(item));
  const links = new Map<string, { offer: string; take: string }>();

  for (const [part, names] of parts) {
    const exports = items.filter((item) => names.includes(exportedAs(item) ?? ""));
    const reached = reach(exports);
    const own = functions.filter((item) => reached.has(nameOf(item)) && !inMain.has(nameOf(item)));
    const called = new Set([...own.flatMap(callsOf), ...exports.map(nameOf)]);
    const borrowed = functions.filter((item) => called.has(nameOf(item)) && inMain.has(nameOf(item)));
    const takes = [...state, ...borrowed].map((item) => {
      const link = links.get(item) ?? shared(item, links.size);
      links.set(item, link);
      return link.take;
    });
    writeItems(`wasm/${part}.wasm`, [...head, ...takes, ...exports, ...own], ["--remove-unused-module-elements"]);
  }
  const kept = functions.filter((item) => inMain.has(nameOf(item)));
  const offers = Array.from(links.values(), ({ offer }) => offer);
  writeItems("wasm/main.wasm", [...outline, ...offers, ...kept]);
}
