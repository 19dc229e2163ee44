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
  # One record per tag, since pytest writes its report on one line.
  read -r passes failures skips < <(awk -v RS='<' '
    /^testcase / { outcome[++n] = /result="(skipped|suppressed)"/ ? "skip" : "pass" }
    /^skipped[ \/>]/ && outcome[n] == "pass" { outcome[n] = "skip" }
    /^(failure|error)[ \/>]/ { outcome[n] = "fail" }
    END { for (i in outcome) count[outcome[i]]++; print count["pass"] + 0, count["fail"] + 0, count["skip"] + 0 }
  ' "$report")
  passed=$((passed + passes))
  failed=$((failed + failures))
  skipped=$((skipped + skips))
done < <(sed -n 's|.*"testResult".*"name":"test.xml","uri":"file://\([^"]*\)".*|\1|p' "$events")

# A build error, or a leak found at exit, is in no report.
if (($2 != 0 && failed == 0)); then failed=1; fi
echo "$passed passed, $failed failed, $skipped skipped"
