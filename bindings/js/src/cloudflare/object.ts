import { StoreError, type StoreReply } from "../shared/store.js";
import { inTable } from "../table/errors.js";
import { wasm } from "../wasm/instance.js";
import { type Answer, MESSAGE_VERSION, type Message, type ObjectCall, type Success } from "./messages.js";
import { fromCount, toCountReply } from "./old-counts.js";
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
      answer = await this.#answer((await request.json().catch(() => null)) as Message);
    } catch (cause) {
      const { code, message } = cause instanceof StoreError ? cause : failureOf(cause);
      answer = { error: { code, message } };
    }
    return Response.json(answer);
  }

  alarm(): Promise<void> {
    return this.#rows.sweep(Date.now());
  }

  async #answer(message: Message): Promise<Success<unknown>> {
    if (message?.version > MESSAGE_VERSION) {
      throw new StoreError("store-newer", "the Worker has a newer release of Paceline than the Durable Object");
    }
    if (!(message?.version >= 1)) {
      throw new StoreError("store-unusable", "the request must be one that durableObjectStore sent");
    }
    if (message.count === undefined || message.operation !== undefined) return this.#run(message);
    return { reply: toCountReply((await this.#run(fromCount(message.count))).reply) };
  }

  async #run(message: ObjectCall): Promise<Success<StoreReply>> {
    const { TableCall } = wasm();
    const [now, isReadable] = [Date.now(), message.readableKeys === true];
    // The object's own name stands for the limiter's.
    const call = inTable(() => new TableCall("", JSON.stringify(message), isReadable));
    try {
      const { operation } = message;
      const keys = ("keys" in operation ? operation.keys : undefined)?.filter((key) => key !== null) ?? [];
      const carrying = { now, isReadable, dropsUnreadable: operation.type === "reset" };
      const resetsAll = operation.type === "reset" && keys.length === 0;
      if (resetsAll && !this.#canReadTables()) await this.#tables.clear();
      const visitsAll = resetsAll || operation.type === "keys" || operation.type === "resetMember";
      if (this.#tables.has("records") && (visitsAll || keys.some(TableCall.isDigest))) {
        await this.#oldRows.carryAll({ ...carrying, dropsUnreadable: resetsAll });
      }
      const reply = this.#tables.atomically(() => {
        // The empty key also has the whole name's pause.
        this.#oldRows.carry(new Set(["", ...keys]), carrying);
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
