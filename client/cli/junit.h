// Test results as JUnit XML, which CI systems display.
#pragma once

#include <span>
#include <string>

#include "client/workload/runner.h"

namespace opserve::client::cli {

struct TestResult {
  std::string file;
  workload::Verdict verdict;
  double seconds = 0;
};

// A wrong result is a <failure>, and a file that could not be read or run is an <error>.
std::string ToJunitXml(std::span<const TestResult> results);

}  // namespace opserve::client::cli
