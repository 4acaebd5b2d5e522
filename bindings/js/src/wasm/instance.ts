import * as bindings from "../../wasm/paceline.js";
import type { Reason } from "../types/lease.js";
import { attachFrame } from "./frame.js";
import { zoneOffset } from "./zones.js";

export type Engine = bindings.Engine;

/** What each answer code stands for. Code 0 is a grant. */
export const reasons: (Reason | undefined)[] = [];

let loadModule = (): WebAssembly.Module => {
  throw Object.assign(new Error('"paceline/slim" has no wasm of its own: call setWasmModule() before using it'), {
    code: "no-wasm",
  });
};

/** Called by the loader that the entry point imported. All entry points share the one instance. */
export function offerModule(load: () => WebAssembly.Module): void {
  loadModule = load;
}

/** The module's exports. It starts at first use, so importing the package costs no compilation. */
export function wasm(): typeof bindings {
  if (reasons.length === 0) {
    const { memory } = bindings.initSync({ module: loadModule() });
    attachFrame(memory, bindings.frameAddress());
    bindings.setZoneLookup(zoneOffset);
    reasons.push(undefined, ...bindings.reasonNames());
  }
  return bindings;
}
