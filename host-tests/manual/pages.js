import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";

export const checkout = join(import.meta.dirname, "../..");

export const pages = globSync(["README.md", "CHANGELOG.md", "docs/**/*.md", "host-tests/README.md"], {
  cwd: checkout,
}).map((path) => ({
  path,
  text: readFileSync(join(checkout, path), "utf8"),
}));
