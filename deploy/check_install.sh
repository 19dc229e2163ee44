#!/usr/bin/env bash
# Installs opserve, moves the tree, and uses it as a newcomer would: runs workloads, and builds and
# runs the examples. Needs the host's cmake, nm, cc and C++ compiler (g++ 12 or later).
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
unset OPSERVE_SERVER OPSERVE_SERVER_PROGRAM LD_LIBRARY_PATH

work=$(mktemp -d)
server=
trap '[[ -z $server ]] || { kill "$server"; wait "$server"; }; rm -rf "$work"' EXIT
fail() { echo "check_install: $1" >&2; exit 1; }

./dev install "$work/first"
tree="$work/moved here"
mv "$work/first" "$tree"

if ldd "$tree"/bin/* "$tree/lib/libopserve_client.so" | grep -E 'not found|/envs/'; then
  fail "the tree needs libraries from outside it"
fi
if nm -DC --defined-only "$tree/lib/libopserve_client.so" |
  grep -vE '^\S+ \S ([a-z ]+ for )?opserve::client::[A-Z]'; then
  fail "the client library exports more than its API"
fi
"$tree/bin/opserve" test tests/workloads/basics --filter 'max_pool*' --backend cpu

cc -std=c99 -pedantic -Wall -Werror -O2 -shared -fPIC -I "$tree/include" \
  "$tree/share/opserve/plugins/max_pool.c" -o "$work/max_pool.so"
"$tree/bin/opserve" fuzz MaxPool --plugin "$work/max_pool.so" --backend cpu --repro "$work" |
  grep 'plugin max_pool' || fail "the example plugin did not run, or is wrong"

cmake -S client/examples -B "$work/build" -DCMAKE_PREFIX_PATH="$tree" --log-level=warning
cmake --build "$work/build"
"$tree/bin/opserved" --unix-socket "$work/grpc" --grpc-port 0 --backend cpu --log-level warn &
server=$!
for _ in {1..100}; do [[ -S $work/grpc ]] || sleep 0.1; done
[[ $("$work/build/max_pool" "unix:$work/grpc" | xargs) == "5 7 13 15" ]] ||
  fail "the example's result is wrong"
echo "check_install: passed"
