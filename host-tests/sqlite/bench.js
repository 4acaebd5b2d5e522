// Decisions a second on one file, from one process and from several at once.

import { fork } from "node:child_process";
import { once } from "node:events";
import { chain, distributed, slidingLog, tokenBucket } from "paceline";
import { sqliteStore } from "paceline/sqlite";
import { newFile } from "./support/files.js";

const SECONDS = 2;
const bucket = (per) => tokenBucket({ limit: 1e9, per, by: "user" });
const LIMITERS = {
  "one bucket": () => bucket("1s"),
  "three buckets": () => chain(["1s", "1m", "1h"].map(bucket)),
  "a log of up to 100": () => slidingLog({ limit: 100, per: "1s", by: "user" }),
};

async function decide({ file, limiter, together }) {
  const shared = distributed(LIMITERS[limiter](), { store: sqliteStore(file), name: "api", rememberDenials: false });
  let made = 0;
  for (const end = Date.now() + SECONDS * 1000; Date.now() < end; ) {
    const leases = await Promise.all(
      Array.from({ length: together }, () => shared.attempt({ key: `${made++ % 1000}` })),
    );
    for (const { error } of leases) if (error) throw error;
  }
  return made;
}

if (process.send) process.send(await decide(JSON.parse(process.argv[2])), () => process.exit());
else {
  console.log("| Limiter, over 1,000 keys | One call at a time | 64 at a time | Four processes, one at a time |");
  for (const limiter of Object.keys(LIMITERS)) {
    const rates = [];
    for (const [processes, together] of [
      [1, 1],
      [1, 64],
      [4, 1],
    ]) {
      const job = JSON.stringify({ file: newFile(), limiter, together });
      const counts = await Promise.all(
        Array.from({ length: processes }, () => once(fork(import.meta.filename, [job]), "message")),
      );
      rates.push(Math.round(counts.reduce((sum, [made]) => sum + made, 0) / SECONDS));
    }
    console.log(`| ${limiter} | ${rates.join(" | ")} |`);
  }
}
