// Times are checked only from below, since the machine may be busy. A waiter that is stuck fails by timing out.

import assert from "node:assert/strict";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { assertChecked, createProject } from "./support/project.js";
import { startWorker } from "./support/workerd.js";

const project = await createProject("workerd");
for (const file of ["floods.js", "instance.js"])
  cpSync(new URL(`../memory/${file}`, import.meta.url), join(project, file));

const FLOODS = [
  ["waiters with a signal and a timeout", "queue-full", 14_000],
  ["partitions", "keys-full", 16_000],
  ["token bucket keys of 128 bytes", "keys-full", 330_000],
];

for (const config of ["wrangler.jsonc", "node-compat.jsonc", "old.jsonc"]) {
  describe(`workerd with ${config}`, { timeout: 180_000 }, () => {
    let worker;
    before(async () => {
      worker = await startWorker(join(project, config), { name: "fixture" });
    });
    after(() => worker.stop());

    async function call(path, init) {
      const response = await worker.fetch(path, init);
      assert.equal(response.status, 200, JSON.stringify(worker.logs));
      return response.json();
    }

    async function wait(name, body = "mine") {
      const reply = await call(`/wait/${name}`, { method: "POST", body });
      assert.equal(reply.body, body);
      return reply.at;
    }

    async function untilWaiting(name, count) {
      while ((await call(`/statistics/${name}`)).waiting !== count) await sleep(20);
    }

    test("the bundle has the wasm as modules, and not as text too", () => {
      const [script, ...wasm] = worker.modules.map(({ path }) => path);
      assert.deepEqual(wasm.map((path) => path.match(/(\w+)\.wasm$/)[1]).sort(), ["http", "main", "redis", "sqlite"]);
      assert.doesNotMatch(readFileSync(script, "utf8"), /fromText/);
    });

    test("paces calls and passes the scenarios", () => assertChecked((server) => call(`/check?server=${server}`)));

    test("a keyed limiter built at module scope spans requests", async () => {
      for (const status of ["granted", "granted", "denied"]) assert.equal(await call("/guard?user=a"), status);
      assert.equal(await call("/guard?user=b"), "granted");
    });

    test("30 requests wait in one line, and each goes on in its own context", async () => {
      const { at } = await call("/take/spaced");
      const starts = await Promise.all(Array.from({ length: 30 }, (_, index) => wait("spaced", `body ${index}`)));
      for (const [index, start] of starts.sort().entries()) assert.ok(start >= at + 10 * (index + 1));
    });

    test("one request can have more waiters than it may have timers", async () => {
      assert.equal(await call("/crowd/fast"), 20_000);
    });

    describe("after a waiter's request has ended", { concurrency: true }, () => {
      test("the next is not killed as hung, and is not granted early", async () => {
        const { at } = await call("/take/log");
        await call("/leave/log");
        assert.ok((await wait("log")) >= at + 1000);
      });

      test("a slot that was granted to the dead goes to the living", async () => {
        await call("/take/slot");
        assert.equal((await call("/leave/slot?count=500")).waiting, 500);
        const living = wait("slot");
        await call("/release/slot");
        await living;
        const { available, waiting, running } = await call("/statistics/slot");
        assert.deepEqual({ available, waiting, running }, { available: 1, waiting: 0, running: 0 });
      });

      test("its place and its slot come back though no timer is left", async () => {
        await call("/take/shortQueue");
        await call("/leave/shortQueue");
        await untilWaiting("shortQueue", 0);
        assert.equal((await call("/leave/shortQueue")).waiting, 1);
        await call("/release/shortQueue");
        while ((await call("/take/shortQueue")).status !== "granted") await sleep(50);
      });
    });

    test("a request that is cancelled while it waits leaves the line", async () => {
      assert.equal((await call("/take/slot")).status, "granted");
      assert.equal((await call("/cancel/slot")).waiting, 1);
      await untilWaiting("slot", 0);
      await call("/release/slot");
      await wait("slot");
    });

    // Local workerd enforces no limit on memory, so this only shows that the refusals come in time.
    for (const [kind, reason, most] of config === "wrangler.jsonc" ? FLOODS : []) {
      test(`a flood of ${kind} ends in ${reason}`, async () => {
        const result = await call(`/flood?kind=${kind}`);
        assert.equal(result.reason, reason);
        assert.ok(result.count > most / 2 && result.count < most, `${result.count} fitted`);
        assert.ok(result.wasmBytes <= 64 * 2 ** 20, `${result.wasmBytes} bytes`);
      });
    }
  });
}
