// For each runtime and each part of the wasm, writes the module that hands that part over. Runs in bindings/js.

import { readFileSync, writeFileSync } from "node:fs";
import { toText } from "../../bindings/js/src/loaders/wasm-as-text.ts";

/** Each gives the code that defines `load`, from the path of a part's file. */
const LOADERS = {
  // The bytes ship inside the JavaScript, so no bundler has to know about them.
  default: (file: string) => `import { fromText } from "./wasm-as-text.js";
    const load = () => new WebAssembly.Module(fromText(${JSON.stringify(toText(readFileSync(file)))}));`,
  // A file is the quickest start. It is read at once, since an upgrade may replace it while the process runs.
  // It is whole, so Node loads no other part. Bundlers take the condition `module`, and do not come here.
  node: () => `
    const bytes = process.getBuiltinModule("fs").readFileSync(new URL("../../wasm/node.wasm", import.meta.url));
    const load = () => new WebAssembly.Module(bytes);`,
  // Workers may not compile bytes. There, importing the file gives the compiled module.
  workerd: (file: string) => `import module from "../../${file}"; const load = () => module;`,
  // Vercel's edge runtime has its own spelling for that.
  "edge-light": (file: string) => `import module from "../../${file}?module"; const load = () => module;`,
};

export const RUNTIMES = Object.keys(LOADERS);

export function writeLoaders(parts: string[]): void {
  for (const [runtime, defineLoad] of Object.entries(LOADERS)) {
    for (const part of runtime === "node" ? ["main"] : parts) {
      const offer = part === "main" ? "offerModule" : "offerPart";
      const lines = [
        `import { ${offer} } from "../wasm/instance.js";`,
        defineLoad(`wasm/${part}.wasm`),
        `${offer}(load);`,
      ];
      writeFileSync(`build/loaders/${runtime}-${part}.js`, lines.join("\n"));
    }
  }
}
