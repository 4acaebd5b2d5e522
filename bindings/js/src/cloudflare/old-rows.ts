import { StoreError } from "../shared/store.js";
import { wasm } from "../wasm/instance.js";
import type { Rows } from "./rows.js";
import type { Tables } from "./tables.js";

const PAGE_KEYS = 500;

interface Carrying {
  readonly now: number;
  readonly isReadable: boolean;
  readonly dropsUnreadable: boolean;
}

/** The rows of format 1, one for each member and key. They are handed to the core a key at a time, and deleted. */
export class OldRows {
  readonly #tables: Tables;
  readonly #rows: Rows;
  /** The members' ids as JSON. None is ever added. */
  #ids: string | undefined;

  constructor(tables: Tables, rows: Rows) {
    this.#tables = tables;
    this.#rows = rows;
  }

  /** Carries these keys over, in the caller's transaction. */
  carry(keys: Iterable<string>, { now, isReadable, dropsUnreadable }: Carrying): void {
    for (const key of this.#tables.has("records") ? keys : []) {
      this.#ids ??= JSON.stringify(this.#findIds());
      // The primary key starts with the id, so a key is found by naming them all.
      const from = "FROM records WHERE id IN (SELECT value FROM json_each(?)) AND key = ?";
      const rows = this.#query(`SELECT id, state, expires ${from} ORDER BY id`, this.#ids, key);
      if (rows.length === 0) continue;
      const call = wasm().TableCall.carry(key, isReadable, rows, dropsUnreadable);
      try {
        this.#rows.run(call, now);
      } finally {
        call.free();
      }
      this.#query(`DELETE ${from}`, this.#ids, key);
      this.#tables.dropRecordsIfEmpty();
    }
  }

  /** For a call that names no key by its text. A key that cannot be read stays, and fails only its own calls. */
  async carryAll(carrying: Carrying): Promise<void> {
    const page = "SELECT id, key FROM records WHERE (id, key) > (?, ?) ORDER BY id, key LIMIT ?";
    for (let after: unknown[] | undefined = ["", ""]; after !== undefined; ) {
      const rows = this.#query(page, ...after, PAGE_KEYS);
      for (const [, key] of rows) {
        try {
          this.#tables.atomically(() => this.carry([key as string], { ...carrying, isReadable: false }));
        } catch (error) {
          if (!(error instanceof StoreError)) throw error;
        }
      }
      after = rows.at(-1);
      await this.#rows.setAlarm(carrying.now);
    }
  }

  #findIds(): unknown[] {
    const ids: unknown[] = [""];
    for (const id of ids)
      ids.push(...this.#query("SELECT id FROM records WHERE id > ? ORDER BY id LIMIT 1", id).flat());
    return ids;
  }

  #query(query: string, ...bindings: unknown[]): unknown[][] {
    return this.#tables.query("records", query, ...bindings);
  }
}
