// What must hold through every client, in Node.js and in Bun. Each check takes the client, a name that no other
// check has used, and ioredis clients of the servers behind it.

import assert from "node:assert/strict";
import { inspect } from "node:util";
import { chain, concurrency, distributed, slidingLog, tokenBucket } from "paceline";
import { counter } from "paceline/http";
import { redisStore } from "paceline/redis";

const ODD_KEYS = ["", "{x}", "a:b", "*", "\0\r\n", "'); redis.call('FLUSHALL') --", "ключ 🔑", '["1"]', "007", "7"];

export const share = (client, name, limiter) =>
  distributed(limiter, { store: redisStore(client), name, onError: "deny", timeout: "1m" });

/** The error of one decision through `client`, once it is clear that it holds nothing that was sent. */
export async function failureOf(client, name = "failing") {
  const limiter = share(client, name, slidingLog({ limit: 9, per: "1h", by: "user" }));
  const { granted, error } = await limiter.attempt({ key: "hunter2" });
  assert.equal(granted, false);
  assert.doesNotMatch(inspect(error, { depth: 9, showHidden: true }), /hunter2|paceline:v|redis:\/\/|http:\/\/|\["/);
  return error;
}

export const checks = {
  async "decides a chain, through a flushed script cache"(client, name, admins) {
    const limits = chain([
      tokenBucket({ limit: 1, per: "30d", burst: 2 ** 10, unit: "tokens" }),
      slidingLog({ limit: 2 ** 53 - 1, per: "1h", by: "user" }),
      concurrency({ limit: 1, by: "route" }),
    ]);
    const shared = share(client, `${name} {chain}`, limits);
    const request = { key: { user: "u", route: "/" }, cost: { tokens: 24 } };
    const left = ({ limits }) => limits.map(({ remaining }) => remaining);
    const lease = await shared.attempt(request);
    assert.ifError(lease.error);
    assert.deepEqual(left(lease), [1000, 2 ** 53 - 2, 0]);
    await Promise.all(admins.map((each) => each.script("FLUSH")));
    assert.equal((await shared.attempt(request)).reason, "limited");
    await lease.settle({ tokens: 4 });
    assert.equal(await lease.renew(), true);
    await lease.release();
    const next = await shared.attempt(request);
    assert.deepEqual(left(next), [996, 2 ** 53 - 3, 0]);
    await next.release();
  },

  async "keeps any text apart as a key, and pauses, lists and resets all keys"(client, name) {
    const shared = share(client, `${name} {keys}`, slidingLog({ limit: 1, per: "1h", by: "user" }));
    const keys = [...ODD_KEYS, ...[1, 2].map((last) => "k".repeat(60_000) + last)];
    const reasons = async () => {
      const leases = await Promise.all(keys.map((key) => shared.attempt({ key })));
      return [...new Set(leases.map(({ reason, error }) => error?.message ?? reason))];
    };
    assert.deepEqual(await reasons(), [undefined]);
    assert.deepEqual(await reasons(), ["limited"]);
    assert.equal(new Set(await shared.keys()).size, keys.length);
    assert.equal(await shared.pause("1h"), true);
    assert.deepEqual(await reasons(), ["paused"]);
    assert.equal(await shared.reset(), true);
    assert.deepEqual(await reasons(), [undefined]);
  },

  async "counts hits with no race"(client, name) {
    const hits = counter({ store: redisStore(client), name, timeout: "1m" });
    const tries = await Promise.all(Array.from({ length: 40 }, () => hits.attempt("a", 5, () => {}, "1h")));
    assert.equal(tries.filter(Boolean).length, 5);
    assert.deepEqual([await hits.hit("a", "1ms"), await hits.attempts("a")], [6, 6]);
    assert.ok((await hits.availableIn("a")) > 3000);
    await hits.clear("a");
    assert.deepEqual([await hits.attempts("a"), await hits.availableIn("a")], [0, 0]);
  },

  async "passes on the server's errors, without the command"(client, name, admins) {
    const faults = [
      [/OOM command not allowed/, ["CONFIG", "SET", "maxmemory"], "1", "0"],
      [/NOPERM .*permissions to run/, ["ACL", "SETUSER", "default"], "-evalsha", "+evalsha"],
      [/NOPERM .*permissions to access/, ["ACL", "SETUSER", "default"], "resetkeys", "allkeys"],
    ];
    for (const [message, command, broken, mended] of faults) {
      await Promise.all(admins.map((admin) => admin.call(...command, broken)));
      try {
        assert.match((await failureOf(client, `${name} failing`)).message, message);
      } finally {
        await Promise.all(admins.map((admin) => admin.call(...command, mended)));
      }
    }
  },
};
