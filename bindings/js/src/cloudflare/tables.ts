// Which tables an object has. `docs/reference/rows.md` gives the format.

import { StoreError } from "../shared/store.js";
import type { ObjectStorage } from "./platform.js";

const FORMAT_VERSION = 2;

/** Writing to an index costs a row, so `due` follows `expires` only when a sweep finds the row still needed. */
const STATES = `
  CREATE TABLE states (id TEXT PRIMARY KEY, state BLOB, expires INTEGER, due INTEGER) WITHOUT ROWID;
  CREATE INDEX states_by_due ON states (due);`;

/** `records` is the table of format 1, which stays until its last row is carried over or has expired. */
export type Table = "states" | "records";

export class Tables {
  readonly #storage: ObjectStorage;
  #found: Set<unknown> | undefined;

  constructor(storage: ObjectStorage) {
    this.#storage = storage;
  }

  has(table: Table): boolean {
    this.#found ??= this.#find();
    return this.#found.has(table);
  }

  /** Gives each row as a list of columns. A table that does not exist has none. */
  query(table: Table, query: string, ...bindings: unknown[]): unknown[][] {
    if (!this.has(table)) return [];
    const rows = this.#storage.sql.exec(query, ...bindings).toArray();
    return rows.map((row) => Object.values(row).map((it) => (it instanceof ArrayBuffer ? new Uint8Array(it) : it)));
  }

  /** It is left to the first write, so that reads leave an unused object empty. */
  createStates(): void {
    if (this.has("states")) return;
    const format = this.has("records") ? "DELETE FROM format" : "CREATE TABLE format (version INTEGER)";
    this.#storage.sql.exec(`${format}; INSERT INTO format VALUES (${FORMAT_VERSION}); ${STATES}`);
    this.#found?.add("states");
  }

  dropRecordsIfEmpty(): void {
    if (!this.has("records") || this.query("records", "SELECT 1 FROM records LIMIT 1").length > 0) return;
    this.createStates();
    this.#storage.sql.exec("DROP TABLE records");
    this.#found?.delete("records");
  }

  /** Makes all of an act's writes or none. */
  atomically<Result>(act: () => Result): Result {
    try {
      return this.#storage.transactionSync(act);
    } catch (error) {
      // The rollback may have changed which tables there are.
      this.#found = undefined;
      throw error;
    }
  }

  /** Leaves nothing, even of a format that cannot be read. */
  async clear(): Promise<void> {
    this.#found = undefined;
    // Before the compatibility date 2026-02-24, `deleteAll` leaves the alarm.
    await Promise.all([this.#storage.deleteAlarm(), this.#storage.deleteAll()]);
  }

  #find(): Set<unknown> {
    const { sql } = this.#storage;
    const listed = sql.exec("SELECT name FROM sqlite_master WHERE name IN ('format', 'states', 'records')").toArray();
    const found = new Set(listed.map(({ name }) => name));
    if (found.size === 0) return found;
    const version = found.has("format") ? sql.exec("SELECT * FROM format").toArray()[0]?.version : undefined;
    if (typeof version === "number" && version > FORMAT_VERSION) {
      throw new StoreError(
        "store-newer",
        `the Durable Object has format version ${version}, newer than the version ${FORMAT_VERSION} that this release reads`,
      );
    }
    if (version === FORMAT_VERSION ? found.has("states") : version === 1 && found.has("records")) return found;
    throw new StoreError("store-damaged", "a table in the Durable Object is damaged");
  }
}
