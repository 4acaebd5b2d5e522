// The parts of Node that are used here. They are asked for at run time, so that a bundler has nothing to resolve
// and a runtime without them can still import the module.

import { StoreError } from "../shared/store.js";

export interface Database {
  prepare(sql: string): Statement;
  close(): void;
}

export interface Statement {
  all(...parameters: unknown[]): object[];
}

interface Builtins {
  "node:sqlite": { DatabaseSync: new (path: string) => Database };
  "node:path": { resolve(path: string): string };
  "node:url": { fileURLToPath(url: URL): string };
}

export function builtin<Name extends keyof Builtins>(name: Name): Builtins[Name] {
  const host = globalThis as { process?: { getBuiltinModule?(name: string): unknown } };
  const module = host.process?.getBuiltinModule?.(name);
  if (module) return module as Builtins[Name];
  throw new StoreError(
    "store-unusable",
    `sqliteStore needs "${name}", which this runtime does not have; use Node.js 22.13 or later, or another store`,
  );
}
