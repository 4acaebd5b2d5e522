import * as paceline from "paceline";
import * as cloudflare from "paceline/cloudflare";
import { startWorker } from "../../runtimes/support/workerd.js";

/** In the year 2096, so that no alarm comes due by itself. It is a whole number of days. */
export const START = 4_000_060_800_000;

/** Starts workerd. The stores that it gives run in Node, and their objects in workerd on a manual clock. */
export async function startObjects(config = new URL("../workers/objects.jsonc", import.meta.url), overrides = {}) {
  const worker = await startWorker(config, overrides);
  const post = (path, object, now, body = "null") =>
    worker.fetch(`${path}?${new URLSearchParams({ object, now })}`, { method: "POST", body });
  const ask = async (...request) => {
    const response = await post(...request);
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  };

  /** `calls` is given the object and the rows read and written of each call. */
  function store(clock, options, calls = [], { durableObjectStore } = cloudflare) {
    const get = (object) => ({
      async fetch(_, { body }) {
        const response = await post("/call", object, clock.now(), body);
        const [read, written] = ["rowsRead", "rowsWritten"].map((name) => Number(response.headers.get(name)));
        calls.push({ object, read, written });
        return response;
      },
    });
    return durableObjectStore({ idFromName: (name) => name, get }, options);
  }

  return {
    worker,
    store,
    post,
    sql: (object, query) => ask("/sql", object, 0, JSON.stringify(query)),
    /** The statements that would build an object's tables. */
    async dump(object) {
      const query = (text) => ask("/sql", object, 0, JSON.stringify(text));
      const schema = await query(
        "SELECT name, sql FROM sqlite_master WHERE tbl_name IN ('format', 'states', 'records')",
      );
      const statements = schema.map(({ sql }) => sql);
      for (const { name } of schema.filter(({ sql }) => sql.startsWith("CREATE TABLE"))) {
        const columns = await query(`SELECT name FROM pragma_table_info('${name}')`);
        const values = columns.map((column) => `quote(${column.name})`).join(" || ', ' || ");
        const rows = await query(`SELECT ${values} AS row FROM ${name}`);
        statements.push(...rows.map(({ row }) => `INSERT INTO ${name} VALUES (${row})`));
      }
      return statements;
    },
    /** These two give the time of the alarm, or null. */
    alarmOf: (object) => ask("/get-alarm", object, 0),
    sweep: (object, now) => ask("/alarm", object, now),
    /** Limiters with one name and clock, of one release's exports. A failure of the store shows as a denial. */
    named(name, { shards = 1, start = START, release = { ...paceline, ...cloudflare } } = {}) {
      const clock = new release.ManualClock(start);
      const calls = [];
      const shared = store(clock, { shards }, calls, release);
      const share = (limiter, options) => {
        const result = release.distributed(limiter, {
          store: shared,
          name,
          onError: "deny",
          timeout: "1d",
          ...options,
        });
        result.on("store-error", () => {});
        return result;
      };
      return { clock, calls, share, store: shared, object: `limiter/0/${name}` };
    },
  };
}
