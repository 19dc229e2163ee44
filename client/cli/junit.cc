#include "client/cli/junit.h"

#include <fmt/format.h>

#include "client/cli/console.h"

namespace opserve::client::cli {

std::string ToJunitXml(std::span<const TestResult> results) {
  std::string cases;
  int failures = 0, errors = 0;
  double total_seconds = 0;
  for (const auto& [file, verdict, seconds] : results) {
    total_seconds += seconds;
    cases += fmt::format(R"(    <testcase classname="opserve" name="{}" time="{:.3f}")",
                         EscapeMarkup(file), seconds);
    if (verdict.passed) {
      cases += "/>\n";
      continue;
    }
    ++(verdict.error ? errors : failures);
    cases += fmt::format(">\n      <{0} message=\"{1}\">{1}</{0}>\n    </testcase>\n",
                         verdict.error ? "error" : "failure", EscapeMarkup(verdict.message));
  }
  return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="opserve" tests="{}" failures="{}" errors="{}" time="{:.3f}">
{}  </testsuite>
</testsuites>
)",
                     results.size(), failures, errors, total_seconds, cases);
}

}  // namespace opserve::client::cli
