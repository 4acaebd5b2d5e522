#!/usr/bin/env bash
# Builds the Rust examples as projects outside the checkout, and runs them: on the packaged crate,
# and the first also on this repository's last commit as a git dependency.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
crate=paceline-$(cargo pkgid -p paceline | sed 's/.*[#@]//')

scratch=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill "$server"; rm -rf "$scratch"' EXIT
tar -xzf "dist/$crate.crate" -C "$scratch"
export CARGO_TARGET_DIR="$CARGO_TARGET_DIR/consumers"

# Takes a project's name, its example, and its lines of dependencies.
build() {
  echo "$3"
  cargo new --quiet --vcs none "$scratch/$1"
  cp "examples/$2.rs" "$scratch/$1/src/main.rs"
  printf '%s\n' "${@:3}" >>"$scratch/$1/Cargo.toml"
  (cd "$scratch/$1" && cargo build --quiet)
}

run_client() {
  build "$1" paced_client "paceline = { $2, features = [\"tokio\"] }" \
    'tokio = { version = "1", features = ["io-util", "macros", "net", "rt-multi-thread"] }'
  "$CARGO_TARGET_DIR/debug/$1"
}

run_client from-package "path = \"$scratch/$crate\""
run_client from-git "git = \"file://$checkout\", rev = \"$(git rev-parse HEAD)\""

valkey-server --port 0 --unixsocket "$scratch/valkey.sock" --dir "$scratch" --save "" >/dev/null &
server=$!
build shared shared_limit "paceline = { path = \"$scratch/$crate\", features = [\"redis\", \"sqlite\"] }"
until [ -S "$scratch/valkey.sock" ]; do kill -0 "$server" && sleep 0.1 || exit 1; done
for store in "$scratch/limits.db" "redis+unix://$scratch/valkey.sock"; do
  for left in 4 3; do
    diff <("$CARGO_TARGET_DIR/debug/shared" "$store") <(echo "granted; $left left")
  done
done
