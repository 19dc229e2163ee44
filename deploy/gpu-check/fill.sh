#!/usr/bin/env bash
# usage: deploy/gpu-check/fill.sh DIR
# Turns an installed tree into the GPU bundle. Run it through ./dev gpu-bundle.
set -euo pipefail

bundle=$1
rm -r "${bundle:?}"/{include,lib/cmake,lib/libopserve_client.so,share/opserve/plugins}
install -t "$bundle" deploy/gpu-check/run
install -D -m 644 -t "$bundle/scripts" deploy/gpu-check/*.py
install -D -m 644 -t "$bundle/bench" bench/*.py bench/*.json
install -m 644 docs/gpu-check.md "$bundle/README.md"
cp -rL tests/workloads "$bundle/workloads"
git describe --always --dirty --abbrev=40 --exclude='*' >"$bundle/COMMIT" 2>/dev/null ||
  echo "unknown: not built from a git checkout" >"$bundle/COMMIT"
