// Reads the simple policies from their registration in the core, for the scripts and tests that need the list.

import { readFileSync } from "node:fs";

export interface SimplePolicy {
  /** As a definition spells it. */
  name: string;
  /** As JavaScript spells it. */
  camelName: string;
  /** The defaults of its own options. */
  options: Record<string, number>;
  rust: string;
  lua: string;
}

function read(file: string): string {
  return readFileSync(new URL(`../src/policy/${file}`, import.meta.url), "utf8");
}

const [, list = ""] = /^kind::simple_policies! \{$(.*?)^\}/ms.exec(read("mod.rs")) ?? [];

export const SIMPLE_POLICIES: SimplePolicy[] = Array.from(
  list.matchAll(/^\s*(\w+)::\w+ = "(.+?)"(.*);$/gm),
  ([, module, name = "", options = ""]) => ({
    name,
    camelName: name.replace(/-(.)/g, (_, letter: string) => letter.toUpperCase()),
    options: Object.fromEntries(
      Array.from(options.matchAll(/"(\w+)" = (\w+)/g), ([, option, value = ""]) => [
        option,
        Number(value.replaceAll("_", "")),
      ]),
    ),
    rust: read(`${module}.rs`),
    lua: read(`${module}.lua`),
  }),
);
