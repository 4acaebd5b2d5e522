#!/usr/bin/env bash
# Builds the npm package, packs it into dist/, and unpacks that tarball into node_modules, so that
# tests, examples and benchmarks import what users get.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
cd "$root/bindings/js"

# wasm-opt is slow, so run wasm-pack only if the module has changed.
cargo build --locked --lib --profile wasm --target wasm32-unknown-unknown
if [ ! wasm/mark.js -nt "$CARGO_TARGET_DIR/wasm32-unknown-unknown/wasm/paceline_js.wasm" ] ||
  [ -n "$(find "$root/scripts/npm" -newer wasm/mark.js)" ]; then
  rm -rf wasm
  wasm-pack --quiet build --target web --profile wasm --mode no-install --no-pack --out-dir wasm --out-name paceline
  # npm would leave out whatever the first ignores. The second types the file as exports, not as a module.
  rm wasm/.gitignore wasm/paceline_bg.wasm.d.ts
  node "$root/scripts/npm/trim-glue.ts"
  node "$root/scripts/npm/embed-wasm.ts"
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
