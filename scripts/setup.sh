#!/usr/bin/env bash
# Installs whatever the build lacks. Quick when nothing is missing.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/env.sh

CONDA_PACKAGES="rust=1.96.0 rust-std-wasm32-unknown-unknown=1.96.0 nodejs=24 binaryen=121 valkey-server"
RUST_MINOR=95
# The first that runs TypeScript files as they are.
NODE_VERSION=22.18

has() { command -v "$1" >/dev/null; }

install_pinned_toolchain() {
  local prefix="$PACELINE_CACHE/toolchain"
  [ "$(cat "$prefix/.packages" 2>/dev/null)" = "$CONDA_PACKAGES" ] && return
  echo "Installing the pinned toolchain into $prefix"
  rm -rf "$prefix"
  # shellcheck disable=SC2086
  micromamba create --quiet --yes --prefix "$prefix" --override-channels -c conda-forge $CONDA_PACKAGES
  echo "$CONDA_PACKAGES" >"$prefix/.packages"
  hash -r
}

check_own_toolchain() {
  local missing=()
  if ! has rustc || [ "$(rustc --version | cut -d. -f2)" -lt "$RUST_MINOR" ]; then
    missing+=("Rust 1.$RUST_MINOR or later, from rustup, with the target wasm32-unknown-unknown")
  elif [ ! -d "$(rustc --print target-libdir --target wasm32-unknown-unknown)" ]; then
    missing+=("Rust's wasm target: rustup target add wasm32-unknown-unknown")
  fi
  if ! has node || ! printf '%s\n' "v$NODE_VERSION" "$(node --version)" | sort -VC; then
    missing+=("Node.js $NODE_VERSION or later, with npm")
  fi
  has wasm-opt || missing+=("binaryen, for wasm-opt")
  if [ ${#missing[@]} -gt 0 ]; then
    echo "To build Paceline, install micromamba (the build then fetches its own toolchain), or else:" >&2
    printf '  - %s\n' "${missing[@]}" >&2
    scripts/setup-python.sh --check
    exit 1
  fi
}

install_cargo_tools() {
  # The generator must be the very version of the library that it reads.
  local version
  version=$(grep -A1 '^name = "wasm-bindgen"$' Cargo.lock | sed -n 's/^version = "\(.*\)"/\1/p')
  if [ "$(wasm-bindgen --version 2>/dev/null)" != "wasm-bindgen $version" ]; then
    cargo install wasm-bindgen-cli --version "$version" --bin wasm-bindgen --debug --root "$PACELINE_CACHE/tools"
  fi
}

# Cargo judges our crates by file times, which mean nothing once another checkout has built them.
forget_other_checkouts_builds() {
  local stamp="$CARGO_TARGET_DIR/.checkout"
  [ "$(cat "$stamp" 2>/dev/null)" = "$PWD" ] && return
  mkdir -p "$CARGO_TARGET_DIR"
  find "$CARGO_TARGET_DIR" -maxdepth 4 -path '*/.fingerprint/paceline*' -prune -exec rm -rf {} +
  echo "$PWD" >"$stamp"
}

if has micromamba; then install_pinned_toolchain; else check_own_toolchain; fi
install_cargo_tools
forget_other_checkouts_builds
