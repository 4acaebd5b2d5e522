#!/usr/bin/env bash
# Builds the npm package, packs it into dist/, and unpacks that tarball into node_modules, so that
# tests, examples and benchmarks import what users get.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
cd "$root/bindings/js"

# wasm-opt is slow, so run it only if the module has changed.
cargo build --locked --lib --profile npm --target wasm32-unknown-unknown
module="$CARGO_TARGET_DIR/wasm32-unknown-unknown/npm/paceline_js.wasm"
if [ ! wasm/mark.js -nt "$module" ] || [ -n "$(find "$root/scripts/npm" -newer wasm/mark.js)" ]; then
  rm -rf wasm
  wasm-bindgen --target web --omit-default-module-path --out-dir wasm --out-name bindgen "$module"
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
