#!/usr/bin/env bash
# Writes the listings of the public API into a folder: `scripts/api/list.sh FOLDER`. Needs `make js`.
set -euo pipefail
out=$1
mkdir -p "$out"

list_crate() {
  local crate=$1
  RUSTDOC=$PWD/scripts/api/rustdoc-json.sh cargo doc --locked -q --no-deps -p "$@"
  cargo run --locked -q -p paceline-api-listing -- "$CARGO_TARGET_DIR/doc/${crate//-/_}.json" >"$out/rust-$crate.txt"
}

node scripts/api/typescript.ts >"$out/typescript.txt"
"$PACELINE_CACHE/python/bin/python" scripts/api/python.py >"$out/python.txt"
(LC_ALL=C && grep -hvE '^\s*(//|$)' wit/*.wit wit/deps/*/*.wit) >"$out/wit.txt"
list_crate paceline --all-features
list_crate paceline-wasmtime
