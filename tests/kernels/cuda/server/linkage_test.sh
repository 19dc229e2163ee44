#!/usr/bin/env bash
# usage: linkage_test.sh BINUTILS_PREFIX
# What the shipped binaries link, and what they leave out.
set -euo pipefail

binutils=$1
programs=(server/main/opserved client/cli/opserve)
library=kernels/cuda/libopserve_cuda.so

fail() {
  echo "$*" >&2
  exit 1
}

needs() { grep -qE "NEEDED.*\[$2" <<<"$("${binutils}readelf" --dynamic "$1")"; }
has_harness() { grep -q EMU_REVERSE "$1"; }

has_harness kernels/cuda/libopserve_cuda_on_host.so || fail "this test cannot see the harness"
needs "$library" libcudnn || fail "this test cannot see what a file needs"

for file in "${programs[@]}" "$library"; do
  ! has_harness "$file" || fail "$file holds the host harness"
done
for program in "${programs[@]}"; do
  ! needs "$program" 'lib(cu|nv|opserve_cuda)' || fail "$program does not start without CUDA"
done
! needs "$library" 'libcuda(rt)?\.' || fail "$library does not load without a driver or libcudart"

exported=$("${binutils}nm" --dynamic --defined-only --just-symbols "$library")
[[ $exported == OpserveCreateCudaBackend ]] || fail "$library exports $exported"
