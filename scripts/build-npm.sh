#!/usr/bin/env bash
# Builds the npm package, packs it into dist/, and unpacks that tarball into node_modules, so that
# tests, examples and benchmarks import what users get.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
cd "$root/bindings/js"

# Bundles get the smallest build. Node reads its own from disk, so it gets a faster one.
# Each build keeps only one core busy.
printf '%s\n' wasm-small wasm | xargs -P 2 -n 1 cargo build --locked --lib --target wasm32-unknown-unknown --profile
built="$CARGO_TARGET_DIR/wasm32-unknown-unknown"

# wasm-opt is slow, so run it only if a module has changed.
if [ ! -e wasm/mark.js ] ||
  [ -n "$(find "$root/scripts/npm" "$built"/{wasm-small,wasm}/paceline_js.wasm -newer wasm/mark.js)" ]; then
  rm -rf wasm
  bind() { wasm-bindgen --target web --omit-default-module-path --out-name bindgen "$@"; }
  bind "$built/wasm-small/paceline_js.wasm" --out-dir wasm/small
  bind "$built/wasm/paceline_js.wasm" --out-dir wasm/fast
  # The two builds share one copy of the glue.
  cmp wasm/{small,fast}/bindgen.js
  node "$root/scripts/npm/shrink-wasm.ts"
fi

node "$root/scripts/npm/embed-lua.ts"
rm -rf build dist cjs
"$root/node_modules/.bin/tsc"
node "$root/scripts/npm/bundle.ts"
cp "$root"/{README.md,LICENSE-APACHE,LICENSE-MIT,schema/definition.schema.json} .

mkdir -p "$root/dist"
tarball=$(npm pack --silent --pack-destination "$root/dist")
rm -rf "$root/node_modules/paceline"
mkdir "$root/node_modules/paceline"
tar -xzf "$root/dist/$tarball" -C "$root/node_modules/paceline" --strip-components 1
