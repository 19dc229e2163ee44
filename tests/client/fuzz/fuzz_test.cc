// `opserve fuzz`, on the real server.

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "client/cli/fuzz/recipes.h"
#include "tests/client/lib/testing.h"
#include "tests/e2e/cli_process.h"
#include "tests/e2e/server_process.h"

namespace opserve {
namespace {

using Json = nlohmann::json;
using Words = std::vector<std::string>;
using ::testing::HasSubstr;

constexpr char kFaulty[] = "tests/client/fuzz/faulty_kernels.so";
constexpr char kNewOps[] = "tests/kernels/plugin/new_ops.so";
constexpr char kRightPool[] = "kernels/plugin/examples/max_pool.so";
constexpr char kWrongPool[] = "tests/kernels/plugin/wrong_max_pool.so";

Json Cli(Words args, int exit_code) {
  args.emplace_back("--json");
  if (std::ranges::count(args, "--backend") == 0) args.insert(args.end(), {"--backend", "cpu"});
  const CliResult result = RunCaptured(CliCommand(std::move(args)));
  EXPECT_EQ(result.exit_code, exit_code) << result;
  return Json::parse(result.output);
}

Json Fuzz(const std::string& op, Words flags, int exit_code) {
  flags.insert(flags.begin(), {"fuzz", op, "--repro", client::Scratch("new földer")});
  return Cli(std::move(flags), exit_code);
}

// The shrunk call. Its file must fail with the plugin, and pass without it.
std::string Shrunk(const std::string& op, const char* plugin, Words flags = {}) {
  flags.insert(flags.end(), {"--plugin", plugin});
  const Json failure = Fuzz(op, flags, 1)["failure"];
  Cli({"test", failure["file"], "--plugin", plugin}, 1);
  Cli({"test", failure["file"]}, 0);
  return failure["shrunk"];
}

std::string Refusal(const std::string& op, const Words& flags) {
  return Fuzz(op, flags, 2)["error"]["message"];
}

TEST(FuzzTest, FindsAndShrinksAWrongBorderPixel) {
  for (const char* seed : {"1", "2", "3"}) {
    EXPECT_THAT(Shrunk("MaxPool", kWrongPool, {"--seed", seed}),
                ::testing::MatchesRegex(R"(MaxPool\(float32\[1,1,1,1\]\) )"
                                        R"(kernel_size=\[[12],[12]\] pad_mode="same")"));
  }
  EXPECT_THAT(Shrunk("onnx.MaxPool", kWrongPool),
              ::testing::ContainsRegex(R"(float32\[1,1,[12],[12]\])"));
}

TEST(FuzzTest, FindsWinogradWithoutItsGuard) {
  const ServerProcess server(
      {.program = "tests/client/fuzz/unguarded_opserved", .flags = {"--backend", "cpu"}});
  const Json failure = Fuzz("Conv2D", {"--server", server.address()}, 1)["failure"];
  EXPECT_THAT(failure["kernels"].dump(), HasSubstr("Winograd"));
  Cli({"test", failure["file"], "--server", server.address()}, 1);
  Cli({"test", failure["file"]}, 0);
}

TEST(FuzzTest, ReachesBothOfWinogradsKernelsAndFusedActivations) {
  EXPECT_THAT(Fuzz("Conv2D", {}, 0)["kernels"].dump(),
              ::testing::AllOf(HasSubstr("Winograd 3x3"), HasSubstr("Winograd along the height"),
                               HasSubstr("+Relu6")));
}

TEST(FuzzTest, PassesTheRightPluginAndSaysThatItRan) {
  const Json report = Fuzz("MaxPool", {"--plugin", kRightPool}, 0);
  EXPECT_EQ(report["passed"], true);
  EXPECT_EQ(report["calls"], 200);
  EXPECT_GT(report["kernels"]["MaxPool on cpu: plugin max_pool: loops"], 20);
}

TEST(FuzzTest, OneSeedGivesOneRun) {
  const auto run = [](const char* seed) {
    return Fuzz("MaxPool", {"--plugin", kWrongPool, "--seed", seed}, 1)["failure"]["found"];
  };
  EXPECT_EQ(run("7"), run("7"));
  EXPECT_NE(run("7"), run("8"));
}

TEST(FuzzTest, ASecondRunKeepsTheFirstReproducer) {
  const auto run = [] { return Fuzz("MaxPool", {"--plugin", kWrongPool}, 1)["failure"]["file"]; };
  const std::string first = run(), second = run();
  EXPECT_NE(first, second);
  for (const std::string& file : {first, second}) Cli({"test", file, "--plugin", kWrongPool}, 1);
}

TEST(FuzzTest, ShrinksToLittleMoreThanOneVector) {
  const Json failure = Fuzz("Square", {"--plugin", kFaulty}, 1)["failure"];
  const Json file = Json::parse(std::ifstream(failure["file"].get<std::string>()));
  EXPECT_THAT(file["cases"][0]["inputs"]["x"]["values"].size(),
              ::testing::AllOf(::testing::Gt(16), ::testing::Lt(32)));
}

TEST(FuzzTest, FindsASmallErrorUnlessItIsAllowed) {
  EXPECT_EQ(Shrunk("Tanh", kFaulty), "Tanh(float32[])");
  Fuzz("Tanh", {"--plugin", kFaulty, "--rtol", "1e-3"}, 0);
}

TEST(FuzzTest, KeepsIntegersThatJsonCannotHold) {
  EXPECT_THAT(Shrunk("Abs", kFaulty, {"--dtype", "int64"}), HasSubstr("int64"));
}

TEST(FuzzTest, ShrinksACallThatTheKernelFails) {
  EXPECT_EQ(Shrunk("Neg", kFaulty), "Neg(float32[1,1])");
}

TEST(FuzzTest, FindsMisuseOfMemoryInTheSmallestCall) {
  for (const std::string op : {"ReLU", "Sqrt", "Log"}) {
    EXPECT_EQ(Shrunk(op, kFaulty), op + "(float32[])");
  }
}

TEST(FuzzTest, WarnsIfThePluginTookNoCall) {
  const CliResult result = RunCaptured(CliCommand(
      {"fuzz", "MaxPool", "--plugin", kWrongPool, "--dtype", "float64", "--backend", "cpu"}));
  EXPECT_EQ(result.exit_code, 0) << result;
  EXPECT_THAT(result.errors, HasSubstr("no call reached a plugin's kernel"));
}

TEST(FuzzTest, SavesTheCallThatEndedTheServer) {
  const Json failure = Fuzz("Exp", {"--plugin", kFaulty}, 3)["failure"];
  EXPECT_THAT(failure["message"], HasSubstr("stopped answering"));
  Cli({"test", failure["file"]}, 0);
}

TEST(FuzzTest, ComparesANewOpWithThePluginsReference) {
  EXPECT_EQ(Fuzz("Fold", {"--plugin", kNewOps, "--calls", "50"}, 0)["calls"], 50);
  EXPECT_EQ(Fuzz("Scale", {"--plugin", kFaulty}, 1)["failure"]["shrunk"], "Scale(float32[]) by=-1");
}

TEST(FuzzTest, NeverPassesWithNothingCompared) {
  EXPECT_THAT(Refusal("Picky", {"--plugin", kNewOps, "--calls", "1"}),
              HasSubstr("nothing will do"));
  EXPECT_THAT(Refusal("Shift", {"--plugin", kNewOps}), HasSubstr("no plugin has a reference"));
  EXPECT_THAT(Refusal("ReLU", {"--backend", "reference"}), HasSubstr("reference with itself"));
  EXPECT_THAT(Refusal("ReLU", {"--calls", "0"}), HasSubstr("--calls"));
  EXPECT_THAT(Refusal("ReLU", {"--rtol", "nan"}), HasSubstr("a tolerance must be finite"));
  EXPECT_THAT(Refusal("Erf", {"--dtype", "int8"}), HasSubstr("Erf takes float16"));
  EXPECT_THAT(Refusal("onnx.If", {}), HasSubstr("only runs its subgraphs"));
  EXPECT_THAT(Refusal("Vjp", {}), HasSubstr("only transforms another op"));
  EXPECT_THAT(Refusal("Maxpool", {}), HasSubstr(R"(did you mean "MaxPool"?)"));
}

TEST(FuzzTest, KeepsPlainCallsAsWorkloadsThatPass) {
  const std::string folder = client::Scratch("kept");
  Fuzz("Unstack", {"--plain", "--keep", folder, "--calls", "5"}, 0);
  EXPECT_EQ(Cli({"test", folder}, 0)["passed"], 5);
}

TEST(FuzzTest, EveryBuiltInOpHasARecipeAndIsCleanOnTheCpu) {
  const ServerProcess server({.flags = {"--backend", "cpu"}});
  const std::vector<client::OpInfo> ops = client::Client(server.address()).Ops();
  ASSERT_GT(ops.size(), 100);
  for (const client::OpInfo& op : ops) {
    SCOPED_TRACE(op.name);
    if (fuzz::RunsOtherOps(op)) continue;
    EXPECT_NE(fuzz::FindRecipe(op), nullptr);
    EXPECT_EQ(Fuzz(op.name, {"--server", server.address(), "--calls", "20"}, 0)["calls"], 20);
  }
}

}  // namespace
}  // namespace opserve
