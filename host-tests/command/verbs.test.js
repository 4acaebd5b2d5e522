// Each store verb, on limiters that this process uses meanwhile.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { chain, concurrency, distributed, fixedWindow, slidingLog, tokenBucket } from "paceline";
import { counter, fetchMiddleware, Limit, throttledFetch } from "paceline/http";
import { startStores } from "./support/stores.js";

const [USAGE, NOT_FOUND] = [2, 4];
const hourly = (options) => slidingLog({ limit: 2, per: "1h", by: "user", ...options });

for (const { kind, store, dump, paceline } of await startStores()) {
  const share = (name, limiter, options) =>
    distributed(limiter, { store, name, timeout: "1m", rememberDenials: false, ...options });
  const granted = async (limiter, request) => (await limiter.attempt(request)).granted;

  describe(kind, () => {
    test("inspect changes nothing, and no verb loses a key's plan or the definition", async () => {
      const daily = fixedWindow({ name: "day", limit: 9, per: "1d", timeZone: "Asia/Tokyo", by: "user" });
      const api = share("plans", chain([tokenBucket({ name: "rate", limit: 2, per: "1d", by: "user" }), daily]));
      const request = { key: "u1", plan: { rate: 5, day: { limit: 70, per: "1mo", startDay: 9 } } };
      await api.attempt({ ...request, cost: 5 });
      const before = await dump();
      const report = await paceline.json("inspect plans --key u1 --cost 3");
      await paceline.text("inspect");
      assert.deepEqual(await dump(), before);
      const { retryAfterMs } = await api.peek({ ...request, cost: 3 });
      assert.ok(report.member === "rate" && Math.abs(report.retryAfterMs - retryAfterMs) < 60_000);
      assert.equal((await paceline.json("inspect plans --key u1 --cost 6")).reason, "impossible");

      await paceline.text("pause plans --key u1 --for 1h");
      await paceline.text("resume plans --key u1");
      await paceline.text("override plans --key u1 day=80 day.timeZone=America/Lima");
      await paceline.text("override plans --key u1 rate.burst=6");
      const [lifted] = await api.overrides();
      assert.deepEqual(lifted.plan, { rate: { burst: 6 }, day: { limit: 80, timeZone: "America/Lima" } });
      const { members } = await paceline.json("override plans --key u1 --clear");
      assert.deepEqual([members[0].limit, members[1].limit], [5, 70]);
    });

    test("a call that finds nothing to change fails, and changes nothing", async () => {
      await share("quiet", tokenBucket({ limit: 9, per: "1d", by: "user" })).attempt({ key: "u1" });
      const before = await dump();
      for (const line of ["reset", "resume", "pause --for 1h", "override 5", "override --clear"]) {
        await paceline.fails(`${line.replace(/^\w+/, "$& quiet")} --key typo`, NOT_FOUND, /nothing was changed/);
      }
      await paceline.fails("resume quiet --key u1", NOT_FOUND, /not paused/);
      await paceline.fails("resume quiet --all", NOT_FOUND, /nor any key is paused/);
      await paceline.fails("override quiet --all --clear", NOT_FOUND, /no key has an override/);
      await paceline.fails("reset quiet", USAGE, /--key <KEY>\|--all/);
      await paceline.fails(["reset", "quiet", "--key", ""], USAGE, /empty/);
      await paceline.fails("reset queit --all", NOT_FOUND, /no limiter named "queit"; it has .*"quiet"/);
      await paceline.fails("reset quiet --key u1 --member x", USAGE, /no member "x"/);
      await paceline.fails("override quiet --all 5", USAGE, /for one key/);
      await paceline.fails("override quiet --key u1 many", USAGE, /"limit" must be/);
      await paceline.fails("override quiet --key u1 startDay=3", USAGE, /startDay/);
      await paceline.fails("override quiet --key u1 per=60", USAGE, /"per" must be/);
      await paceline.fails("pause quiet --key u1 --for 10", USAGE, /with a unit/);
      assert.equal((await paceline.json("inspect Quiet --key typo")).found, false);
      assert.deepEqual(await dump(), before);
    });

    test("a chain's keys are told apart by their `by`", async () => {
      const members = [hourly({ name: "own" }), hourly({ name: "team", limit: 3, by: "team" })];
      const api = share("chain", chain([...members, hourly({ name: "total", limit: 4, by: undefined })]));
      const request = (user, team) => granted(api, { key: { user, team } });
      for (const user of ["7", "7", "a=b"]) assert.ok(await request(user, "7"));
      const report = await paceline.json("inspect chain --key a=b");
      assert.deepEqual([report.refused, report.unchecked], [false, ["team"]]);
      assert.equal((await paceline.json("inspect chain --key a=b --key Team=7")).member, "team");
      await paceline.fails("reset chain --key 7", USAGE, /could be for "user", "team"/);
      await paceline.text("reset chain --key team=7");
      assert.deepEqual(
        [await request("7", "7"), await request("c", "7"), await request("d", "8")],
        [false, true, false],
      );
      assert.match(await paceline.text("inspect chain"), /\(everyone\) +total +4/);
      await paceline.text("override chain --all total=5");
      assert.deepEqual([await request("d", "8"), await request("d", "8")], [true, false]);
      await paceline.text("reset chain --all --member total");
      assert.deepEqual([await request("7", "8"), await request("d", "8")], [false, true]);
      assert.equal((await paceline.json("override chain --all --clear")).keys, 1);
    });

    test("readable keys are found out, stay readable, and cannot control the terminal", async () => {
      const api = share("readable", hourly(), { readableKeys: true });
      const [key, long] = ["\u001b[2Jann\n", "x".repeat(200)];
      for (const it of [key, long]) await api.attempt({ key: it, cost: 2 });
      for (const it of [key, long]) await paceline.text(["override", "readable", "--key", it, "3"]);
      await paceline.text("pause readable --key bob --new --for 1h");
      assert.ok((await paceline.text("inspect readable")).includes("\\u{1b}[2Jann\\n "));
      const answers = await Promise.all([key, long, "bob"].map((key) => granted(api, { key })));
      assert.deepEqual(answers, [true, true, false]);
    });

    test("a key is never stored as text where the service stores digests", async () => {
      await share("digests", hourly()).attempt({ key: "ann@example.com" });
      await paceline.text("override digests --key ann@example.com 9");
      await paceline.text("pause digests --key bob@example.com --new --exact --for 1h");
      const { keys } = (await paceline.json("inspect digests")).limiters[0];
      assert.deepEqual(
        Array.from(keys, ({ key }) => key.slice(0, 7)),
        ["digest:", "digest:"],
      );
    });

    test("behind middleware, a user's id and any address of a client's network find the key", async () => {
      const readers = { user: (_, { user }) => user, address: (_, { address }) => address };
      const serve = fetchMiddleware(readers)(share("behind", hourly({ limit: 1 })), () => new Response());
      const status = async (client) => (await serve(new Request("http://a/"), client)).status;
      const clients = { 42: { user: 42, address: "192.0.2.1" }, "2001:DB8::99": { address: "2001:db8::1" } };
      for (const [key, client] of Object.entries(clients)) {
        assert.deepEqual([await status(client), await status(client)], [200, 429]);
        await paceline.text(`reset behind --key ${key}`);
        assert.equal(await status(client), 200);
      }
    });

    test("inspect names a ban, full slots, a dry run and the whole limiter's pause", async (t) => {
      const trial = hourly({ name: "trial", limit: 1, enforce: false });
      const api = share("causes", chain([concurrency({ name: "slots", limit: 1, by: "user" }), trial]));
      const lease = await api.attempt({ key: "u1" });
      assert.match(await paceline.text("inspect causes --key u1"), /refused by slots: full.*would refuse/s);
      await lease.release();
      await paceline.text("pause causes --all --for 1h");
      const { reason, member } = await paceline.json("inspect causes --key u2");
      assert.deepEqual([reason, member, await granted(api, { key: "u2" })], ["paused", null, false]);
      await paceline.fails("resume causes --key u1", NOT_FOUND, /the whole limiter is/);

      const outbound = share("banned", hourly({ limit: 9 }));
      t.mock.method(
        globalThis,
        "fetch",
        async () => new Response("", { status: 429, headers: { "retry-after": "86400" } }),
      );
      await throttledFetch(outbound, { request: () => ({ key: "u1" }), retry: false })("http://a/");
      await outbound.idle();
      const ban = await paceline.json("inspect banned --key u1");
      assert.ok(ban.reason === "banned" && ban.retryAfterMs > 86_000_000, JSON.stringify(ban));
      await paceline.text("resume banned --key u1");
      assert.equal(await granted(outbound, { key: "u1" }), true);
    });

    test("an override keeps the member's other numbers, and never cuts a longer one short unasked", async () => {
      const api = share("stacked", fixedWindow({ limit: 1, per: "1mo", by: "user" }));
      await api.attempt({ key: "u1" });
      const override = async (line) => (await paceline.json(`override stacked --key u1 ${line}`)).members[0].override;
      await override("limit=500 timeZone=Asia/Tokyo --for 1h");
      const kept = { limit: 500, timeZone: "Asia/Tokyo", startDay: 15, expiresInMs: null };
      assert.deepEqual(await override("startday=15"), kept);
      assert.deepEqual(await override("LIMIT=600"), { ...kept, limit: 600 });
      const before = await dump();
      await paceline.fails("override stacked --key u1 9 --for 2d", USAGE, /limit 600.* until it is cleared.*--replace/);
      await paceline.fails("override stacked --key u1 per=1h", USAGE, /startDay.*--replace/);
      assert.deepEqual(await dump(), before);
      assert.deepEqual(Object.keys(await override("9 --for 2d --replace")), ["limit", "expiresInMs"]);
      assert.equal((await override("10 --for 2d")).limit, 10);
      await paceline.fails("override stacked --key u1 9 --for 1d", USAGE, /longer override/);
    });

    test("a new key is written as the store's others are, and a doubt is an error that offers both ways", async () => {
      const both = /--key user:ID.*--exact/;
      for (const readableKeys of [true, false]) {
        const name = `phantom-${readableKeys}`;
        const api = share(name, hourly(), { readableKeys });
        const serve = fetchMiddleware({ user: (_, user) => user })(api, () => new Response());
        const status = async (user) => (await serve(new Request("http://a/"), user)).status;
        await status("ann");
        if (!readableKeys) await paceline.fails(`pause ${name} --key mal --new --for 1h`, USAGE, both);
        await paceline.text(`pause ${name} --key ${readableKeys ? "" : "user:"}mal --new --for 1h`);
        assert.equal(await status("mal"), 429);

        await paceline.text(`pause ${name} --key mal --new --exact --for 1h`);
        for (const verb of ["inspect", "resume"]) await paceline.fails(`${verb} ${name} --key mal`, USAGE, both);
        await api.attempt({ key: "own" });
        await paceline.fails(`override ${name} --key zed --new 5`, USAGE, both);
        await paceline.text(`resume ${name} --key mal --exact`);
        assert.equal(await status("mal"), 429);
        await paceline.text(`resume ${name} --key mal`);
        assert.equal(await status("mal"), 200);
      }
    });

    test("a pause, a spent limit and an override each have their own end", async () => {
      await share("ends", hourly({ per: "30d" })).attempt({ key: "u1", cost: 2 });
      const pause = (time) => paceline.text(`pause ends --key u1 --for ${time}`);
      assert.match(await pause("1d"), /^Paused for 1d\.\n.*paused until .*\(in 1d\); spent until .*\(in 30d\)/);
      assert.match(await pause("1m"), /^A longer pause stays, until .*\(in 1d\)/);
      assert.match(await paceline.text("inspect ends"), /1 spent, 1 paused/);
      await paceline.text("resume ends --key u1");
      const lowered = await paceline.text("override ends --key u1 1 --for 2d");
      assert.match(lowered, /spent at least until its override ends, .*\(in 2d\)/);
      const { members } = await paceline.json("override ends --key u1 1 --for 40d");
      assert.equal(members[0].waitsForOverride, false);
    });

    test("a listing has the keys that a dry run would refuse, in the words of definitions and events", async () => {
      const api = share("trial", fixedWindow({ limit: 2, per: "1h", align: "first-hit", by: "user", enforce: false }));
      for (const key of ["u1", "u1", "u2"]) await api.attempt({ key });
      const { counts, keys } = (await paceline.json("inspect trial")).limiters[0];
      assert.deepEqual([counts.spent, counts.wouldRefuse, keys.length], [0, 1, 1]);
      const listing = /1 that a dry run would refuse\n {2}trial: fixed-window, align first-hit, .*would refuse/s;
      assert.match(await paceline.text("inspect trial"), listing);
    });

    test("an address that is given as a key is printed without its password", async () => {
      await share("echo", hourly()).attempt({ key: "u1" });
      for (const key of ["redis://:hunter2@h", "redis+unix:///s?pass=hunter2", ":hunter2@h --json"]) {
        assert.doesNotMatch(await paceline.text(`inspect echo --key ${key}`), /hunter/);
      }
      assert.match(await paceline.text("inspect echo --key user:ann@example.com"), /echo, user:ann@example.com:/);
    });

    test("a named limiter's pause reaches the limits that its resolver gives later, until it is ended", async () => {
      const limiters = { verbs: (_request, _client, _user, hours) => Limit.perHour(9, hours) };
      const user = (_request, id) => id;
      const options = { store, name: "shop", timeout: "1m", rememberDenials: false, user, limiters };
      const serve = fetchMiddleware(options)("verbs", () => new Response());
      const status = async (user, hours) => (await serve(new Request("http://a/"), user, hours)).status;
      let hours = 1;
      for (const end of ["resume verbs --key u1", "resume verbs --all", "reset verbs --all"]) {
        await status("u1", 1);
        await paceline.text("pause verbs --key u1 --for 1h");
        assert.deepEqual([await status("u1", ++hours), await status("u2", hours)], [429, 200], end);
        assert.deepEqual([await status("u2", ++hours), await status("u1", hours)], [200, 429], end);
        hours++;
        assert.deepEqual(await Promise.all([1, 2, 3].map(() => status("u1", hours))), [429, 429, 429], end);
        await paceline.text(end);
        assert.deepEqual([await status("u1", hours), await status("u1", ++hours)], [200, 200], end);
      }
    });

    test("a named limiter's long list is reached whole", async () => {
      const list = [1, 2, 3, 4].map((days) => Limit.perDay(days, days).name(`the limit that lasts ${days} days`));
      const options = { store, name: "shop", timeout: "1m", rememberDenials: false, user: () => "u1" };
      const serve = fetchMiddleware({ ...options, limiters: { long: list } })("long", () => new Response());
      const status = async () => (await serve(new Request("http://a/"))).status;
      assert.deepEqual([await status(), await status()], [200, 429]);
      await paceline.text("override long --key u1 the-limit-that-lasts-1-days=5");
      assert.deepEqual([await status(), await status()], [200, 429]);
      await paceline.text("reset long --key u1");
      assert.equal(await status(), 200);
    });

    test("a list's only limit has the name in its headers", async () => {
      const options = { store, name: "shop", timeout: "1m", user: () => "u1" };
      const throttle = fetchMiddleware({ ...options, limiters: { gap: [Limit.perHour(2), null] } });
      await throttle("gap", () => new Response())(new Request("http://a/"));
      const { members } = await paceline.json("inspect gap --key u1");
      assert.deepEqual(
        members.map(({ member, used }) => [member, used]),
        [["gap-1h", 1]],
      );
    });

    test("a counter is listed, read and reset", async () => {
      const hits = counter({ store, name: "hits", timeout: "1m" });
      await hits.hit("ann", "1h", 7);
      await hits.attempt("bob", 1, () => {}, "1h");
      const { counts, keys } = (await paceline.json("inspect counter:hits")).limiters[0];
      assert.deepEqual([counts.spent, keys.map(({ members }) => members[0].used)], [1, [1, 7]]);
      await paceline.fails("override hits --key ann 5", USAGE, /only be reset/);
      await paceline.text("reset hits --key ann");
      assert.deepEqual([await hits.attempts("ann"), await hits.attempts("bob")], [0, 1]);
    });

    test("a listing counts every key, and shows the top few", async () => {
      const api = share("many", hourly({ limit: 1 }));
      await Promise.all(Array.from({ length: 1500 }, (_, key) => api.attempt({ key })));
      const { counts, keys, more } = (await paceline.json("inspect many --top 3")).limiters[0];
      assert.deepEqual([counts.spent, keys.length, more], [1500, 3, 1497]);
      await paceline.text("reset many --all");
      assert.deepEqual(await api.keys(), []);
      await paceline.fails("reset many --all", NOT_FOUND, /no key has usage/);
    });
  });
}
