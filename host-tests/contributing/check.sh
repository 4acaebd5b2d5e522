#!/usr/bin/env bash
# Adds the policy of CONTRIBUTING.md to a copy of the checkout, and runs it in memory and on every store.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
# A fixed path, so that cargo reuses what it built there.
copy=$PACELINE_CACHE/contributing
rm -rf "$copy"
mkdir -p "$copy/node_modules"
cd "$root"
git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$copy"
find "$root/node_modules" -mindepth 1 -maxdepth 1 ! -name paceline -exec ln -s -t "$copy/node_modules" {} +

cd "$copy"
# Its own, as the checkout's build would otherwise take the copy's module for its own.
export CARGO_TARGET_DIR=$PACELINE_CACHE/contributing-target
node host-tests/contributing/apply.js
rustfmt --check --edition 2024 src/policy/elastic_window.rs
scripts/build-npm.sh
node program.js
node --test host-tests/js/scenarios.test.js host-tests/{redis,sqlite}/scenarios.test.js
node --test --test-name-pattern '^(elasticWindow|chains) decide' host-tests/{redis,sqlite,cloudflare}/differential.test.js |
  tee differential.log
# Each of the three stores has run it with and without plans.
[ "$(grep -c '^\(ok [0-9]* -\|✔\) elasticWindow decides' differential.log)" = 6 ]
node scripts/api/schema.ts
cargo test --locked -q -p paceline --features json --test definitions --test model --test plans --test shared
