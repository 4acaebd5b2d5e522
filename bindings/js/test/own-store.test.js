// A store of one's own, written from the comments of the type `Store`.

import assert from "node:assert/strict";
import { test } from "node:test";
import { distributed, fixedWindow, ManualClock, StoreError } from "paceline";

/** Serves one epoch-aligned fixed window. It knows nothing of reserving turns. */
function windowStore(clock) {
  const counts = new Map();
  const seen = [];
  return {
    seen,
    async run({ limits: [{ options }] }, given) {
      const operation = JSON.parse(JSON.stringify(given));
      seen.push(operation);
      if (operation.type === "keys") return { keys: [...counts.keys()].map((id) => id.split(" ")[0]) };
      const id = `${operation.keys[0]} ${Math.floor(clock.now() / options.per)}`;
      if (operation.type === "reset") return void counts.delete(id);
      const [cost, resetMs] = [operation.costs[0], options.per - (clock.now() % options.per)];
      const fits = (counts.get(id) ?? 0) + cost <= options.limit;
      if (fits) counts.set(id, (counts.get(id) ?? 0) + cost);
      const reading = { remaining: options.limit - counts.get(id), resetMs, waitMs: fits ? 0 : resetMs };
      return { ...(fits && { grant: id }), readings: [reading] };
    },
    count: () => Promise.reject(new Error("not served")),
  };
}

function share(options) {
  const clock = new ManualClock(0);
  const store = windowStore(clock);
  const limiter = fixedWindow({ limit: 2, per: "1s", by: "user", clock });
  return { clock, store, shared: distributed(limiter, { store, name: "own", ...options }) };
}

test("it paces waiters, and sees only digests, which stand for their keys", async () => {
  const { clock, store, shared } = share();
  const times = [];
  for (let count = 0; count < 5; count++) shared.wait({ key: "ann@example.com" }).then(() => times.push(clock.now()));
  await clock.advanceAsync("2s");
  assert.deepEqual(times, [0, 0, 1000, 1000, 2000]);
  assert.ok(!JSON.stringify(store.seen).includes("ann"));

  const [key] = await shared.keys();
  assert.equal(key, "digest:db16614571d4f55f72fa128dfb468a1a");
  assert.deepEqual([(await shared.attempt({ key })).granted, (await shared.attempt({ key })).granted], [true, false]);
  assert.equal((await shared.attempt({ key: "ann@example.com" })).granted, false);
  assert.equal(await shared.reset({ key }), true);
  assert.equal((await shared.attempt({ key: "ann@example.com" })).granted, true);
});

test("with readableKeys it sees the text", async () => {
  const { shared } = share({ readableKeys: true });
  await shared.attempt({ key: "ann" });
  assert.deepEqual(await shared.keys(), ["ann"]);
});

test("whatever it does wrong is a store error, which keeps its code and its cause", async () => {
  const cause = new Error("down");
  const circular = {};
  circular.readings = circular;
  for (const [run, code] of [
    [async () => ({ grant: "1" }), "store-unusable"],
    [async () => ({ grant: "1", readings: [{ remaining: -1 }] }), "store-unusable"],
    [async () => circular, "store-unusable"],
    [() => Promise.reject(new StoreError("store-damaged", "bad row")), "store-damaged"],
    [() => Promise.reject(cause), "store-failed"],
    [() => assert.fail(cause), "store-failed"],
  ]) {
    const { shared } = share({ store: { run, count: run } });
    const heard = [];
    shared.on("store-error", ({ error }) => heard.push(error));
    const { reason, error } = await shared.attempt({ key: "ann" });
    assert.deepEqual([reason, error.code, heard], ["store-error", code, [error]]);
    assert.equal(error.cause, code === "store-failed" ? cause : undefined);
  }
});
