// `opserve compare` and `explain --dot`, through the real programs.

#include <cmath>

#include "client/workload/files.h"
#include "tests/e2e/cli_fixture.h"

namespace opserve::client {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

// Under force_fp16, 300 squared overflows in the node with the awkward name.
std::string Overflowing() {
  return WriteScratch("a net.json", R"({
  "network": {
    "inputs": [{"name": "x", "dtype": "float32", "shape": [2]}],
    "parameters": [{"name": "../w", "dtype": "float32", "shape": [2], "values": [2, 2]}],
    "nodes": [
      {"op": "Abs", "inputs": ["x"], "outputs": ["a"]},
      {"op": "onnx.Pow", "inputs": ["a", "../w"], "outputs": ["<script>\"é\\&"]},
      {"op": "Sqrt", "inputs": ["<script>\"é\\&"], "outputs": ["y"]}
    ],
    "outputs": ["y"]
  },
  "precision": "force_fp16",
  "vmap": {"in_axes": [1], "out_axes": [0]},
  "cases": [{"inputs": {"x": {"dtype": "float32", "shape": [2, 3], "values": [1, 2, 3, 4, 5, -300]}}}]
})");
}

TEST_F(CliTest, CompareNamesTheNodeAndWritesATestThatFailsUntilItIsFixed) {
  const nlohmann::json report =
      CliJson({"compare", Overflowing(), "--repro", Scratch("new/repro")}, 1);
  EXPECT_EQ(report["diverged"], true);
  EXPECT_EQ(report["first_divergence"], "<script>\"é\\&");
  const nlohmann::json& guilty = report["nodes"][1];
  EXPECT_EQ(guilty["op"], "onnx.Pow");
  EXPECT_GT(guilty["own_error"].get<double>(), 1e300);
  EXPECT_EQ(guilty["own"]["worst_index"], nlohmann::json({2, 1}));
  EXPECT_EQ(guilty["own"]["got"], "Infinity");
  EXPECT_EQ(guilty["own"]["want"], 90000);
  EXPECT_EQ(report["nodes"][2]["own_error"], 0);
  EXPECT_GT(report["nodes"][2]["total_error"].get<double>(), 1e300);

  EXPECT_THAT(Cli({"test", Scratch("new/repro")}), Exits(1, "got inf, want 90000"));
  EXPECT_THAT(Cli({"test", Scratch("new/repro"), "--precision", "strict"}), Exits(0, "1 passed"));
}

TEST_F(CliTest, ALargeReproducerTravelsInChunksAndIsFreed) {
  const std::string x = Saved("x.npy", Array({1'000'000, 2}, std::vector<float>(2'000'000, 65500)));
  EXPECT_THAT(Cli({"compare", Sample(), "--input", x, "--precision", "force_fp16", "--repro",
                   Scratch("repro")}),
              Exits(1, "overflow: Add"));
  EXPECT_THAT(Cli({"test", Scratch("repro")}), Exits(1, "1000000 of 2000000 values are off"));
  EXPECT_EQ(CliJson({"info"})["counters"]["resident_tensors"], 0);
}

TEST_F(CliTest, ThePageKeepsNamesAsTextAndFetchesNothing) {
  EXPECT_THAT(Cli({"compare", Overflowing(), "--html", Scratch("page.html")}),
              Exits(1, "diverged"));
  EXPECT_THAT(workload::ReadFile(Scratch("page.html")),
              AllOf(HasSubstr("<td>&lt;script&gt;&quot;é\\&amp;<td"), HasSubstr("Heat map"),
                    HasSubstr("ran on cpu: "), Not(HasSubstr("<script")), Not(HasSubstr("://")),
                    Not(HasSubstr("nan"))));
  EXPECT_THAT(Cli({"compare", Sample(), "--html", Scratch("no") / "page.html"}),
              Exits(2, "page.html: cannot write it"));
}

TEST_F(CliTest, ACleanComparisonWritesNoReproducer) {
  const nlohmann::json report =
      CliJson({"compare", TestFile("classifier.onnx"), "--repro", Scratch("repro")});
  EXPECT_EQ(report["passed"], true);
  EXPECT_EQ(report["first_divergence"], nullptr);
  EXPECT_EQ(report["nodes"].back()["output"], "logits");
  EXPECT_FALSE(std::filesystem::exists(Scratch("repro")));
}

TEST_F(CliTest, TheReferenceAgainstItselfIsNoPass) {
  const nlohmann::json report = CliJson({"compare", Sample(), "--backend", "reference"}, 2);
  EXPECT_EQ(report["self_comparison"], true);
  EXPECT_EQ(report["passed"], false);
  EXPECT_THAT(Cli({"compare", Sample(), "--backend", "reference"}), Exits(2, "with itself"));
}

