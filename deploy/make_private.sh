#!/usr/bin/env bash
# usage: deploy/make_private.sh LIB_DIR FILE...
# Renames the libraries in LIB_DIR that the client library loads, and all their symbols, both there
# and in the FILEs that use them. A process has one table of symbols, so a program with its own
# Protobuf or gRPC would otherwise call into ours, and we into its.
set -euo pipefail
export LC_ALL=C
unset LD_LIBRARY_PATH

lib=$1
shift
tools=$OPSERVE_PREFIX/bin
renamed_symbols=$(mktemp)
trap 'rm -f "$renamed_symbols"' EXIT

symbols_of() {
  "$tools/x86_64-conda-linux-gnu-nm" --dynamic --defined-only --without-symbol-versions "$@" |
    awk 'NF == 3 && $2 != "A" { print $3 }' | sort -u # "A" is the name of a version.
}

# The C++ runtime stays shared: exceptions and strings cross the client's API.
private=() shared=()
while read -r name _ path; do
  if [[ -e $lib/$name && $name != libstdc++.* && $name != libgcc_s.* ]]; then
    private+=("$lib/$name")
  else
    shared+=("${path% (*}")
  fi
done < <(ldd "$lib/libopserve_client.so" | grep ' => ')

comm -23 <(symbols_of "${private[@]}") <(symbols_of "${shared[@]}") |
  sed 's/.*/& &.opserve/' >"$renamed_symbols"

private_name() { echo "${1%.so*}-opserve.so${1##*.so}"; }

renamed_libraries=()
for library in "${private[@]}"; do
  renamed_libraries+=(--replace-needed "${library##*/}" "$(private_name "${library##*/}")")
done
"$tools/patchelf" --rename-dynamic-symbols "$renamed_symbols" "${renamed_libraries[@]}" "$@"
for library in "${private[@]}"; do
  name=$(private_name "${library##*/}")
  "$tools/patchelf" --set-soname "$name" "$library"
  mv "$library" "$lib/$name"
done
