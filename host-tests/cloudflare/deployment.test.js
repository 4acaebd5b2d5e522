// Workers of the released package and of this one share their counts, on objects of either, and as those are upgraded.

import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as paceline from "paceline";
import * as cloudflare from "paceline/cloudflare";
import * as http from "paceline/http";
import { released as load, releasedFolder } from "../redis/support/released.js";
import { temporaryFolder } from "../runtimes/support/project.js";
import { startObjects } from "./support/objects.js";

const released = Object.assign({}, ...["paceline", "paceline/cloudflare", "paceline/http"].map((entry) => load(entry)));
const current = { ...paceline, ...cloudflare, ...http };
const users = ["user ann", "user bob", "user é"];

/** A Worker of each release. */
function workersOn(objects) {
  return [released, current].map((release) => {
    const { clock, share, store } = objects.named("api", { shards: 4, release });
    const each = { limit: 20, by: "user", clock };
    const members = [
      release.slidingLog({ ...each, per: "1h" }),
      release.slidingLog({ ...each, per: "1d" }),
      release.tokenBucket({ ...each, per: "1h", name: "Bucket é" }),
      release.concurrency({ ...each, expireAfter: "1h" }),
    ];
    const everyone = release.distributed(release.fixedWindow({ limit: 50, per: "1h", clock }), { store, name: "all" });
    return { limiter: share(release.chain(members)), everyone, counter: release.counter({ store, name: "hits" }) };
  });
}

/** Each Worker takes one of everything, and must see what was taken before it. */
async function takeTurns(workers, taken) {
  for (const [at, { limiter, everyone, counter }] of workers.entries()) {
    assert.equal((await everyone.attempt()).remaining, 49 - taken - at);
    for (const key of users) {
      const { limits } = await limiter.attempt({ key });
      assert.deepEqual(
        limits.map(({ remaining }) => remaining),
        Array(4).fill(19 - taken - at),
      );
      await counter.hit(key, "1h");
      assert.equal(await counter.attempt(key, taken + at + 1, () => "ran"), false);
      assert.deepEqual([await counter.attempts(key), await counter.availableIn(key)], [taken + at + 1, 3600]);
      await counter.clear("once");
      assert.equal(await counter.attempt("once", 1, () => "ran"), "ran");
    }
  }
}

test("both releases share one count before and after the objects are upgraded", async (t) => {
  const folder = temporaryFolder("released");
  cpSync(new URL("workers", import.meta.url), folder, { recursive: true });
  cpSync(releasedFolder, join(folder, "node_modules/paceline"), { recursive: true });
  const storage = { resourcePersistencePath: join(folder, "storage") };
  const before = await startObjects(join(folder, "objects.jsonc"), storage);
  t.after(() => before.worker.stop());
  const workers = workersOn(before);
  await takeTurns(workers, 0);
  await takeTurns(workers.toReversed(), 2);
  const leases = await Promise.all(workers.map(({ limiter }) => limiter.attempt({ key: "holder", cost: 10 })));
  await workers[1].limiter.pause("1m", { key: "paused" });
  await workers[0].limiter.sync({ "ratelimit-remaining": 3, "ratelimit-reset": 60 }, { key: "synced" });
  const synced = (await workers[0].limiter.peek({ key: "synced" })).remaining;
  // An old object would take these for other calls.
  const refusals = [];
  workers[1].limiter.on("store-error", ({ error }) => refusals.push(error.code));
  await workers[1].limiter.attempt({ key: "planned", plan: { "Bucket é": 5 } });
  await workers[1].limiter.reset({ member: "Bucket é" });
  assert.deepEqual(refusals, ["store-newer", "store-newer"]);
  assert.match((await before.dump("limiter/0/all")).join(), /INSERT INTO format VALUES \(1\)/);
  await before.worker.stop();

  const upgraded = await startObjects(undefined, storage);
  t.after(() => upgraded.worker.stop());
  // The Workers go on, with the leases that they hold.
  before.worker.url = upgraded.worker.url;
  await takeTurns(workers, 4);
  await takeTurns(workers.toReversed(), 6);
  for (const { limiter } of workers) {
    assert.equal((await limiter.attempt({ key: "paused" })).reason, "paused");
    assert.equal((await limiter.attempt({ key: "holder" })).reason, "limited");
    assert.equal((await limiter.peek({ key: "synced" })).remaining, synced);
  }
  for (const lease of leases) assert.equal(await lease.renew(), true);
  for (const lease of leases) await lease.refund();
  assert.equal((await workers[1].limiter.attempt({ key: "holder", cost: 20 })).granted, true);

  const names = [0, 1, 2, 3].flatMap((shard) => [`limiter/${shard}/api`, `counter/${shard}/hits`]);
  const stored = (await Promise.all(names.map(upgraded.dump))).join();
  assert.match(stored, /\/count\/digest:/);
  assert.doesNotMatch(stored, new RegExp(`records|user [ab]|${Buffer.from("user ").toString("hex")}`, "i"));
});
