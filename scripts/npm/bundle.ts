// Turns tsc's modules into the few files that the package's "exports" point at, since loading a file costs Node
// more than running it. Runs in bindings/js.
//
// An entry imports the loader for its runtime and passes on the exports of a module that all entries share.
// To add a subpath, add a line to "subpaths" in package.json: `"http": "http.js"` gives `paceline/http`
// and `paceline/slim/http` from src/http.ts.

import { cpSync, existsSync, globSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, relative, resolve } from "node:path";
import { transformSync } from "esbuild";
import { type GetModuleInfo, rollup } from "rollup";
import { splitWasm } from "./split-wasm.ts";
import { writeGlue } from "./write-glue.ts";
import { RUNTIMES, writeLoaders } from "./write-loaders.ts";

const subpaths: Record<string, string> = JSON.parse(readFileSync("package.json", "utf8")).subpaths;
const { partOf, moved } = splitWasm(subpaths);

function write(file: string, text: string): void {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, text);
}

/** Returns the name of the entry's output, and its source. */
function writeEntry(entry: string, imports: string[], module: string): [string, string] {
  const up = "../".repeat(entry.split("/").length);
  const exports = `export * from "${up}${module}";\n`;
  write(`build/entries/${entry}.js`, imports.map((path) => `import "${up}${path}.js";\n`).join("") + exports);
  write(`dist/entries/${entry}.d.ts`, exports);
  return [`entries/${entry}`, `build/entries/${entry}.js`];
}

const ifWritten = (path: string): string[] => (existsSync(`build/${path}.js`) ? [path] : []);

/** The main entry hands over the main part, and does what src/loaders has for its runtime. A subpath adds its own part. */
function writeEntries(runtime: string): [string, string][] {
  const isSlim = runtime === "slim";
  const setUp = ifWritten(`loaders/${runtime}`);
  return [
    isSlim
      ? writeEntry(runtime, [], "slim.js")
      : writeEntry(runtime, [...setUp, `loaders/${runtime}-main`], "index.js"),
    ...Object.entries(subpaths).map(([name, module]) => {
      const part = ifWritten(`loaders/${runtime}-${partOf.get(name)}`);
      return writeEntry(`${runtime}/${name}`, isSlim ? [] : [`entries/${runtime}`, ...part], module);
    }),
  ];
}

/** A module goes with the first of the main entry and the subpaths that needs it. Loaders stay apart. */
function chunkOf(id: string, { getModuleInfo }: { getModuleInfo: GetModuleInfo }): string | undefined {
  const path = relative("build", id).replace(/\.js$/, "");
  // Node's go in its main entry, which saves a cold start a file.
  if (path.startsWith("loaders/")) return /^loaders\/node(-main)?$/.test(path) ? undefined : path;
  const users = new Set([id]);
  for (const user of users) for (const importer of getModuleInfo(user)?.importers ?? []) users.add(importer);
  return Object.entries({ main: "index.js", ...subpaths }).find(([, root]) => users.has(resolve("build", root)))?.[0];
}

/** Leaves a cold start less to scan. Names stay, and lines stay short, so that a stack trace can be read. */
function compact(code: string, { name }: { name: string }): string {
  return transformSync(code, { minifyWhitespace: true, lineLimit: /^(loaders|entries)\//.test(name) ? 0 : 120 }).code;
}

/** Jest's jsdom environment hides these two globals. */
function withTextCodecs(code: string): string {
  const codec = 'typeof Text$1 === "undefined" ? globalThis.process.getBuiltinModule("util").Text$1 : Text$1';
  return code.replace(/\bnew Text(Encoder|Decoder)\b/g, `new (${codec})`);
}

async function bundle(dir: string, format: "es" | "cjs", runtimes: string[]): Promise<void> {
  const bundled = await rollup({
    input: Object.fromEntries(runtimes.flatMap(writeEntries)),
    external: (id) => /^(cloudflare:|@nestjs\/|rxjs$)|\.wasm(\?module)?$/.test(id),
    makeAbsoluteExternalsRelative: false,
    plugins: [{ name: "finish", transform: withTextCodecs, renderChunk: compact }],
  });
  await bundled.write({
    dir,
    format,
    manualChunks: chunkOf,
    chunkFileNames: "[name].js",
    minifyInternalExports: false,
    hoistTransitiveImports: false,
  });
}

writeGlue(moved);
writeLoaders(["main", ...new Set(partOf.values())]);
await bundle("dist", "es", [...RUNTIMES, "slim"]);

// For Jest, and any other `require` that cannot load an ES module. Node's own can, and gets those.
await bundle("cjs/dist", "cjs", ["default", "slim"]);
for (const file of globSync(["dist/**/*.d.ts", "wasm/paceline.d.ts"])) cpSync(file, `cjs/${file}`);
write("cjs/package.json", '{ "type": "commonjs" }\n');
