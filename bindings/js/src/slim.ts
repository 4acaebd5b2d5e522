import { buildMark } from "../wasm/mark.js";
import { badInput, mustBe, tagOf } from "./errors/bad-input.js";
import { isEdgeHost } from "./time/request-watch.js";
import { useEdgeBudget } from "./wasm/budget.js";
import { offerModule, wasm } from "./wasm/instance.js";

export * from "./index.js";

function compile(source: unknown): WebAssembly.Module {
  if (tagOf(source) === "WebAssembly.Module") return source as WebAssembly.Module;
  if (tagOf(source) !== "ArrayBuffer" && !ArrayBuffer.isView(source)) {
    throw mustBe("invalid-option", "the wasm", "a WebAssembly.Module or the bytes of one", source);
  }
  try {
    return new WebAssembly.Module(source as BufferSource);
  } catch (error) {
    throw badInput("invalid-option", `the wasm could not be compiled: ${(error as Error).message}`);
  }
}

/**
 * Starts the package on `paceline/paceline.wasm`, compiled or as bytes. Call it before building a limiter.
 * Once the package has started, it keeps the module that it has.
 */
export function setWasmModule(source: object): void {
  const module = compile(source);
  if (WebAssembly.Module.customSections(module, buildMark).length === 0) {
    throw badInput("invalid-option", 'the wasm is not "paceline/paceline.wasm" of this version of the package');
  }
  offerModule(() => module);
  if (isEdgeHost()) useEdgeBudget();
  wasm();
}
