import { mustBe } from "../errors/bad-input.js";
import { checkOptions, refuseUnknown } from "../input/options.js";
import {
  type SharedDefinition,
  type Store,
  StoreError,
  type StoreOperation,
  type StoreReply,
} from "../shared/store.js";
import { inTable } from "../table/errors.js";
import { readClock } from "../time/clock.js";
import type { Clock } from "../types/clock.js";
import { wasm } from "../wasm/instance.js";
import { Connection } from "./connection.js";
import { builtin } from "./platform.js";

export interface SqliteStoreOptions {
  /** For tests: decides by this clock, not by the machine's. */
  clock?: Clock | undefined;
}

export interface SqliteStore extends Store {
  /** Finishes the calls that were made, and closes the file. Later calls fail. */
  close(): Promise<void>;
}

/**
 * A store in a SQLite file, for the processes of one machine. The file is opened, and created if need be, at the
 * first call. It throws where the runtime has no `node:sqlite`.
 */
export function sqliteStore(path: string | { readonly href: string }, options: SqliteStoreOptions = {}): SqliteStore {
  const { DatabaseSync } = builtin("node:sqlite");
  const file = fileOf(path);
  checkOptions(options);
  refuseUnknown(options, ["clock"]);
  // Processes must agree on the time, so it is the wall clock itself.
  const clock = options.clock === undefined ? undefined : readClock(options.clock);
  const connection = new Connection(
    () => new DatabaseSync(file),
    () => (clock ?? Date).now(),
  );
  let closed: Promise<void> | undefined;

  async function run({ name, limits }: SharedDefinition, operation: StoreOperation): Promise<StoreReply> {
    if (closed !== undefined) throw new StoreError("store-unusable", "the SQLite store is closed");
    return connection.send(inTable(() => new (wasm().TableCall)(name, JSON.stringify({ limits, operation }), true)));
  }

  return {
    run,
    close: () => (closed ??= connection.close()),
  };
}

/** In full, since the working directory can change before the file is opened. */
function fileOf(path: unknown): string {
  if (path instanceof URL && path.protocol === "file:") return builtin("node:url").fileURLToPath(path);
  if (typeof path !== "string" || path === "" || path.includes("\0") || /^(file:|\w{2,}:\/\/)/.test(path)) {
    throw mustBe("invalid-option", "the path", "a file's path as text, or a URL object of a file", path);
  }
  return path === ":memory:" ? path : builtin("node:path").resolve(path);
}
