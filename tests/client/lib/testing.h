// Small aids for tests of the client library and the CLI.
#pragma once

#include <gmock/gmock.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <functional>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "opserve/client.h"

namespace opserve::client {

// The Error that `work` throws, for FailsWith.
inline std::optional<Error> ErrorOf(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error;
  }
  return std::nullopt;
}

// An Error with this reason, whose message holds `text`.
MATCHER_P2(FailsWith, reason, text, "") {
  if (!arg) return false;
  *result_listener << arg->reason() << ": " << arg->what();
  return arg->reason() == reason && std::string(arg->what()).find(text) != std::string::npos;
}

inline Array Floats(std::vector<float> values) {
  Shape shape = {std::ssize(values)};
  return {std::move(shape), std::move(values)};
}

// Whether `condition` comes to hold, given far more time than it should need.
inline bool Eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

// One of those that other programs wrote.
inline std::filesystem::path TestFile(const std::string& name) {
  return "tests/client/lib/files/" + name;
}

// A path in a folder of the running test's own. Its parent exists.
inline std::filesystem::path Scratch(const std::filesystem::path& name) {
  const ::testing::TestInfo& test = *::testing::UnitTest::GetInstance()->current_test_info();
  auto path =
      std::filesystem::path(::testing::TempDir()) / test.test_suite_name() / test.name() / name;
  std::filesystem::create_directories(path.parent_path());
  return path;
}

inline std::filesystem::path WriteScratch(const std::filesystem::path& name,
                                          std::string_view contents) {
  std::filesystem::path path = Scratch(name);
  std::ofstream(path, std::ios::binary) << contents;
  return path;
}

}  // namespace opserve::client
