// From Lua 5.3 on, whole numbers are 64-bit integers, whose products wrap round.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, test } from "node:test";
import { chain, distributed, ManualClock, slidingLog, tokenBucket } from "paceline";
import { redisStore } from "paceline/redis";
import { testAgainstCore, testPlansAgainstCore } from "./support/differential.js";
import { startLua } from "./support/lua.js";
import { START } from "./support/rig.js";
import { DIRECT, dump, everyRule, load, readFixture, remaining } from "./support/state.js";
import { startValkey } from "./support/valkey.js";

const valkey = await startValkey();
const client = await valkey.connect();
const script = await readFile(new URL(import.meta.resolve("paceline/paceline.lua")), "utf8");
const lua = startLua(script, client);
after(() => Promise.all([lua.stop(), valkey.stop()]));

const subject = {
  seeds: 2,
  limits: [7, 1_000_003, 999_999_999_989, 2 ** 49 - 1],
  start: START,
  storeFor: (clock, shards) => redisStore(lua, { clock, shards }),
};
testAgainstCore(subject);
testPlansAgainstCore(subject);

test("both kinds of Lua store the same bytes, from version 1 and in pages too", async () => {
  const outcomes = [];
  for (const server of [client, lua]) {
    await client.flushall();
    await load(client, await readFixture("v1"));
    const clock = new ManualClock(START + 20_000);
    const share = (name, limiter) => distributed(limiter, { ...DIRECT, store: redisStore(server, { clock }), name });
    const old = await share("every rule", everyRule(clock)).attempt({ key: "u1" });
    const rate = { limit: 2 ** 49, per: "30d", clock };
    const long = share("long", chain([slidingLog(rate), tokenBucket(rate)]));
    const leases = [];
    for (let count = 0; count < 100; count++, clock.advance(1)) leases.push(await long.attempt(2 ** 42));
    await leases[3].settle(5);
    outcomes.push([remaining(old), (await long.attempt(2 ** 49)).retryAfterMs, await dump(client)]);
  }
  assert.deepEqual(outcomes[1], outcomes[0]);
});
