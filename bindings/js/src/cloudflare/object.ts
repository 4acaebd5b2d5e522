import { StoreError } from "../shared/store.js";
import { inTable } from "../table/errors.js";
import { wasm } from "../wasm/instance.js";
import { type Answer, MESSAGE_VERSION, type Message, type Success } from "./messages.js";
import { OldRows } from "./old-rows.js";
import type { ObjectStorage } from "./platform.js";
import { Rows } from "./rows.js";
import { Tables } from "./tables.js";

/**
 * The Durable Object behind `durableObjectStore`. Export it from a Worker, and bind it with SQLite storage.
 * Limiters send their definitions with each call, so one class serves them all.
 */
export class LimiterObject {
  readonly #tables: Tables;
  readonly #rows: Rows;
  readonly #oldRows: OldRows;

  constructor({ storage }: { readonly storage: ObjectStorage }) {
    this.#tables = new Tables(storage);
    this.#rows = new Rows(storage, this.#tables);
    this.#oldRows = new OldRows(this.#tables, this.#rows);
  }

  /** The runtime holds the response back until what was written is safely stored. */
  async fetch(request: Request): Promise<Response> {
    let answer: Answer<unknown>;
    try {
      // The error of text that is no JSON would quote it.
      answer = await this.#run((await request.json().catch(() => null)) as Message);
    } catch (cause) {
      const { code, message } = cause instanceof StoreError ? cause : failureOf(cause);
      answer = { error: { code, message } };
    }
    return Response.json(answer);
  }

  alarm(): Promise<void> {
    return this.#rows.sweep(Date.now());
  }

  async #run(message: Message): Promise<Success<unknown>> {
    if (message?.version > MESSAGE_VERSION) {
      throw new StoreError("store-newer", "the Worker has a newer release of Paceline than the Durable Object");
    }
    if (message?.version !== MESSAGE_VERSION) {
      throw new StoreError("store-unusable", "the request must be one that durableObjectStore sent");
    }
    const { TableCall } = wasm();
    const [now, isReadable] = [Date.now(), message.readableKeys === true];
    // The object's own name stands for the limiter's.
    const call = inTable(() => new TableCall("", JSON.stringify(message), isReadable));
    try {
      const operation = "count" in message ? message.count : message.operation;
      const given = "key" in operation ? [operation.key] : "keys" in operation ? operation.keys : undefined;
      const keys = given?.filter((key) => key !== null) ?? [];
      const carrying = { now, isReadable, dropsUnreadable: operation.type === "reset" || operation.type === "clear" };
      const resetsAll = operation.type === "reset" && keys.length === 0;
      if (resetsAll && !this.#canReadTables()) await this.#tables.clear();
      if (this.#tables.has("records") && (resetsAll || operation.type === "keys" || keys.some(TableCall.isDigest))) {
        await this.#oldRows.carryAll({ ...carrying, dropsUnreadable: resetsAll });
      }
      const reply = this.#tables.atomically(() => {
        // The empty key also has the whole name's pause.
        this.#oldRows.carry(new Set("count" in message ? keys : ["", ...keys]), carrying);
        return this.#rows.run(call, now);
      });
      await this.#rows.setAlarm(now);
      return { reply: JSON.parse(reply), ...(call.wasKnown() && { wasKnown: true }) };
    } finally {
      call.free();
    }
  }

  #canReadTables(): boolean {
    try {
      this.#tables.has("states");
      return true;
    } catch (error) {
      if (error instanceof StoreError) return false;
      throw error;
    }
  }
}

function failureOf(cause: unknown): StoreError {
  const message = String((cause as Error | undefined)?.message ?? cause);
  // The runtime says so of a class whose storage is not SQLite.
  const code = message.includes("new_sqlite_classes") ? "store-unusable" : "store-failed";
  return new StoreError(code, `the Durable Object failed: ${message}`);
}
