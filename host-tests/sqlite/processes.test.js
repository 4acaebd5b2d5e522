// Several processes on one file, by the machine's clock.

import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { chmodSync } from "node:fs";
import { dirname } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { chain, tokenBucket } from "paceline";
import { newFile, open, read, sql } from "./support/files.js";

async function start(job, file) {
  const child = fork(new URL("support/process.js", import.meta.url), [job, file], { stdio: [0, "pipe", 2, "ipc"] });
  await once(child, "message");
  return child;
}

async function finish(child) {
  child.send("go");
  return (await once(child, "message"))[0];
}

test("processes that all create the file at once admit exactly the limit", async () => {
  for (let round = 0; round < 3; round++) {
    const file = newFile();
    const children = await Promise.all(Array.from({ length: 6 }, () => start("race", file)));
    const byKey = Object.groupBy((await Promise.all(children.map(finish))).flat(), String);
    assert.deepEqual(Object.keys(byKey), ["0", "2", "4", "6", "8", "busy"]);
    assert.equal(byKey.busy.length, 40);
    assert.equal(Object.values(byKey).flat().length, 150);
  }
});

test("after kill -9 in the midst of writing, every grant that was answered is saved, and none in part", async () => {
  const file = newFile();
  const { share } = open(file, { now: Date.now, setTimer: () => () => {} });
  const daily = (by) => tokenBucket({ limit: 1, per: "1000d", burst: 1e6, by });
  const limiter = share(chain([daily("user"), daily()]));
  let saved = 0;
  for (let round = 1; round <= 8; round++) {
    const child = await start("flood", file);
    let answered = "";
    child.stdout.on("data", (dots) => {
      answered += dots;
      if (answered.length > 150 * round) child.kill("SIGKILL");
    });
    child.send("go");
    await once(child, "close");
    assert.match(answered, /^\.+$/);
    const leases = await Promise.all(["a", "b", "c", "d"].map((key) => limiter.peek({ key, cost: 0 })));
    const spent = (member) => leases.map(({ limits }) => 1e6 - limits[member].remaining);
    const [total] = spent(1);
    assert.equal(
      spent(0).reduce((sum, own) => sum + own),
      total,
    );
    assert.ok(total - saved >= answered.length && total - saved <= answered.length + 4);
    saved = total;
  }
  assert.deepEqual(sql(file, "PRAGMA integrity_check"), [["ok"]]);
});

test("a locked file is waited for while the event loop runs, and not for ever", async () => {
  const { file, clock, share, store } = open();
  const limiter = share(tokenBucket({ limit: 5, per: "1h", clock }));
  await limiter.attempt();
  const other = new DatabaseSync(file);
  other.exec("BEGIN IMMEDIATE");
  const waiting = limiter.attempt();
  assert.equal(await Promise.race([waiting, sleep(50, "timers fire")]), "timers fire");
  other.exec("COMMIT");
  assert.equal((await waiting).remaining, 3);
  other.exec("BEGIN IMMEDIATE");
  await assert.rejects(read(store), { code: "store-overloaded", message: /stays locked/ });
  other.close();
  assert.equal(await read(store), 0);
});

test("a file or a folder that cannot be written is unusable", async (t) => {
  const { file, store } = open();
  await read(store);
  await store.close();
  t.after(() => chmodSync(dirname(file), 0o700));
  chmodSync(file, 0o444);
  for (const [mode, path] of [
    [0o777, file],
    [0o555, file],
    [0o555, newFile()],
  ]) {
    chmodSync(dirname(file), mode);
    const { code, message } = await finish(await start("unprivileged", path));
    assert.equal(code, "store-unusable");
    assert.match(message, /cannot be (written|opened)/);
  }
});
