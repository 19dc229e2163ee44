#!/usr/bin/env bash
# Builds and runs the fuzzers of tests/parser_fuzz, one after another. `./dev fuzz` calls it.
# usage: tools/fuzz.sh FOLDER [TARGET...] [--seconds N]
set -euo pipefail

folder=$1
shift
mapfile -t known < <(sed -n '/^fuzzer(/{n;s/.*"\(.*\)".*/\1/p}' tests/parser_fuzz/BUILD)
targets=()
seconds=60
while (($#)); do
  if [[ $1 == --seconds && ${2:-} =~ ^[1-9][0-9]*$ ]]; then
    seconds=$2
    shift
  elif [[ " ${known[*]} " == *" $1 "* ]]; then
    targets+=("$1")
  else
    echo "dev: fuzz takes --seconds N, of 1 or more, and any of: ${known[*]}; got \"$1\"" >&2
    exit 2
  fi
  shift
done
((${#targets[@]})) || targets=("${known[@]}")

export ASAN_SYMBOLIZER_PATH=$OPSERVE_CLANG/bin/llvm-symbolizer-22
export UBSAN_OPTIONS=print_stacktrace=1
failed=()
for target in "${targets[@]}"; do
  ./dev build --config=fuzz "//tests/parser_fuzz:${target}_fuzzer"
  own=$folder/$target
  rm -rf "$own/seeds"
  mkdir -p "$own"/{corpus,seeds,findings}
  longest=4096
  [[ $target != mindir ]] || longest=16384  # The smallest real exports with loops need it.
  OPSERVE_SEED_FOLDER=$own/seeds "bazel-bin/tests/parser_fuzz/${target}_fuzzer" \
    -max_total_time="$seconds" -max_len="$longest" -mutate_depth=2 -timeout=60 -malloc_limit_mb=256 \
    -dict=tests/parser_fuzz/words.dict -artifact_prefix="$own/findings/" -print_final_stats=1 -print_funcs=0 \
    "$own/corpus" "$own/seeds" || failed+=("$target")
done
((${#failed[@]} == 0)) || { echo "dev: faults in ${failed[*]}; the inputs are under $folder" >&2; exit 1; }
