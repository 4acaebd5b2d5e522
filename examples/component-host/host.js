// A host of dist/paceline.wasm, on bindings that jco generates. It supplies the clock and the timer, and
// turns tickets into promises. Usage: node host.js BINDINGS, after `jco transpile --instantiation async`.

import { randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";

const MS = 1_000_000n;
const folder = process.argv[2];

const { instantiate } = await import(pathToFileURL(join(folder, "paceline.js")));
const { engine, timer } = await instantiate(async (name) => WebAssembly.compile(await readFile(join(folder, name))), {
  "paceline:limiter/host": {
    monotonicNow: () => process.hrtime.bigint(),
    wallNow: () => BigInt(Date.now()) * MS,
    seed: () => randomBytes(8).readBigUInt64LE(),
  },
});

const waiters = new Map();
let timeout;

function serve() {
  const { tickets, deadline } = timer.poll();
  for (const ticket of tickets) {
    waiters.get(ticket)(engine.collect(ticket));
    waiters.delete(ticket);
  }
  clearTimeout(timeout);
  if (deadline === undefined) return;
  // A timer may stand still while the machine sleeps, so look at least once a second.
  timeout = setTimeout(serve, Math.min(Math.max(Number((deadline - process.hrtime.bigint()) / MS) + 1, 0), 1000));
}

function acquire(limiter) {
  const turn = engine.acquire(limiter, { cost: { tag: "permits", val: 1n }, key: { tag: "none" }, priority: 0 });
  const decision = turn.tag === "ready" ? turn.val : new Promise((resolve) => waiters.set(turn.val, resolve));
  serve();
  return decision;
}

async function run(limiter, work) {
  const { lease, reason, figures } = await acquire(limiter);
  if (lease === undefined) throw new Error(`refused: ${reason}`);
  try {
    await work(figures);
    engine.endLease(lease, "success");
  } finally {
    // A lease that is dropped before it has ended counts as a failure.
    engine.dropLease(lease);
    serve();
  }
}

// One call each 50 ms, and at most two at a time.
const pace = engine.create({ tag: "leaky-bucket", val: { limit: 1n, per: 50n * MS } }, []);
const slots = engine.create({ tag: "concurrency", val: { limit: 2n } }, []);
const api = engine.chain([pace, slots], []);

const call = (number) =>
  run(api, ({ waited }) => {
    console.log(`call ${number} waited ${waited / MS} ms`);
    return sleep(200);
  });
await Promise.all([1, 2, 3, 4].map(call));
