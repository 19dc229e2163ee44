// One server for a suite of tests of the CLI.
#pragma once

#include <nlohmann/json.hpp>

#include "tests/client/lib/sample_workload.h"
#include "tests/client/lib/testing.h"
#include "tests/e2e/cli_process.h"
#include "tests/e2e/server_process.h"

namespace opserve::client {

// A CliResult with this exit code, and `text` on either stream.
MATCHER_P2(Exits, code, text, "") {
  return arg.exit_code == code && (arg.output + arg.errors).find(text) != std::string::npos;
}

class CliTest : public ::testing::Test {
 protected:
  static void SetUpTestSuite() {
    server_.emplace(
        ServerProcess::Options{.flags = {"--backend", "cpu", "--memory-limit", "256MiB"},
                               .environment = {{"CUDA_VISIBLE_DEVICES", ""}}});
  }
  static void TearDownTestSuite() {
    EXPECT_EQ(server_->process().Stop(), 0);
    server_.reset();
  }

  static CliResult Cli(std::vector<std::string> args) {
    return RunCaptured(CliCommand(std::move(args), {{"OPSERVE_SERVER", server_->address()}}));
  }

  // Throws unless standard output is one document.
  static nlohmann::json CliJson(std::vector<std::string> args, int exit_code = 0) {
    args.emplace_back("--json");
    const CliResult result = Cli(std::move(args));
    EXPECT_EQ(result.exit_code, exit_code) << result;
    return nlohmann::json::parse(result.output);
  }

  // Writes an edited sample workload, and gives its path.
  static std::string Sample(
      std::initializer_list<std::pair<std::string_view, std::string_view>> edits = {},
      const std::string& name = "sample.json") {
    return WriteScratch(name, SampleWorkload(edits));
  }

  static std::string Saved(const std::string& name, const Array& array) {
    array.Save(Scratch(name));
    return Scratch(name);
  }

  static std::vector<double> ValuesIn(const std::string& name) {
    return Array::Load(Scratch(name)).ToDoubles();
  }

  static inline std::optional<ServerProcess> server_;
};

}  // namespace opserve::client
