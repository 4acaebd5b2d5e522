import { offerRandom } from "../wasm/seed.js";

declare const process: { getBuiltinModule(name: "vm"): { runInNewContext(code: string): [number, number] } };

// Loading Web Crypto takes longer than the rest of a cold start. A new realm's generator is seeded from the same
// secret as the hash of V8's own `Map`, and no other code ever sees its numbers.
offerRandom(() => {
  const halves = process.getBuiltinModule("vm").runInNewContext("[Math.random(), Math.random()]");
  return new BigUint64Array(Uint32Array.from(halves, (half) => half * 2 ** 32).buffer)[0] as bigint;
});
