// One of the processes of races.test.js. Its arguments are the store, the name and the number of attempts.

import { once } from "node:events";
import { Redis } from "ioredis";
import { chain, distributed, fixedWindow, slidingLog, tokenBucket } from "paceline";
import { redisStore } from "paceline/redis";
import { sqliteStore } from "paceline/sqlite";

export function share(address, name) {
  const client = address.startsWith("redis:") ? new Redis(address) : undefined;
  const store = client === undefined ? sqliteStore(address.slice("sqlite:".length)) : redisStore(client);
  const limits = chain([
    slidingLog({ limit: 200, per: "1h", by: "user" }),
    tokenBucket({ limit: 100, per: "30d", burst: 100_000, unit: "tokens" }),
    fixedWindow({ limit: 1000, per: "1h", align: "first-hit" }),
  ]);
  return {
    shared: distributed(limits, { store, name, timeout: "30s" }),
    close: () => (client ?? store).disconnect?.(),
  };
}

if (import.meta.main) {
  const [address, name, attempts] = process.argv.slice(2);
  const { shared } = share(address, name);
  console.log("ready");
  await once(process.stdin, "data");
  let granted = 0;
  for (let made = 0; made < attempts; made++) {
    const lease = await shared.attempt({ key: "ann", cost: { tokens: 7 } });
    if (lease.degraded) throw lease.error;
    granted += lease.granted;
  }
  console.log(granted);
  process.exit();
}
