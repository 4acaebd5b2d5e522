import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { sqliteStore } from "paceline/sqlite";

/** A store in a new file, which goes by this clock and ends with the test. */
export function sqliteFor(t, clock) {
  const folder = mkdtempSync(join(tmpdir(), "paceline-inbound-"));
  const store = sqliteStore(join(folder, "limits.db"), { clock });
  t.after(() => store.close().then(() => rmSync(folder, { recursive: true })));
  return store;
}
