// How much of each kind fits in a Worker, each in a process of its own. Run it with as-worker.js.

import { execFileSync } from "node:child_process";
import { setImmediate } from "node:timers/promises";
import { FLOODS, flood } from "./floods.js";
import { heapBytes, MIB, wasmBytes } from "./instance.js";

const name = process.argv[2];
if (name === undefined) {
  for (const each of Object.keys(FLOODS)) {
    execFileSync(process.execPath, [...process.execArgv, import.meta.filename, each], { stdio: "inherit" });
  }
} else {
  const before = heapBytes();
  const { reason, count, close } = await flood(name, setImmediate);
  const [wasm, heap] = [wasmBytes(), heapBytes() - before];
  const sizes = `wasm ${(wasm / MIB).toFixed(1)} MiB, heap ${(heap / MIB).toFixed(1)} MiB`;
  console.log(`${name}: ${reason} after ${count}; ${sizes}; ${Math.round((wasm + heap) / count)} bytes each`);
  close();
}
