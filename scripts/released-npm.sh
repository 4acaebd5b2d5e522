#!/usr/bin/env bash
# Prints the folder of the npm package as it was released with version 1 of the stored formats, for tests that run
# it beside this one. The first time, it is built from this repository's history.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/env.sh

COMMIT=2bed6df
package="$PACELINE_CACHE/released-$COMMIT/node_modules/paceline"

if [ ! -d "$package" ]; then
  if ! git cat-file -e "$COMMIT^{commit}" 2>/dev/null; then
    echo "The tests build the released package from commit $COMMIT, which this checkout lacks: git fetch --unshallow" >&2
    exit 1
  fi
  mkdir -p "$(dirname "$package")"
  source=$(mktemp -d "$PACELINE_CACHE/released-source.XXXXXX")
  trap 'rm -rf "$source"' EXIT
  git archive "$COMMIT" | tar -x -C "$source"
  (cd "$source" && npm ci --include dev --loglevel error && CARGO_TARGET_DIR="$source/target" scripts/build-npm.sh) >&2
  [ -d "$package" ] || mv "$source/node_modules/paceline" "$package"
fi
echo "$package"
