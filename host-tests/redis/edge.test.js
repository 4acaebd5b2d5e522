import assert from "node:assert/strict";
import { test } from "node:test";
import { startWorker } from "../runtimes/support/workerd.js";
import { startRestFront } from "./support/fronts.js";
import { startValkey } from "./support/valkey.js";

async function start(context) {
  const valkey = await startValkey();
  context.after(() => valkey.stop());
  const front = await startRestFront(await valkey.connect());
  context.after(front.stop);
  const config = new URL("fixtures/worker/wrangler.jsonc", import.meta.url);
  const worker = await startWorker(config, { bindings: { REDIS_URL: front.url } });
  context.after(() => worker.stop());
  return worker;
}

test("a release that nobody awaits outlives the response", { timeout: 60_000 }, async (context) => {
  const worker = await start(context);
  // Each waits for the one slot, which would otherwise stay taken for an hour.
  for (const path of ["/lease", "/chain", "/fetch", "/lease"]) {
    assert.equal(await (await worker.fetch(path)).text(), "granted");
  }
});

test("a Worker's requests share a limit over HTTP, across a restart", async (context) => {
  const worker = await start(context);
  const ask = (length) => Promise.all(Array.from({ length }, async () => (await worker.fetch("/")).text()));

  assert.deepEqual(await ask(20), Array(20).fill("granted"));
  await worker.restart();
  assert.deepEqual(await ask(5), Array(5).fill("granted"));
  assert.deepEqual(await ask(5), Array(5).fill("timeout"));
});
