// Lets Node run the package as a Worker does, where the heap can be measured.
// Use it with --expose-gc --conditions=workerd --import.

import { registerHooks } from "node:module";

registerHooks({
  load(url, context, next) {
    if (!/\.wasm(\?module)?$/.test(url)) return next(url, context);
    const source = `import { readFileSync } from "node:fs";
      export default new WebAssembly.Module(readFileSync(new URL(import.meta.url)));`;
    return { format: "module", source, shortCircuit: true };
  },
});

// A Worker's clock stands still while it computes, so a busy machine does not make its waiters look dead.
const start = Date.now();
Date.now = () => start;
performance.now = () => 0;

Object.defineProperty(globalThis, "navigator", { value: { userAgent: "Cloudflare-Workers" } });
globalThis.Cloudflare = { compatibilityFlags: { handle_cross_request_promise_resolution: true } };
