#!/usr/bin/env bash
# Prints "N passed, N failed, N skipped" for a Bazel run, counting test cases.
# usage: count_tests.sh BUILD_EVENTS.json BAZEL_EXIT_CODE
set -euo pipefail

events=$1
passed=0 failed=0

occurrences() { { grep -o -E "$1" "$2" || true; } | wc -l; }

# A test program that this machine cannot build, such as one for CUDA, counts as one skip.
skipped=$(occurrences '"label":"[^"]*_test(_reversed)?".*"reason":"SKIPPED"' "$events")

while read -r report; do
  cases=$(occurrences '<testcase ' "$report")
  skips=$(occurrences '<testcase [^>]*result="(skipped|suppressed)"' "$report")
  failures=$(awk '/<testcase / { seen = 0 } /<(failure|error) / && !seen++ { n++ } END { print n + 0 }' "$report")
  passed=$((passed + cases - skips - failures))
  failed=$((failed + failures))
  skipped=$((skipped + skips))
done < <(sed -n 's|.*"testResult".*"name":"test.xml","uri":"file://\([^"]*\)".*|\1|p' "$events")

# A build error, or a leak found at exit, is in no report.
if (($2 != 0 && failed == 0)); then failed=1; fi
echo "$passed passed, $failed failed, $skipped skipped"
