#include "client/cli/junit.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "client/cli/console.h"

namespace opserve::client::cli {
namespace {

// XML has no way to write most control characters, so they are spelt out first.
std::string Escape(std::string_view text) {
  return absl::StrReplaceAll(Printable(text),
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

}  // namespace

std::string ToJunitXml(std::span<const TestResult> results) {
  std::string cases;
  int failures = 0, errors = 0;
  double total_seconds = 0;
  for (const auto& [file, verdict, seconds] : results) {
    total_seconds += seconds;
    cases += fmt::format(R"(    <testcase classname="opserve" name="{}" time="{:.3f}")",
                         Escape(file), seconds);
    if (verdict.passed) {
      cases += "/>\n";
      continue;
    }
    ++(verdict.error ? errors : failures);
    cases += fmt::format(">\n      <{0} message=\"{1}\">{1}</{0}>\n    </testcase>\n",
                         verdict.error ? "error" : "failure", Escape(verdict.message));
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
