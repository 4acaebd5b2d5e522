// One suite for examples/paid-api, wherever its counts are kept. Each place's tests go on from the one before.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { startValkey } from "../redis/support/valkey.js";
import { startWorker } from "../runtimes/support/workerd.js";

const example = (file) => fileURLToPath(new URL(`../../examples/paid-api/${file}`, import.meta.url));
const ADMIN_TOKEN = "test-admin";

/** Has the calls of `startWorker`'s result. */
async function startServer(args, cleanUp = () => {}) {
  const logs = [];
  let child;
  let url;
  const end = async () => child?.kill() && (await once(child, "exit"));
  const restart = async () => {
    await end();
    const env = { ...process.env, ADMIN_TOKEN, PORT: "0" };
    child = spawn(process.execPath, [example("server.ts"), ...args], { env, stdio: ["ignore", "pipe", "inherit"] });
    url = await new Promise((resolve, reject) => {
      const lines = createInterface({ input: child.stdout });
      lines.once("line", (line) => resolve(line.match(/http:\S+/)[0]));
      lines.on("line", (message) => logs.push({ message }));
      child.once("exit", () => reject(new Error("the server ended")));
    });
  };
  await restart();
  return { logs, restart, fetch: (path, init) => fetch(new URL(path, url), init), stop: () => end().then(cleanUp) };
}

const places = {
  memory: () => startServer([]),
  async SQLite() {
    const folder = await mkdtemp(join(tmpdir(), "paceline-paid-api-"));
    return startServer([`sqlite:${join(folder, "limits.db")}`], () => rm(folder, { recursive: true }));
  },
  async Valkey() {
    const valkey = await startValkey();
    return startServer([valkey.url], () => valkey.stop());
  },
  "a Durable Object": () => startWorker(example("wrangler.jsonc"), { bindings: { ADMIN_TOKEN } }),
};

const count = (responses, wanted) => responses.filter(({ status }) => status === wanted).length;
const times = (length, send) => Promise.all(Array.from({ length }, send));

for (const [place, start] of Object.entries(places)) {
  describe(`the paid API on ${place}`, { timeout: 300_000 }, () => {
    let app;
    before(async () => {
      app = await start();
    });
    after(() => app.stop());
    const exportRows = (tier, rows = 1) => app.fetch(`/export?rows=${rows}`, { headers: { "x-api-key": tier } });
    const logIn = (id, body) => app.fetch(`/login/${id}`, { method: "POST", body });
    const boost = (token) =>
      app.fetch("/admin/boost/bob", { method: "POST", headers: { authorization: `Bearer ${token}` } });

    test("each tier has its rate, and its headers state that and not the limit on trial", async () => {
      assert.deepEqual([(await exportRows("made-up")).status, (await exportRows("demo-free", -1)).status], [401, 400]);
      const free = await times(15, () => exportRows("demo-free"));
      const paid = await times(15, () => exportRows("demo-paid"));
      assert.deepEqual([count(free, 200), count(free, 429), count(paid, 200)], [10, 5, 15]);
      assert.equal(free.find(({ ok }) => !ok).headers.get("x-ratelimit-limit"), "10");
      assert.match(paid[0].headers.get("ratelimit-policy"), /^"rate";q=600;w=60, "monthly";q=50000;w=\d+$/);
    });

    test("the limit on trial refuses nobody, and the log names whom it would have", async () => {
      const trials = () => app.logs.map(({ message }) => message).filter((line) => line.includes("would have"));
      assert.equal((await exportRows("demo-paid", 19_985)).status, 200);
      assert.equal((await exportRows("demo-paid", 30_000)).status, 200);
      while (trials().length === 0) await sleep(20);
      assert.deepEqual(trials(), ["the hourly limit would have refused bob"]);
    });

    test("the monthly quota ends at midnight of the customer's billing day, in their zone", async () => {
      const { status, headers } = await exportRows("demo-paid");
      assert.deepEqual([status, headers.get("x-ratelimit-limit")], [429, "50000"]);
      const ends = 1000 * headers.get("x-ratelimit-reset");
      const inBerlin = (time) => new Date(time).toLocaleString("sv", { timeZone: "Europe/Berlin" });
      assert.match(inBerlin(ends), / 00:00:/);
      // Day 31 is every month's last, so a day and a half later it is the first.
      assert.match(inBerlin(ends + 36 * 3_600_000), /-01 /);
      assert.ok(ends > Date.now() && ends < Date.now() + 32 * 86_400_000);
    });

    test("an override lifts one customer's quota, and keeps their usage and billing day", async () => {
      const before = (await exportRows("demo-paid")).headers.get("x-ratelimit-reset");
      assert.deepEqual([(await boost("wrong")).status, (await boost(ADMIN_TOKEN)).status], [401, 204]);
      const { status, headers } = await exportRows("demo-paid", 50_000);
      const figures = ["limit", "remaining"].map((name) => headers.get(`x-ratelimit-${name}`));
      assert.deepEqual([status, ...figures], [200, "100000", "0"]);
      assert.ok(Math.abs(headers.get("x-ratelimit-reset") - before) < 60);
    });

    test("good logins cost nothing, and a sixth guess locks that account out for an hour", async () => {
      for (let n = 0; n < 7; n++) assert.equal((await logIn("ann", "open sesame")).status, 200);
      const guesses = await times(20, (_, n) => logIn("ann", `guess ${n}`));
      assert.deepEqual([count(guesses, 401), count(guesses, 429)], [5, 15]);
      const { status, headers } = await logIn("ann", "open sesame");
      assert.equal(status, 429);
      assert.ok(headers.get("retry-after") > 3000 && headers.get("retry-after") <= 3600);
      assert.equal((await logIn("bob", "swordfish")).status, 200);
    });

    test("the quota, the override and the lock-out outlast a restart if there is a store", async () => {
      await app.restart();
      const [exported, login] = [await exportRows("demo-paid"), await logIn("ann", "open sesame")];
      const found = [exported.status, exported.headers.get("x-ratelimit-limit"), login.status];
      assert.deepEqual(found, place === "memory" ? [200, "600", 200] : [429, "100000", 429]);
    });
  });
}
