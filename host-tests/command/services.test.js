// The operator's whole job, against services that keep running.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { startService, startStores } from "./support/stores.js";

const here = (file) => join(import.meta.dirname, file);
/** The default of `rememberDenials`, and a little for the clocks. */
const REMEMBERED_MS = 1050;

async function statuses(count, request) {
  const all = [];
  while (all.length < count) all.push((await request()).status);
  return all;
}

for (const { kind, address, paceline } of await startStores()) {
  test(`${kind}: find the refused customer, see why, override the limit, and see the next request pass`, async (t) => {
    const fetch = await startService(t, here("../../examples/paid-api/server.ts"), address);
    const exported = (apiKey, rows) => fetch(`/export?rows=${rows}`, { headers: { "x-api-key": apiKey } });
    assert.equal((await exported("demo-free", 1)).status, 200);
    assert.deepEqual(await statuses(3, () => exported("demo-paid", 25_000)), [200, 200, 429]);

    const [api] = (await paceline.json("inspect")).limiters;
    assert.deepEqual([api.name, api.counts.live, api.counts.spent, api.keys.length], ["api", 2, 1, 1]);
    const why = await paceline.json(`inspect api --key ${api.keys[0].key}`);
    assert.deepEqual([why.refused, why.member, why.reason], [true, "monthly", "limited"]);
    // Both the limit and the billing day are the plan's, and not the definition's.
    assert.deepEqual([why.members[1].limit, why.members[1].used], [50_000, 50_000]);
    const retryAfter = Number((await exported("demo-paid", 1)).headers.get("retry-after"));
    assert.ok(Math.abs(why.retryAfterMs / 1000 - retryAfter) < 60, `${why.retryAfterMs} ms, ${retryAfter} s`);
    assert.match(await paceline.text("inspect api --key bob"), /^api, bob: refused by monthly: spent until 20/);

    assert.equal((await paceline.json("override api --key bob monthly=200000 --for 2d")).refused, false);
    await sleep(REMEMBERED_MS);
    // That is more than the plan's whole quota.
    const passed = await exported("demo-paid", 60_000);
    assert.equal(passed.status, 200);
    assert.match(await paceline.text("inspect api"), /monthly +110,000 +200,000 per 1mo +override: limit 200000 until/);

    const cleared = await paceline.json("override api --key bob --clear");
    assert.deepEqual([cleared.member, cleared.members[1].limit], ["monthly", 50_000]);
    assert.equal((await exported("demo-paid", 1)).status, 429);

    const logIn = (body) => fetch("/login/ann", { method: "POST", body });
    assert.equal((await statuses(6, () => logIn("guess"))).at(-1), 429);
    assert.match(await paceline.text("inspect logins --key ann"), /refused by .*: locked out or paused until/);
    assert.equal((await paceline.json("reset logins --key ann")).reason, "paused");
    assert.equal((await paceline.json("resume logins --key ann")).refused, false);
    assert.equal((await logIn("open sesame")).status, 200);
  });

  test(`${kind}: the same with named limiters`, async (t) => {
    const fetch = await startService(t, here("support/named-service.js"), address);
    assert.deepEqual(await statuses(3, () => fetch("/search")), [200, 200, 429]);
    assert.equal((await statuses(6, () => fetch("/search?user=paid"))).indexOf(429), 5);
    assert.equal((await statuses(4, () => fetch("/upload?user=paid&team=t7"))).indexOf(429), 3);

    const { limiters } = await paceline.json("inspect");
    const spent = limiters.filter(({ name }) => name.startsWith("http")).map((it) => [it.name, it.counts.spent]);
    assert.deepEqual(Object.fromEntries(spent), { "http:search": 2, "http:upload": 1 });
    const figures = async (line) => (await paceline.json(line)).members.map((it) => [it.key, it.limit, it.reason]);
    assert.deepEqual(await figures("inspect search --key paid"), [["user:paid", 5, "limited"]]);
    assert.deepEqual(await figures("inspect search --key ::ffff:127.0.0.1"), [["ip:127.0.0.1", 2, "limited"]]);
    assert.equal((await paceline.json("inspect upload --key paid --key t7")).member, "team");

    await paceline.text("override search --key paid 7 --for 1h");
    await paceline.text("reset http:search --key 127.0.0.1");
    await paceline.text("override upload --key t7 team=4");
    await paceline.text("pause upload --key eve --new --for 1h");
    await sleep(REMEMBERED_MS);
    assert.deepEqual(await statuses(3, () => fetch("/search?user=paid")), [200, 200, 429]);
    assert.deepEqual(await statuses(3, () => fetch("/search")), [200, 200, 429]);
    assert.deepEqual(await statuses(2, () => fetch("/upload?user=paid&team=t7")), [200, 429]);
    assert.equal((await fetch("/upload?user=eve&team=t8")).status, 429);

    await paceline.text("reset search --all");
    await paceline.text("pause upload --all --for 1h");
    assert.equal((await fetch("/upload?user=zoe&team=t9")).status, 429);
    assert.equal((await paceline.json("resume upload --all")).done.startsWith("Resumed the limiter and"), true);
    await sleep(REMEMBERED_MS);
    for (const path of ["/search", "/upload?user=eve&team=t8"]) assert.equal((await fetch(path)).status, 200);
  });

  test(`${kind}: a Python service's named limiter is found and changed`, async (t) => {
    const python = join(process.env.PACELINE_CACHE, "python/bin/python");
    const child = spawn(python, ["-B", here("../shared/named.py"), address], { stdio: ["pipe", "pipe", 2] });
    t.after(() => child.kill());
    const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
    const request = async (hours) =>
      child.stdin.write(`${JSON.stringify({ user: 42, key: "k1", hours })}\n`) && (await lines.next()).value;
    await request();
    const { members } = await paceline.json("inspect http:api --key 42 --key k1");
    const used = members.map(({ member, key, limit, used }) => `${member} ${key} ${used}/${limit}`);
    assert.deepEqual(used.sort(), ["By key k1 1/50", "api-1d user:42 1/99", "api-1h user:42 1/9"]);
    await paceline.text("override http:api --key 42 api-1h=30");
    assert.match(await request(), /api-1h\\";r=28/);
    await paceline.text("pause http:api --key 42 --for 1h");
    // A grant would leave 8, for five hours.
    assert.match(await request(5), /;r=9;t=3\d{3}"/);
  });
}