TEST_F(CliTest, CompareRefusesWhatItCannotUse) {
  EXPECT_THAT(Cli({"compare", Sample(), "--rtol", "-1"}), Exits(2, "not negative"));
  EXPECT_THAT(Cli({"compare", Sample(), "--atol", "nan"}), Exits(2, "finite"));
  EXPECT_THAT(Cli({"compare", Sample(), "--backend", "cuda"}), Exits(3, "unavailable"));
  EXPECT_THAT(Cli({"compare", Sample(), "--plugin", "a.so"}), Exits(2, "private server"));
  EXPECT_THAT(Cli({"compare", Sample(), "--model-version", "1"}), Exits(2, "served model"));
  EXPECT_THAT(RunCaptured(CliCommand({"compare", "resnet"})), Exits(2, "needs --server"));
}

TEST_F(CliTest, AServedModelsNameIsANetwork) {
  std::filesystem::copy_file(TestFile("classifier.onnx"), Scratch("models/colours/3/model.onnx"));
  const ServerProcess server(
      {.flags = {"--backend", "cpu", "--model-repository", Scratch("models")}});
  const auto cli = [&](std::vector<std::string> args) {
    return RunCaptured(CliCommand(std::move(args), {{"OPSERVE_SERVER", server.address()}}));
  };
  // Its logits are the means of the channels, times 1, 2 and 4.
  const std::string x = Saved("x.npy", Array({1, 3, 4, 6}, std::vector<float>(72, 20000)));
  EXPECT_THAT(cli({"run", "colours", "--input", x}), Exits(0, "[20000, 40000, 80000]"));
  EXPECT_THAT(cli({"bench", "colours", "--seconds", "0.01"}), Exits(0, "round trip"));
  EXPECT_THAT(cli({"explain", "colours", "--model-version", "3"}), Exits(0, "float32[1,3]"));
  EXPECT_THAT(cli({"compare", "colours", "--input", x}), Exits(0, "no divergence"));
  EXPECT_THAT(cli({"compare", "colours", "--input", x, "--precision", "force_fp16"}),
              Exits(1, "got inf, want 80000"));
  EXPECT_THAT(cli({"run", "colours", "--input", x, "--mode", "eager"}), Exits(2, "graph mode"));
  EXPECT_THAT(cli({"explain", "colours", "--model-version", "2"}), Exits(2, "colours"));
  EXPECT_THAT(cli({"compare", "colors"}), Exits(2, "colors"));
}

// Runs `ops` one after another on `x`, with the plugin.
CliResult CompareChain(const std::vector<std::string>& ops, std::vector<float> x,
                       const std::string& precision = "strict") {
  nlohmann::json network = {{"inputs", {{{"name", "x"}, {"dtype", "float32"}, {"shape", {-1}}}}}};
  for (std::string last = "x"; const std::string& op : ops) {
    network["nodes"].push_back(
        {{"op", op}, {"inputs", {std::exchange(last, op)}}, {"outputs", {op}}});
  }
  network["outputs"] = {ops.back()};
  Floats(std::move(x)).Save(Scratch("x.npy"));
  return RunCaptured(CliCommand(
      {"compare", WriteScratch("chain.json", nlohmann::json{{"network", network}}.dump()),
       "--input", Scratch("x.npy"), "--backend", "cpu", "--precision", precision, "--plugin",
       "tests/kernels/diagnosis/subtle_kernels.so"}));
}

TEST(PluginComparisonTest, ANaNExcusesNothing) {
  EXPECT_THAT(CompareChain({"ReLU"}, {1, -2, NAN}), Exits(1, "wrong: ReLU"));
  EXPECT_THAT(CompareChain({"Neg"}, {1, -2, NAN}), Exits(1, "wrong: Neg"));
}

TEST(PluginComparisonTest, SmallValuesCountOnceALaterNodeNeedsThem) {
  EXPECT_THAT(CompareChain({"Exp", "Abs"}, {15, -4}), Exits(0, "no divergence"));
  EXPECT_THAT(CompareChain({"Exp", "Abs", "Log"}, {15, -4}),
              Exits(1, R"(diverged at "Exp": 1 finding)"));
}

TEST(PluginComparisonTest, AKernelThatWritesToItsInputIsNamed) {
  EXPECT_THAT(CompareChain({"Square"}, {2, 3}),
              AllOf(Exits(1, "node 0 (Square"), Exits(1, "wrote to an input")));
}

TEST(PluginComparisonTest, AKernelThatWasNotCheckedIsNotPassedInSilence) {
  EXPECT_THAT(CompareChain({"Same"}, {1}), Exits(2, "nothing was checked"));
  EXPECT_THAT(CompareChain({"Neg"}, {1}, "force_fp16"), Exits(0, "no test of --plugin"));
}

TEST_F(CliTest, ExplainDrawsTheFlowBetweenSteps) {
  const CliResult result = Cli({"explain", Overflowing(), "--dot", "--precision", "strict"});
  EXPECT_THAT(result, Exits(0, R"(v0 [label="x", shape=ellipse];)"));
  EXPECT_THAT(result.output, AllOf(HasSubstr(R"(for a, <script>\"é\\&amp;, y)"),
                                   HasSubstr("v0 -> v1"), HasSubstr("v1 -> v2")));
  EXPECT_THAT(Cli({"explain", Sample(), "--dot", "--profile"}), Exits(0, " ms\""));
}

}  // namespace
}  // namespace opserve::client
