#!/usr/bin/env bash
# Installs what the runtime tests need, outside the checkout: install.sh npm|node20|lua|chromium...
set -euo pipefail
cd "$(dirname "$0")"
. ../../../scripts/env.sh

fail() {
  echo "$1" >&2
  exit 1
}

install_npm() {
  local prefix="$PACELINE_CACHE/runtimes"
  cmp -s package-lock.json "$prefix/.installed" && return
  mkdir -p "$prefix"
  cp package.json package-lock.json "$prefix"
  npm ci --prefix "$prefix" --loglevel error --no-audit --no-fund
  cp package-lock.json "$prefix/.installed"
}

install_node20() {
  [ -x "${PACELINE_NODE20:-$PACELINE_CACHE/node20/bin/node}" ] && return
  command -v micromamba >/dev/null ||
    fail "The tests need Node.js 20 too: install micromamba, or set PACELINE_NODE20 to the path of its node."
  micromamba create --quiet --yes --prefix "$PACELINE_CACHE/node20" --override-channels -c conda-forge nodejs=20
}

install_lua() {
  [ -x "${PACELINE_LUA:-$PACELINE_CACHE/lua/bin/lua}" ] && return
  command -v micromamba >/dev/null ||
    fail "The tests need Lua 5.4: install micromamba, or set PACELINE_LUA to the path of its lua."
  micromamba create --quiet --yes --prefix "$PACELINE_CACHE/lua" --override-channels -c conda-forge lua=5.4
}

install_chromium() {
  command -v "${PACELINE_CHROMIUM:-chromium}" >/dev/null && return
  if [ "$(id -u)" != 0 ] || ! grep -qsx ID=debian /etc/os-release; then
    fail "The tests need Chromium: put chromium on PATH, or set PACELINE_CHROMIUM to its path."
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-liberation
}

for tool in "$@"; do "install_$tool"; done
