#!/usr/bin/env bash
# Installs what the component's examples need: Python's tools, and wasmtime's C API. Quick when up to date.
set -euo pipefail
cd "$(dirname "$0")/../.."
. scripts/env.sh

tools="$PACELINE_CACHE/component-tools"
requirements=host-tests/component/requirements.txt

cmp -s "$requirements" "$tools/requirements.txt" && [ -x "$tools/bin/python" ] && exit
echo "Installing the tools of the component's examples into $tools"
python3 -m venv --clear "$tools"
"$tools/bin/python" -m pip install --quiet --disable-pip-version-check --requirement "$requirements"

mkdir "$tools/c"
cp "$tools"/lib/python*/site-packages/wasmtime/*/_libwasmtime.* "$tools/c/"
for library in "$tools"/c/_lib*; do mv "$library" "${library/_libwasmtime/libwasmtime}"; done
version=$(sed -n 's/^wasmtime==//p' "$requirements")
cargo info --quiet "wasmtime-c-api-impl@$version" >/dev/null
cp -R "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"wasmtime-c-api-impl-$version/include" "$tools/c/"
sed -E 's/#cmakedefine (.*_(CRANELIFT|COMPONENT_MODEL))$/#define \1/; /#cmakedefine/d' \
  "$tools/c/include/wasmtime/conf.h.in" >"$tools/c/include/wasmtime/conf.h"

cp "$requirements" "$tools/requirements.txt"
