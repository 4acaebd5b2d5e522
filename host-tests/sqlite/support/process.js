// Another process on a file: `node process.js JOB FILE`. It starts when it has a message, and reports by messages.

import { once } from "node:events";
import { writeSync } from "node:fs";
import { chain, distributed, slidingLog, tokenBucket } from "paceline";
import { sqliteStore } from "paceline/sqlite";

const [job, file] = process.argv.slice(2);
const store = sqliteStore(file);
const share = (limiter) => distributed(limiter, { store, name: "api", onError: "deny", timeout: "1m" });
const daily = (limit, by) => tokenBucket({ limit: 1, per: "1000d", burst: limit, by });

const jobs = {
  async race() {
    const limiter = share(chain([slidingLog({ limit: 40, per: "1d", by: "user" }), daily(150)]));
    const outcomes = [];
    for (let at = 0; at < 150; at++) {
      const key = at % 2 ? "busy" : `${at % 10}`;
      const { granted, error } = await limiter.attempt({ key });
      if (granted || error) outcomes.push(error?.message ?? key);
    }
    return outcomes;
  },
  /** Prints a dot for each grant, until it is killed. */
  async flood() {
    const limiter = share(chain([daily(1e6, "user"), daily(1e6)]));
    for (;;) {
      const leases = await Promise.all(["a", "b", "c", "d"].map((key) => limiter.attempt({ key })));
      writeSync(1, leases.map(({ granted }) => (granted ? "." : "!")).join(""));
    }
  },
  async unprivileged() {
    const limiter = share(daily(1));
    limiter.on("store-error", () => {});
    // Permissions do not bind root.
    if (process.getuid() === 0) process.setuid(65534);
    const { code, message } = (await limiter.attempt()).error;
    return { code, message };
  },
};

process.send("ready");
await once(process, "message");
process.send(await jobs[job]());
await store.close();
process.disconnect();
