// Logs that invite a wrong reading give the right figures, or an error that says what to do.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { closeSync, linkSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { COMMAND, combined, folder, iso, json, lines, run, START, save, stamp } from "./logs.js";

const REPLAY = "replay --limit 5/1m";
const requests = Array.from({ length: 20 }, (_, at) => ({
  at,
  time: START + at * 1000,
  address: at % 2 ? "2001:db8::1" : "203.0.113.1",
}));
const each = (line) => lines(requests, line);
const objects = (object) => each((it) => JSON.stringify({ time: it.time, ...object(it) }));
const rows = (header, cells) => `${header}\n${each((it) => cells(it).join())}`;
const proxied = (extras) => each((it) => `${combined({ ...it, address: "127.0.0.1", user: "bob" })} ${extras(it)}`);
const startUp = (object) => `${JSON.stringify({ time: START, ...object })}\n`;

const forwarded = proxied((it) => `0.01 "example.com" "10.0.0.5:8080" "192.0.2.${it.at}, ${it.address}"`);
const twoHeaders = proxied((it) => `"192.0.2.9" "${it.address}"`);
const twoAddresses = objects((it) => ({ edge: { ip: "10.0.0.1" }, peer: { ip: it.address }, user: "bob" }));
const twoIds = objects((it) => ({ req: { id: it.at, user: { id: it.address } } }));
const twoTimes = rows("logged,time_ms,ip,finished", (it) => [iso(it.time), 30, it.address, iso(it.time + 9)]);
const elapsed = (decimals) => rows("time,ip", (it) => [`${40_000 + it.at}${decimals}`, it.address]);
const noise = (count) => "starting\n".repeat(count) + each(combined);

const readable = {
  "X-Forwarded-For among other fields": [forwarded, " --trust-proxy 1"],
  "a named X-Forwarded-For": [twoHeaders, " --trust-proxy 1 --forwarded-for forwarded-for-2"],
  "a header that a public client made up": [each((it) => `${combined(it)} "192.0.2.${it.at}"`)],
  "a log shipper's address": [objects((it) => ({ agent: { ip: "10.0.0.9" }, source: { ip: it.address } }))],
  "an address at start-up": [startUp({ cache: { ip: "10.0.0.5" } }) + objects((it) => ({ client: it.address }))],
  "a named address": [twoAddresses, " --address peer.ip"],
  "a key by its path": [twoIds, " --key req.user.id"],
  "Compose with other messages": [
    each((it) => `web-1 | ${combined(it)}\nweb-1 | ${stamp(it.time)} [7] [INFO] Booting "app"`),
  ],
  grep: [each((it) => `access.log.${it.at % 3}:${combined(it)}`)],
  "grep -n": [each((it) => `access.log:${1990 + it.at}:${combined(it)}`)],
  "zeros from a truncation": ["\0".repeat(500) + each(combined)],
  "a named time": [twoTimes, " --time logged"],
  "elapsed seconds": [elapsed(""), " --time-unit s"],
  "mostly other lines": [noise(30), " --skip-unreadable"],
};

for (const [name, [input, options = ""]] of Object.entries(readable)) {
  test(name, () => {
    const { requests, seenClients, clients } = json(REPLAY + options, input);
    const refused = clients.map(({ key, refused }) => `${key} ${refused}`);
    assert.deepEqual([requests, seenClients, refused], [20, 2, ["2001:db8::/56 5", "203.0.113.1 5"]]);
  });
}

test("a zone in a column or in the header holds for times that have none of their own", () => {
  for (const [header, cells, first] of [
    ["time,tz", "2027-07-01 12:00:00,+02:00", "10:00"],
    ["date,time,Time Zone", "2027-07-01,12:00:00,Europe/Berlin", "10:00"],
    ["time,utc_offset", "2027-07-01 12:00:00,UTC-05:30", "17:30"],
    ["Time (PDT)", "2027-07-01 12:00:00", "19:00"],
    ["Time [America/New_York]", "2027-07-01 12:00:00", "16:00"],
    ["time_cest", "2027-07-01 12:00:00", "10:00"],
    ["Time (CEST)", "46569.500000", "10:00"],
    ["time,tz", "2027-07-01T12:00:00Z,+02:00", "12:00"],
    ["time,tz", "1814443200,+02:00", "12:00"],
    ["Time (UTC),timezone", "2027-07-01 12:00:00,Europe/Berlin", "12:00"],
    ["time,zone,offset", "2027-07-01 12:00:00,us-east-1,10", "12:00"],
  ]) {
    assert.equal(json(REPLAY, `${header},ip\n${cells},::1\n`).first, `2027-07-01T${first}:00Z`, header);
  }
  assert.match(run(REPLAY, "Time (CST),ip\n2027-07-01 12:00:00,::1\n").stderr, /no sure offset/);
});

