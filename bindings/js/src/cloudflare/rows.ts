import type { TableCall } from "../../wasm/paceline.js";
import { inTable } from "../table/errors.js";
import type { ObjectStorage } from "./platform.js";
import type { Table, Tables } from "./tables.js";

/** Sweeps fall on whole minutes, so that a busy object makes few. */
const SWEEP_GRID_MS = 60_000;
const SWEEP_ROWS = 1000;
const LONGEST_SLEEP_MS = 365 * 86_400_000;

const PRIMARY_KEYS: [Table, string][] = [
  ["states", "id"],
  ["records", "id, key"],
];

type Write = [id: string, state?: Uint8Array, expires?: number];

/** Reads and writes rows for the core's calls, and deletes those that have expired. */
export class Rows {
  readonly #storage: ObjectStorage;
  readonly #tables: Tables;
  /** The earliest `due` of the rows that the alarm has yet to be set for. */
  #earliestAdded = Infinity;

  constructor(storage: ObjectStorage, tables: Tables) {
    this.#storage = storage;
    this.#tables = tables;
  }

  /** Does a call to its end, and gives the JSON of its reply. */
  run(call: TableCall, now: number): string {
    for (;;) {
      const rows = (call.reads() as unknown[][]).flatMap((bounds) => {
        const where = bounds.length === 1 ? "id = ?" : "id > ? AND id < ? ORDER BY id LIMIT ?";
        return this.#query(`SELECT id, state FROM states WHERE ${where}`, ...bounds);
      });
      const writes: Write[] = [];
      const reply = inTable(() => call.step(rows, now, writes));
      const stored = new Set(rows.map(([id]) => id));
      for (const write of writes) this.#write(write, stored.delete(write[0]));
      if (reply !== undefined) return reply;
    }
  }

  /** Sees to it that the rows that were added are swept in time. */
  async setAlarm(now: number): Promise<void> {
    if (this.#earliestAdded === Infinity) return;
    const time = sweepTime(this.#earliestAdded, now);
    this.#earliestAdded = Infinity;
    if (time < ((await this.#storage.getAlarm()) ?? Infinity)) await this.#storage.setAlarm(time);
  }

  /** Deletes some of the rows that are no longer needed, and the whole object's storage after the last. */
  async sweep(now: number): Promise<void> {
    let next = Infinity;
    for (const [table, key] of PRIMARY_KEYS) {
      const query = (text: string, ...bindings: unknown[]) => this.#tables.query(table, text, ...bindings);
      const where = `WHERE (${key}) = (${key.replace(/\w+/g, "?")})`;
      const due = query(`SELECT expires, ${key} FROM ${table} WHERE due <= ? LIMIT ?`, now, SWEEP_ROWS);
      for (const [expires, ...id] of due) {
        query(
          `${Number(expires) > now ? `UPDATE ${table} SET due = expires` : `DELETE FROM ${table}`} ${where}`,
          ...id,
        );
      }
      for (const [time] of query(`SELECT due FROM ${table} ORDER BY due LIMIT 1`)) next = Math.min(next, Number(time));
    }
    if (next === Infinity) return this.#tables.clear();
    this.#tables.atomically(() => this.#tables.dropRecordsIfEmpty());
    await this.#storage.setAlarm(sweepTime(next, now));
  }

  #write([id, state, expires = 0]: Write, isStored: boolean): void {
    if (state === undefined) this.#query("DELETE FROM states WHERE id = ?", id);
    else if (isStored) this.#query("UPDATE states SET state = ?, expires = ? WHERE id = ?", state, expires, id);
    else {
      this.#tables.createStates();
      this.#query("INSERT OR REPLACE INTO states VALUES (?1, ?2, ?3, ?3)", id, state, expires);
      this.#earliestAdded = Math.min(this.#earliestAdded, expires);
    }
  }

  #query(query: string, ...bindings: unknown[]): unknown[][] {
    return this.#tables.query("states", query, ...bindings);
  }
}

function sweepTime(due: number, now: number): number {
  return due > now ? Math.ceil(Math.min(due, now + LONGEST_SLEEP_MS) / SWEEP_GRID_MS) * SWEEP_GRID_MS : now;
}
