import type { Transaction } from "../../wasm/paceline.js";
import { flatten } from "../input/options.js";
import { type PerLimit, type SharedLimit, StoreError, type StoreReading } from "../shared/store.js";
import { wasm } from "../wasm/instance.js";
import { damaged, type Rows } from "./rows.js";

const NO_RECORD = new Uint8Array();

/** A limit's row, and its place in the core. */
interface Place {
  readonly id: string;
  readonly key: string;
  readonly at: number;
  isStored: boolean;
}

/** The records of one operation, between their rows and the core. Its user frees `core`. */
export class Records {
  readonly core: Transaction;
  readonly #rows: Rows;
  /** For each limit; `null` if it is left out. */
  readonly #places: (Place | null)[] = [];
  #added = 0;

  constructor(rows: Rows, now: number, lastSerial: bigint) {
    this.#rows = rows;
    this.core = new (wasm().Transaction)(now, lastSerial);
  }

  add(limit: SharedLimit, key: string | null, cost: number | null, dropsUnreadable: boolean): void {
    const place = key === null ? null : { id: limit.id, key, at: this.#added++, isStored: false };
    this.#places.push(place);
    if (place === null) return;
    try {
      this.#read(limit, place, cost);
    } catch (error) {
      const { code, message } = error as StoreError;
      if (code !== "store-damaged" && code !== "store-newer") throw error;
      if (!dropsUnreadable) throw new StoreError(code, `${message} (limit "${limit.id}")`);
      this.#rows.delete(place.id, place.key);
      this.#read(limit, place, cost);
    }
  }

  /** Visits the limits that have a value and a record, by their places in the core. */
  each<Value>(values: PerLimit<Value>, visit: (at: number, value: Value) => void): void {
    for (const [index, place] of this.#places.entries()) {
      const value = values[index] ?? null;
      if (place !== null && value !== null) visit(place.at, value);
    }
  }

  readings(): PerLimit<StoreReading> {
    return this.#places.map((place) => {
      if (place === null) return null;
      const [remaining = 0, resetMs = 0, waitMs = 0, isPaused] = this.core.position(place.at);
      return { remaining, resetMs, waitMs, ...(isPaused === 1 && { reason: "paused" }) };
    });
  }

  save(): void {
    for (const place of this.#places) if (place !== null) this.#write(place);
  }

  /** All that a read saves: usage that was converted to changed numbers, so that its hint holds for the retry. */
  saveConverted(): void {
    for (const place of this.#places) if (place?.isStored) this.#write(place);
  }

  #write({ id, key, at }: Place): void {
    const state = this.core.saved(at);
    if (state !== undefined) this.#rows.put(id, key, { state, expires: this.core.expires });
  }

  #read({ policy, options }: SharedLimit, place: Place, cost: number | null): void {
    const row = this.#rows.get(place.id, place.key);
    place.isStored = row !== undefined;
    const saved = row?.state instanceof ArrayBuffer ? new Uint8Array(row.state) : NO_RECORD;
    if (place.isStored && saved.length === 0) throw damaged("a record");
    this.core.add(policy, flatten(options), saved, cost ?? -1);
  }
}
