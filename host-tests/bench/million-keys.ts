// What each policy holds for each of a million address keys, and its slowest call while the table grows.
// Wasm memory never shrinks, so each policy gets a process of its own.

import { execFileSync } from "node:child_process";
import * as paceline from "paceline";
import { address, bytesInUse, report } from "./harness.ts";

const KEYS = 1_000_000;
const keyed = { by: "address", keys: { max: KEYS } };
const rate = { limit: 100, per: "30d", ...keyed };
const POLICIES: Record<string, () => paceline.Limiter> = {
  tokenBucket: () => paceline.tokenBucket(rate),
  leakyBucket: () => paceline.leakyBucket(rate),
  fixedWindow: () => paceline.fixedWindow({ ...rate, align: "first-hit" }),
  slidingLog: () => paceline.slidingLog(rate),
  slidingCounter: () => paceline.slidingCounter(rate),
  segmentedWindow: () => paceline.segmentedWindow(rate),
  dualBucket: () => paceline.dualBucket({ requests: 100, tokens: 100, per: "30d", ...keyed }),
  concurrency: () => paceline.concurrency({ limit: 100, ...keyed }),
};
/** The most bytes a key. */
const TARGETS: Record<string, number> = { tokenBucket: 64, slidingLog: 100, concurrency: 100 };

function measure(name: string, limiter: paceline.Limiter): void {
  const before = bytesInUse();
  let [first, later] = [0, 0];
  for (let index = 0; index < KEYS; index++) {
    const key = address(index);
    const start = performance.now();
    const { granted } = limiter.attempt({ key });
    const time = performance.now() - start;
    if (index === 0) first = time;
    else later = Math.max(later, time);
    if (!granted) throw new Error(`${name} refused a new key`);
  }
  const bytes = (bytesInUse() - before) / KEYS;
  if (limiter.statistics().keys < KEYS) throw new Error(`${name} has forgotten keys`);
  const [work, figure] = [`${name}, a million keys`, `${bytes.toFixed(1)} bytes a key`];
  const target = TARGETS[name];
  if (target !== undefined) report(work, figure, `${target} bytes`, bytes <= target);
  else console.log(`        ${work}: ${figure}`);
  // The time on the clock is never less than the thread's time on the processor.
  // The first call asks for the hash seed, which makes Node load Web Crypto.
  report(`${name}, first call`, `${first.toFixed(1)} ms`, "10 ms", first < 10);
  report(`${name}, slowest later call`, `${later.toFixed(1)} ms`, "10 ms", later < 10);
}

for (const [name, create] of Object.entries(POLICIES)) {
  if (process.argv[2] === name) measure(name, create());
  else if (process.argv[2] === undefined) {
    execFileSync(process.execPath, ["--expose-gc", import.meta.filename, name], { stdio: "inherit" });
  }
}
