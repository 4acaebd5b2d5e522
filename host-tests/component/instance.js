// An instance of dist/paceline.wasm on manual clocks, through the bindings that `make` has jco generate.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

export const SECOND = 1_000_000_000n;
export const HOUR = 3600n * SECOND;
export const ONE = { cost: { tag: "permits", val: 1n }, key: { tag: "none" }, priority: 0 };
export const failure = (kind, words) => (error) => error.kind === kind && error.message.includes(words);

export const builds = join(process.env.CARGO_TARGET_DIR, "component");
const { instantiate } = await import(pathToFileURL(join(builds, "jco/paceline.js")));
const modules = {};

export async function start() {
  const clock = { monotonic: 5n * SECOND, wall: 500_000n * HOUR + HOUR / 2n, reads: 0 };
  const read = (name) => () => {
    clock.reads++;
    return clock[name];
  };
  const compile = (name) => (modules[name] ??= WebAssembly.compile(readFileSync(join(builds, "jco", name))));
  const host = { monotonicNow: read("monotonic"), wallNow: read("wall"), seed: read("wall") };
  const exports = await instantiate(compile, { "paceline:limiter/host": host });
  const pass = (nanos) => {
    clock.monotonic += nanos;
    clock.wall += nanos;
  };
  return { ...exports, clock, pass, define: (json) => exports.engine.fromDefinition(JSON.stringify(json)) };
}
