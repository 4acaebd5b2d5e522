import type { Listeners } from "../engine/listeners.js";
import { describe } from "../errors/bad-input.js";
import type { StoreError } from "./store.js";

/** Tells `store-error` listeners of each failure. With none, it logs the first of each kind. */
export function failureReporter(name: string, listeners: Listeners): (error: StoreError) => void {
  const logged = new Set<string>();
  return (error) => {
    if (listeners.has("store-error")) return listeners.emit({ kind: "store-error", value: error });
    if (logged.has(error.code)) return;
    logged.add(error.code);
    console.error(
      `paceline: ${describe(name)}: ${error.message} (${error.code}); listen for "store-error" to see every failure`,
    );
  };
}
