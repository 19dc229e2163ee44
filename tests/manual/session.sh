# shellcheck shell=bash
# Sourced before a page's commands, which then run as if someone typed them.
set -euo pipefail

servers=()

stop_servers() {
  for server in "${servers[@]}"; do
    kill "$server"
    wait "$server"
  done
  servers=()
}
trap stop_servers EXIT

# Returns once the server is ready, which is when a reader goes on.
in_own_terminal() {
  local log
  log=$(mktemp -p .)
  "$@" 2>"$log" &
  servers+=($!)
  until grep -q ' is ready: ' "$log"; do
    kill -0 $! || { cat "$log" >&2; exit 1; }
    sleep 0.05
  done
}

finds_a_fault() {
  local status=0
  "$@" || status=$?
  [[ $status == 1 ]]
}

curl() { command curl --fail-with-body --silent --show-error "$@"; }