test("a short year's place shows where the date changes, or else is asked for", () => {
  const log = (...dates) => `time,ip\n${dates.map((date) => `${date} 12:00:00,::1\n`).join("")}`;
  const firstDay = (...dates) => json(REPLAY, log(...dates)).first.slice(0, 10);
  assert.equal(firstDay("27/01/02", "27/01/03"), "2027-01-02");
  assert.equal(firstDay("25/01/27", "26/01/27"), "2027-01-25");
  assert.deepEqual([firstDay("13/01/27"), firstDay("25.01.27")], ["2027-01-13", "2027-01-25"]);
  assert.match(run(REPLAY, log("27/01/02")).stderr, /--date-order/);
});

const doubtful = [
  [each(combined), " --trust-proxy 1", /no X-Forwarded-For/],
  [proxied((it) => `4${it.at} 0.001 10.0.0.5:80`), " --trust-proxy 1", /no X-Forwarded-For/],
  [proxied(() => '"-"'), " --trust-proxy 1", /no line has an address in its X-Forwarded-For/],
  [twoHeaders, " --trust-proxy 1", /forwarded-for-1, forwarded-for-2. Name one with --forwarded-for/],
  [forwarded, "", /line 1: .*share one count. Give --trust-proxy/],
  [twoAddresses, "", /edge.ip, peer.ip. Name one with --address/],
  [twoIds, " --key id", /req.id, req.user.id. Name one with --key/],
  [twoTimes, "", /logged, finished. Name one with --time/],
  [rows("date,time_ms,ip", (it) => ["2027-01-13", 30, it.address]), "", /time_ms, date. Name one with --time/],
  [elapsed(""), "", /"40000" .*--time-unit/],
  [elapsed(".123456"), "", /"40000.123456" .*--time-unit/],
  [noise(30), "", /30 of 50 lines are unreadable.*--skip-unreadable/],
  [rows("time,ip", (it) => [it.at < 5 ? "soon" : it.time, it.address]), "", /5 of 20 requests .* line 2/],
  [`${rows("time,ip", (it) => [it.time, it.address])}ip,time\n`, "", /line 22 is a header with other columns/],
  [`time,ip,note\n${START},::1,a\n${START},::1,"b\n${"c\n".repeat(600_000)}`, "", /quote on line 3 .* 1 MiB/],
];

for (const [input, options, message] of doubtful) {
  test(`${message.source}${options}`, () => {
    for (const verb of [REPLAY, "suggest --refuse 1%"]) {
      const { status, stdout, stderr } = run(verb + options, input);
      assert.match(stderr, message);
      assert.deepEqual([status, stdout], [3, ""]);
    }
  });
}

test("a proxy or a doubtful address does not matter to requests that have their key", () => {
  for (const log of [forwarded, twoAddresses]) assert.equal(json(`${REPLAY} --key user`, log).refused, 15);
});

test("a limit that was sized from one client says so", () => {
  const { stdout } = run("suggest --refuse 0% --trust-proxy false", forwarded);
  assert.match(stdout, /is 20\/1m, going by 1 client\..*All requests are from one client/s);
});

test("a dry run lists whom it would refuse", () => {
  const definition = { policy: "fixed-window", limit: 5, per: "1m", by: "client", enforce: false };
  const line = `replay --limiter ${save("dry.json", JSON.stringify(definition))} --html dry.html`;
  assert.deepEqual(json(line, each(combined)).dryRunClients, json(REPLAY, each(combined)).clients);
  assert.match(run(line, each(combined)).stdout, /Would refuse.*203\.0\.113\.1 +5/s);
  assert.match(readFileSync(join(folder, "dry.html"), "utf8"), /class="dry".*Would refuse.*203\.0\.113\.1/s);
});

test("no output replaces a log or a definition, under any name", () => {
  const log = join(folder, save("kept.log", each(combined)));
  linkSync(log, join(folder, "linked.log"));
  const limiter = save("kept.json", '{"policy":"fixed-window","limit":5,"per":"1m"}');
  for (const line of [
    `${REPLAY} --html kept.log`,
    "suggest --refuse 1% - --save kept.log",
    `${REPLAY} kept.log --html linked.log`,
    `replay --limiter ${limiter} --html ${limiter}`,
    "suggest --refuse 1% --save new --html ./new",
  ]) {
    const input = openSync(log);
    const { status, stderr } = spawnSync(COMMAND, line.split(" "), { cwd: folder, stdio: [input], encoding: "utf8" });
    closeSync(input);
    assert.match(stderr, /would be overwritten/, line);
    assert.deepEqual([status, readFileSync(log, "utf8")], [2, each(combined)]);
  }
});
