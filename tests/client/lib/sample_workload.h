// A small workload for tests to edit.
#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

namespace opserve::client {

inline constexpr std::string_view kSampleExpect =
    R"("expect": {"y": {"dtype": "float32", "shape": [2, 2], "values": [11, 22, 13, 24]}})";

// y = x + w, with the first occurrence of each text replaced by its partner.
inline std::string SampleWorkload(
    std::initializer_list<std::pair<std::string_view, std::string_view>> edits = {}) {
  std::string text = R"({
  "name": "sample",
  "network": {
    "inputs": [{"name": "x", "dtype": "float32", "shape": [-1, 2]}],
    "parameters": [{"name": "w", "dtype": "float32", "shape": [2], "values": [10, 20]}],
    "nodes": [{"op": "Add", "inputs": ["x", "w"], "outputs": ["y"]}],
    "outputs": ["y"]
  },
  "cases": [{
    "inputs": {"x": {"dtype": "float32", "shape": [2, 2], "values": [1, 2, 3, 4]}},
    )" + std::string(kSampleExpect) +
                     "\n  }]\n}\n";
  for (const auto& [before, after] : edits) {
    const size_t at = text.find(before);
    EXPECT_NE(at, std::string::npos) << before;
    if (at != std::string::npos) text.replace(at, before.size(), after);
  }
  return text;
}

}  // namespace opserve::client
