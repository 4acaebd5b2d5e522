// No error quotes a connection string or a user's key.

import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import { chain, distributed, fixedWindow, pacer, partitioned, tokenBucket } from "paceline";
import { durableObjectStore } from "paceline/cloudflare";
import { counter } from "paceline/http";
import { redisStore } from "paceline/redis";

const SECRET = "hunter2";
const bucket = (options) => tokenBucket({ limit: 1, per: "1h", ...options });
const client = { eval: assert.fail, evalsha: assert.fail };
const share = (options) => distributed(bucket(), { store: redisStore(client), name: "api", ...options });

async function assertFailsWithoutSecret(call, text) {
  await assert.rejects(
    async () => call(text),
    (error) => {
      assert.ok(error.code ?? error.reason, `${call} failed by accident: ${error.stack}`);
      assert.ok(!error.message.includes(SECRET), `${call}: ${error.message}`);
      if (error.name !== "LimitError") assert.doesNotMatch(inspect(error, { depth: 9 }), new RegExp(SECRET));
      return true;
    },
    String(call),
  );
}

test("a connection string is not quoted, wherever it is given by mistake", async () => {
  const calls = [
    (text) => redisStore(text),
    (text) => redisStore({ url: text }),
    (text) => redisStore(client, text),
    (text) => redisStore(client, { shards: text }),
    (text) => redisStore(client, { clock: text }),
    (text) => redisStore(client, { prefix: `${text}{}` }),
    (text) => redisStore(client, { [text]: true }),
    (text) => durableObjectStore(text),
    (text) => distributed(text, {}),
    (text) => distributed(bucket(), text),
    (text) => share({ store: text }),
    (text) => share({ name: text.padEnd(2000, "x") }),
    (text) => share({ timeout: text }),
    (text) => share({ onError: text }),
    (text) => bucket({ limit: text }),
    (text) => bucket({ per: text }),
    (text) => bucket({ queue: text }),
    (text) => bucket({ [text]: 1 }),
    (text) => bucket({ [text]: [] }),
    (text) => fixedWindow({ limit: 1, per: "1s", align: text }),
    (text) => pacer(text),
    (text) => chain([text]),
    (text) => bucket({ by: text }).attempt({ key: { other: "a" } }),
    (text) => bucket({ unit: text }).attempt({ cost: { other: 1 } }),
    (text) => bucket({ name: text }).wait(2),
    (text) => bucket().pause(text),
    (text) => counter(text),
  ];
  const texts = [
    `redis://default:${SECRET}@127.0.0.1:1`,
    `https://127.0.0.1:1/?_token=${SECRET}`,
    `default:${SECRET}${"x".repeat(70)}@127.0.0.1:1`,
    `127.0.0.1:1,Password=${SECRET}`,
  ];
  for (const call of calls) for (const text of texts) await assertFailsWithoutSecret(call, text);
  assert.throws(() => bucket({ per: texts[0] }), /"per" must be .*; got a URL or connection string$/);
  assert.throws(() => bucket({ per: "1:30" }), /got "1:30"$/);
});

test("a key or a token is not quoted", async () => {
  const full = (limiter) => {
    limiter.attempt({ key: "first" });
    return limiter;
  };
  const keys = { max: 1, whenFull: "deny" };
  const calls = [
    (key) => redisStore(key),
    (key) => redisStore(client, key),
    (key) => bucket({ by: "user" }).attempt(key),
    (key) => bucket({ by: "user" }).reset(key),
    (key) => bucket({ by: "user" }).statistics(key),
    (key) => bucket({ by: "user" }).attempt({ key: Symbol(key) }),
    (key) => bucket({ by: "user" }).attempt({ key: [key] }),
    (key) => bucket({ by: "user" }).attempt({ key: { team: key } }),
    (key) => bucket().attempt({ key }),
    (key) => full(bucket({ by: "user", keys })).pause("1s", { key }),
    (key) => full(partitioned({ by: "user", keys, create: () => bucket() })).pause("1s", { key }),
  ];
  for (const call of calls) await assertFailsWithoutSecret(call, SECRET);
});
