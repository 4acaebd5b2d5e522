import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { distributed, ManualClock } from "paceline";
import { sqliteStore } from "paceline/sqlite";

export const START = 4_000_060_800_000;

const folder = mkdtempSync(join(tmpdir(), "paceline-sqlite-"));
process.on("exit", () => rmSync(folder, { recursive: true, force: true }));

let files = 0;

/** The path of a file that does not exist yet. */
export const newFile = () => join(folder, `${files++}.db`);

/** Limiters with one name, store and clock. A failure of the store shows as a denial. */
export function open(file = newFile(), clock = new ManualClock(START)) {
  const store = sqliteStore(file, { clock });
  function share(limiter, options) {
    const shared = distributed(limiter, { store, name: "api", onError: "deny", timeout: "1d", ...options });
    shared.on("store-error", () => {});
    return shared;
  }
  return { file, clock, store, share };
}

/** Runs statements on a connection of their own, and gives the rows of the last, each as a list. */
export function sql(file, ...statements) {
  const database = new DatabaseSync(file);
  try {
    return statements.map((statement) => database.prepare(statement).all().map(Object.values)).at(-1);
  } finally {
    database.close();
  }
}

const HITS = {
  name: "hits",
  limits: [{ id: "sliding-log.key..", policy: "slidingLog", options: { limit: 1000, per: 60_000, by: "key" } }],
};

/** Charges a key by a call to the store itself, and gives its count. */
export async function hit(store, key = "a") {
  const { readings } = await store.run(HITS, { type: "decide", keys: [key], costs: [1] });
  return 1000 - readings[0].remaining;
}

/** A call that writes nothing. */
export const read = async (store) =>
  1000 - (await store.run(HITS, { type: "statistics", keys: ["a"] })).readings[0].remaining;
