import type { SqliteSession, TableCall } from "../../wasm/paceline.js";
import { type Failure, toStoreError } from "../table/errors.js";
import { wasm } from "../wasm/instance.js";
import type { Database, Statement } from "./platform.js";

/** A statement and its parameters, the milliseconds to sleep, or the JSON of the answers. */
type Step = [sql: string, ...parameters: unknown[]] | number | string;

interface Pending {
  readonly call: TableCall;
  resolve(reply: never): void;
  reject(error: unknown): void;
}

const CANNOT_OPEN = 14;
/** Another process's lock passes in real time, whatever timers a test installs later. */
const realTimeout = setTimeout;

/** Runs the statements that the core gives. The file is opened at the first call. */
export class Connection {
  readonly #open: () => Database;
  readonly #now: () => number;
  readonly #statements = new Map<string, Statement>();
  #opened: { database: Database; session: SqliteSession } | undefined;
  #pending: Pending[] = [];
  #working: Promise<void> | undefined;

  constructor(open: () => Database, now: () => number) {
    this.#open = open;
    this.#now = now;
  }

  /** Calls that are made together share a transaction. */
  send<Reply>(call: TableCall): Promise<Reply> {
    this.#working ??= Promise.resolve().then(() => this.#work());
    return new Promise((resolve, reject) => this.#pending.push({ call, resolve, reject }));
  }

  async close(): Promise<void> {
    await this.#working;
    this.#statements.clear();
    this.#opened?.session.free();
    this.#opened?.database.close();
    this.#opened = undefined;
  }

  async #work(): Promise<void> {
    while (this.#pending.length > 0) {
      const batch = this.#pending;
      this.#pending = [];
      try {
        const answers = await this.#run(batch.map(({ call }) => call));
        for (const [at, { resolve, reject }] of batch.entries()) {
          const answer = answers[at] as Failure | object;
          if ("code" in answer) reject(toStoreError(answer));
          else resolve(answer as never);
        }
      } catch (error) {
        for (const { reject } of batch) reject(error);
      }
    }
    this.#working = undefined;
  }

  async #run(calls: TableCall[]): Promise<object[]> {
    try {
      this.#opened ??= { database: this.#open(), session: new (wasm().SqliteSession)() };
    } catch (error) {
      for (const call of calls) call.free();
      throw toStoreError(JSON.parse(wasm().SqliteSession.errorOf(...failureOf(error, CANNOT_OPEN))));
    }
    const { database, session } = this.#opened;
    for (const call of calls) session.add(call);
    let step: Step = session.start();
    while (typeof step !== "string") {
      if (typeof step === "number") {
        await new Promise((done) => realTimeout(done, step as number));
        step = session.resume([], 0);
      } else step = this.#execute(database, session, step);
    }
    return JSON.parse(step);
  }

  #execute(database: Database, session: SqliteSession, [sql, ...parameters]: Exclude<Step, number | string>): Step {
    let rows: object[];
    let now: number;
    try {
      const statement = this.#statements.get(sql) ?? database.prepare(sql);
      this.#statements.set(sql, statement);
      rows = statement.all(...parameters);
      // A user's clock that throws must not leave the file locked.
      now = this.#now();
    } catch (error) {
      return session.fail(...failureOf(error, 0));
    }
    return session.resume(rows.map(Object.values), now);
  }
}

function failureOf(error: unknown, usualCode: number): [code: number, message: string] {
  const { errcode = usualCode, message = String(error) } = Object(error) as { errcode?: number; message?: string };
  return [errcode, message];
}
