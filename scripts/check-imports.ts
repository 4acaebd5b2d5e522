// Refuses import circles in the npm package's source, between files and between folders, and loose files other than
// the entry points. Type-only imports count, since they tie the reader of one file to the other all the same.

import { globSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path/posix";

type Graph = Map<string, Set<string>>;

const root = "bindings/js/src";
const subpaths: Record<string, string> = JSON.parse(readFileSync("bindings/js/package.json", "utf8")).subpaths;
const entryPoints = ["index.js", "slim.js", ...Object.values(subpaths)].map(sourceOf);

function sourceOf(module: string): string {
  return module.replace(/\.js$/, ".ts");
}

function importsOf(file: string): string[] {
  const specifiers = readFileSync(join(root, file), "utf8").matchAll(/\b(?:from |import[ (])"(\.[^"]*)"/g);
  return Array.from(specifiers, ([, specifier]) => sourceOf(join(dirname(file), specifier as string)));
}

/** An entry point stands for itself. */
function folderOf(file: string): string {
  return file.includes("/") ? `${dirname(file)}/` : file;
}

function circlesIn(graph: Graph): string[] {
  const circles: string[] = [];
  const seen = new Set<string>();
  const visit = (node: string, path: string[]): void => {
    if (path.includes(node)) circles.push([...path.slice(path.indexOf(node)), node].join(" -> "));
    if (seen.has(node)) return;
    seen.add(node);
    for (const next of graph.get(node) ?? []) visit(next, [...path, node]);
  };
  for (const node of graph.keys()) visit(node, []);
  return circles;
}

const files: Graph = new Map(globSync("**/*.ts", { cwd: root }).map((file) => [file, new Set(importsOf(file))]));
const folders: Graph = new Map();
for (const [file, imports] of files) {
  const folder = folderOf(file);
  const others = [...imports].map(folderOf).filter((other) => other !== folder);
  folders.set(folder, new Set([...(folders.get(folder) ?? []), ...others]));
}

const loose = [...files.keys()].filter((file) => !file.includes("/") && !entryPoints.includes(file));
const faults = [
  ...loose.map((file) => `${file} is not an entry point, so it belongs in a folder`),
  ...[files, folders].flatMap(circlesIn).map((circle) => `import circle: ${circle}`),
];
for (const fault of faults) console.error(`${root}: ${fault}`);
process.exitCode = faults.length === 0 ? 0 : 1;
