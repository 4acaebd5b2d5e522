import * as bindings from "../../wasm/paceline.js";
import type { Reason } from "../types/lease.js";
import { attachFrame } from "./frame.js";
import { zoneOffset } from "./zones.js";

export type Engine = bindings.Engine;

/** What each answer code stands for. Code 0 is a grant. */
export const reasons: (Reason | undefined)[] = [];

const noWasm = (message: string): Error => Object.assign(new Error(message), { code: "no-wasm" });

let loadModule = (): WebAssembly.Module => {
  throw noWasm('"paceline/slim" has no wasm of its own: call setWasmModule() before using it');
};
const unstartedParts: (() => WebAssembly.Module)[] = [];

/** Called by the loader that the entry point imported. All entry points share the one instance. */
export function offerModule(load: () => WebAssembly.Module): void {
  loadModule = load;
}

/** Called by the loader that a subpath imported, with the code that the main entry does not need. */
export function offerPart(load: () => WebAssembly.Module): void {
  unstartedParts.push(load);
}

/** Gives the function that finds an export of a part. Node's module has them all, and so has that of `paceline/slim`. */
function findExport(main: WebAssembly.Exports, imports: WebAssembly.Imports): (name: string) => unknown {
  let exports: WebAssembly.Exports = main;
  const startParts = (name: string): unknown => {
    for (const load of unstartedParts.splice(0)) {
      exports = { ...exports, ...new WebAssembly.Instance(load(), { ...imports, main }).exports };
    }
    if (name in exports) return exports[name];
    throw noWasm('a subpath of "paceline/slim" cannot use the wasm of "paceline": import all from one or the other');
  };
  return (name) => exports[name] ?? startParts(name);
}

/** The module's exports. It starts at first use, so importing the package costs no compilation. */
export function wasm(): typeof bindings {
  if (reasons.length === 0) {
    const { memory } = bindings.initSync({ module: loadModule(), findExport });
    attachFrame(memory, bindings.frameAddress());
    bindings.setZoneLookup(zoneOffset);
    reasons.push(undefined, ...bindings.reasonNames());
  }
  return bindings;
}
