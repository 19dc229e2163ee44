#!/usr/bin/env bash
# usage: tests/deploy/check.sh [PART...] [PYTEST_FLAG...]
# Installs opserve in a scratch folder and checks it as it ships. Run it through ./dev check.
set -euo pipefail

declare -A debian=(
  [package]="bubblewrap cmake fish g++ git libgrpc++-dev libprotobuf-dev make protobuf-compiler
             protobuf-compiler-grpc xz-utils zsh"
  [image]="bubblewrap buildah debootstrap"
  [chart]=""
  [replicas]="bubblewrap haproxy"
  [manual]="bubblewrap cmake curl g++ make openssl"
)

parts=()
while [[ $# != 0 && $1 != -* ]]; do
  [[ -v debian[$1] ]] || { echo "dev: check has no part $1, only ${!debian[*]}" >&2; exit 2; }
  parts+=("$1")
  shift
done
[[ ${#parts[@]} != 0 ]] || parts=(package image chart replicas manual)

tests=() missing=()
for part in "${parts[@]}"; do
  if [[ $part == manual ]]; then tests+=(tests/manual); else tests+=("tests/deploy/test_$part.py"); fi
  for package in ${debian[$part]}; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>&1) == installed ]] || missing+=("$package")
  done
done
if [[ ${#missing[@]} != 0 ]]; then
  [[ $EUID == 0 ]] || { echo "dev: first run: sudo apt-get install ${missing[*]}" >&2; exit 1; }
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
fi

OPSERVE_TREE=$(mktemp -d)
export OPSERVE_TREE PATH=$PATH:/usr/sbin
trap 'rm -rf "$OPSERVE_TREE"' EXIT
./dev install "$OPSERVE_TREE"
./dev python -m pytest -q -p no:cacheprovider -p tests.deploy.tree "${tests[@]}" "$@"
