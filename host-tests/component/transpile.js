// What `jco transpile --instantiation async` does, with the library that it uses: transpile.js COMPONENT FOLDER

import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { transpileBytes } from "@bytecodealliance/jco-transpile";

const [component, folder] = process.argv.slice(2);
const { files } = await transpileBytes(readFileSync(component), { name: "paceline", instantiation: "async" });
rmSync(folder, { recursive: true, force: true });
for (const [name, bytes] of Object.entries({ ...files, "package.json": '{ "type": "module" }' })) {
  mkdirSync(dirname(join(folder, name)), { recursive: true });
  writeFileSync(join(folder, name), bytes);
}
