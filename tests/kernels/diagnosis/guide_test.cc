// Runs the console blocks of docs/diagnosis.md, and holds them to the output that they show.

#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <regex>

#include "client/workload/files.h"
#include "tests/client/lib/testing.h"
#include "tests/e2e/cli_process.h"

namespace opserve::client {
namespace {

namespace fs = std::filesystem;

struct Block {
  std::string script;
  std::vector<std::string> shown;  // Without the lines that are just "...".
};

// Small errors and times differ between processors, and the widths of columns with them.
std::string Steady(std::string_view line) {
  static const std::regex kVarying(R"(\d\.\de-\d\d|\d+ ms|\d+\.\d{3,})"), kSpaces(" +");
  return std::regex_replace(std::regex_replace(std::string(line), kVarying, "#"), kSpaces, " ");
}

std::vector<Block> BlocksOf(const std::string& page) {
  std::vector<Block> blocks;
  bool is_inside = false;
  for (std::string_view line : absl::StrSplit(page, '\n')) {
    if (line.starts_with("```")) {
      is_inside = line == "```console";
      if (is_inside) blocks.emplace_back();
    } else if (is_inside && absl::ConsumePrefix(&line, "$ ")) {
      blocks.back().script += std::string(line) + "\n";
    } else if (is_inside && line != "...") {
      blocks.back().shown.push_back(Steady(line));
    }
  }
  return blocks;
}

TEST(GuideTest, EveryCommandPrintsWhatThePageShows) {
  const fs::path root = fs::current_path(), checkout = Scratch("checkout");
  fs::create_directory(checkout);
  for (const char* folder : {"bench", "docs"}) fs::create_symlink(root / folder, checkout / folder);
  fs::create_symlink(root, checkout / "bazel-bin");

  const std::vector<Block> blocks = BlocksOf(workload::ReadFile("docs/diagnosis.md"));
  ASSERT_GE(blocks.size(), 4);
  for (const auto& [script, shown] : blocks) {
    Command command = CliCommand({}, {{"OPSERVE_SERVER_PROGRAM", root / "server/main/opserved"},
                                      {"CUDA_VISIBLE_DEVICES", ""}});
    command.args = {"-c", R"(cd "$1" && opserve() { "$0" "$@"; } && )" + script,
                    root / command.program, checkout};
    command.program = "/bin/bash";
    const CliResult result = RunCaptured(std::move(command));
    auto next = shown.begin();
    for (const std::string_view line : absl::StrSplit(result.output, '\n')) {
      if (next != shown.end() && Steady(line) == *next) ++next;
    }
    EXPECT_TRUE(next == shown.end()) << script << "does not print: " << *next << "\n" << result;
  }
}

}  // namespace
}  // namespace opserve::client
