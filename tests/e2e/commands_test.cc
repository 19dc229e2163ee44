// The CLI's usage, and its commands other than `test`.

#include <cmath>
#include <fstream>

#include "tests/e2e/cli_fixture.h"

namespace opserve::client {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST_F(CliTest, EveryCommandHasHelpWithExamples) {
  EXPECT_THAT(Cli({"--version"}), Exits(0, "opserve "));
  for (const std::string command : {"test", "run", "op", "bench", "explain", "ops", "info"}) {
    EXPECT_THAT(Cli({command, "--help"}), Exits(0, "Examples:\n  opserve " + command));
  }
}

TEST_F(CliTest, BadUsageExitsWithTwo) {
  EXPECT_THAT(Cli({}), Exits(2, "Examples"));
  EXPECT_THAT(Cli({"frobnicate"}), Exits(2, R"(opserve: error: there is no command "frobnicate")"));
  EXPECT_THAT(Cli({"info", "--frob"}), Exits(2, R"(opserve: error: unexpected "--frob")"));
  EXPECT_THAT(Cli({"test"}), Exits(2, "PATH"));
  EXPECT_THAT(Cli({"info", "--backend", "tpu"}), Exits(2, "tpu"));
  EXPECT_THAT(Cli({"bench", Sample(), "--seconds", "nan"}), Exits(2, "--seconds"));
  EXPECT_THAT(Cli({"op", "Neg", "--attr", "x"}), Exits(2, "KEY=VALUE"));
  EXPECT_THAT(Cli({"run", Sample(), "--input", "v=v.npy"}), Exits(2, R"(no input "v")"));
  EXPECT_THAT(Cli({"run", Sample(), "--input", "x=absent.npy"}), Exits(2, "absent.npy"));
  EXPECT_EQ(CliJson({"test"}, 2).at("error").at("reason"), "INVALID_USAGE");
}

TEST_F(CliTest, AServerThatCannotServeExitsWithThree) {
  EXPECT_THAT(Cli({"info", "--server", "unix:absent"}), Exits(3, "cannot reach the server"));
  EXPECT_THAT(Cli({"run", Sample(), "--backend", "cuda"}), Exits(3, "cuda"));
  EXPECT_EQ(CliJson({"run", Sample(), "--shape", "x=1000000000,2"}, 3).at("error").at("code"),
            "RESOURCE_EXHAUSTED");
}

TEST_F(CliTest, SharedFlagsWorkOnEitherSideOfTheCommand) {
  EXPECT_EQ(CliJson({"--backend", "reference", "run", Sample()}).at("backend"), "reference");
  EXPECT_EQ(CliJson({"run", Sample(), "--backend", "reference"}).at("backend"), "reference");
}

TEST_F(CliTest, RunWritesEachOutput) {
  EXPECT_THAT(Cli({"run", Sample()}), Exits(0, "y  float32[2,2]  [11, 22, 13, 24]"));
  const std::string x = Saved("x.npy", Array({1, 2}, std::vector<float>{5, 6}));
  for (const std::string mode : {"eager", "graph"}) {
    EXPECT_THAT(
        Cli({"run", "--input", "x=" + x, Sample(), "--mode", mode, "--output-dir", Scratch(mode)}),
        Exits(0, "y.npy"));
    EXPECT_THAT(ValuesIn(mode + "/y.npy"), ElementsAre(15, 26));
  }
}

TEST_F(CliTest, RunWarnsOfNan) {
  const std::string x = Saved("x.npy", Array({1, 2}, std::vector<float>{5, NAN}));
  const CliResult result = Cli({"run", Sample(), "--input", x});
  EXPECT_THAT(result, Exits(0, "[15, nan]"));
  EXPECT_THAT(result, Exits(0, R"(output "y" is NaN in 1 of 2 places)"));
  EXPECT_THAT(Cli({"run", Sample()}), ::testing::Not(Exits(0, "NaN")));
}

TEST_F(CliTest, OnlyASoleInputNeedsNoName) {
  const std::string x = Saved("x.npy", Array({1, 2}, std::vector<float>{5, 6}));
  EXPECT_THAT(Cli({"run", Sample(), "--input", x}), Exits(0, "[15, 26]"));
  EXPECT_THAT(Cli({"run", Sample(), "--input", x, "--input", "x=" + x}), Exits(2, "twice"));
  EXPECT_THAT(Cli({"run", Sample(), "--input", x, "--shape", "1,2"}), Exits(2, "twice"));
  const std::string two = Sample({{"[-1, 2]}", R"([-1, 2]}, {"name": "x=v", "dtype": "int8"})"}});
  EXPECT_THAT(Cli({"run", two, "--input", x}), Exits(2, R"(has the inputs ["x", "x=v"])"));
  EXPECT_THAT(Cli({"run", two, "--input", "x=" + x, "--shape", "x=v="}), Exits(0, "[15, 26]"));
}

TEST_F(CliTest, OutputNamesStayInsideTheOutputFolder) {
  const std::string path = Sample({{R"(["y"])", R"(["../%y"])"}, {R"(["y"])", R"(["../%y"])"}});
  EXPECT_THAT(Cli({"run", path, "--output-dir", Scratch("out")}), Exits(0, ""));
  EXPECT_THAT(ValuesIn("out/.._%y.npy"), ElementsAre(11, 22, 13, 24));
  EXPECT_FALSE(std::filesystem::exists(Scratch("%y.npy")));
}

TEST_F(CliTest, OpTakesJsonOrBareWords) {
  const std::string x = Saved("x.npy", Array({1, 1, 1, 3}, std::vector<float>{-1, -2, -3}));
  EXPECT_THAT(Cli({"op", "MaxPool", "--attr", "kernel_size=[1,2]", "--attr", "stride=2", "--attr",
                   "pad_mode=same", x, "-o", Scratch("y.npy")}),
              Exits(0, "float32[1,1,1,2]"));
  EXPECT_THAT(ValuesIn("y.npy"), ElementsAre(-1, -3));
  EXPECT_THAT(Cli({"op", "MaxPool", x, "--attr", "stride=[1,"}), Exits(2, "--attr stride"));
  const nlohmann::json error = CliJson({"op", "MaxPool", x, "--attr", "stride=0"}, 2).at("error");
  EXPECT_EQ(error.at("attribute"), "stride");
}

TEST_F(CliTest, OpWritesOneFilePerOutput) {
  EXPECT_THAT(Cli({"op", "Split", "--attr", "output_num=2", "-o", Scratch("a.npy"), "-o",
                   Scratch("b.npy"), Saved("x.npy", Floats({1, 2}))}),
              Exits(0, "b.npy"));
  EXPECT_THAT(ValuesIn("a.npy"), ElementsAre(1));
  EXPECT_THAT(ValuesIn("b.npy"), ElementsAre(2));
}

TEST_F(CliTest, APreviewShowsIntegersInFull) {
  const std::string file = WriteScratch("preview.json", R"({"network": {"outputs": ["n"],
      "parameters": [{"name": "n", "dtype": "int64", "shape": [1], "values": [123456789]}]},
      "cases": [{}]})");
  EXPECT_THAT(Cli({"run", file}), Exits(0, "[123456789]"));
}

// Sixteen of the intermediates would pass the server's limit.
TEST_F(CliTest, AnEagerChainFreesEachValueAfterItsLastUse) {
  auto workload = nlohmann::json::parse(R"({"cases": [{}], "network": {"outputs": ["y"],
      "parameters": [{"name": "0", "dtype": "int8", "shape": [20000000], "init": {"kind": "one"}}],
      "nodes": [{"op": "ReduceMin", "inputs": ["21"], "outputs": ["y"]}]}})");
  for (int i = 0; i < 21; ++i) {
    workload["network"]["nodes"].push_back(
        {{"op", "Neg"}, {"inputs", {std::to_string(i)}}, {"outputs", {std::to_string(i + 1)}}});
  }
  EXPECT_THAT(Cli({"run", WriteScratch("chain.json", workload.dump()), "--mode", "eager"}),
              Exits(0, "[-1]"));
}

TEST_F(CliTest, ALongTransferShowsABarOnATerminal) {
  const std::string x = Saved("x.npy", Floats(std::vector<float>(5 << 20, 1)));
  EXPECT_THAT(RunOnTerminal(CliCommand({"op", "Neg", x, "--server", server_->address()})),
              AllOf(Exits(0, "sent 1 MiB of 20 MiB"), Exits(0, "received "), Exits(0, "[-1, -1,")));
}

TEST_F(CliTest, BenchTimesComputeAndRoundTrips) {
  const nlohmann::json report =
      CliJson({"bench", Sample(), "--seconds", "0.1", "--concurrency", "3"});
  EXPECT_EQ(report.at("backend"), "cpu");
  EXPECT_GT(report.at("requests_per_second"), 0);
  EXPECT_GE(report.at("round_trip").at("runs"), 3);
  for (const auto* span : {"compute", "round_trip"}) {
    EXPECT_LE(report.at(span).at("min_ms"), report.at(span).at("median_ms"));
    EXPECT_LE(report.at(span).at("median_ms"), report.at(span).at("p99_ms"));
  }
  EXPECT_TRUE(CliJson({"bench", Sample(), "--seconds", "0.01", "--compute-only"})
                  .at("round_trip")
                  .is_null());
}

TEST_F(CliTest, MissingInputsAreRandom) {
  const std::string json = SampleWorkload();
  const std::string path =
      WriteScratch("bare.json", json.substr(0, json.find(",\n  \"cases")) + "}");
  EXPECT_THAT(Cli({"bench", path, "--seconds", "0.01"}), Exits(0, "round trip"));
  EXPECT_THAT(Cli({"explain", path}), Exits(0, "output y: float32[1,2]"));
  EXPECT_THAT(Cli({"explain", path, "--shape", "x=7,2"}), Exits(0, "output y: float32[7,2]"));
  EXPECT_THAT(Cli({"run", path}), Exits(2, R"(--input is missing for "x" (float32[)"));

  EXPECT_EQ(Cli({"explain", path}).errors, "");
  const std::string open = WriteScratch("open.json", R"({"network": {"outputs": ["x"],
      "inputs": [{"name": "x", "dtype": "int8", "shape": [2, -1]}]}})");
  EXPECT_THAT(Cli({"explain", open}),
              AllOf(Exits(0, "int8[2,1]"), Exits(0, "with no --shape its dynamic sizes are 1")));
}

TEST_F(CliTest, ExplainShowsStepsAndProfileTimesThem) {
  EXPECT_THAT(Cli({"explain", Sample()}), Exits(0, "1 step, arena"));
  const nlohmann::json step = CliJson({"explain", Sample()}).at("steps").at(0);
  EXPECT_EQ(step.at("backend"), "cpu");
  EXPECT_FALSE(step.contains("time_ms"));
  EXPECT_TRUE(CliJson({"explain", Sample(), "--profile"}).at("steps").at(0).contains("time_ms"));
}

TEST_F(CliTest, ExplainWritesItsProfileAsATrace) {
  const std::string file = Scratch("trace.json");
  const nlohmann::json step = CliJson({"explain", Sample(), "--trace", file}).at("steps").at(0);
  const nlohmann::json event = nlohmann::json::parse(std::ifstream(file)).at("traceEvents").at(0);
  EXPECT_EQ(event.at("name"), step.at("name"));
  EXPECT_NEAR(event.at("dur").get<double>(), 1e3 * step.at("time_ms").get<double>(), 2e-3);
  EXPECT_THAT(Cli({"explain", Sample(), "--trace", file + "/within"}), Exits(2, "cannot write"));
}

TEST_F(CliTest, ExactRulesOutWinograd) {
  const std::string file = WriteScratch("layer.json", R"({"name": "layer", "network": {
    "inputs": [{"name": "x", "dtype": "float32", "shape": [1, 64, 32, 32]}],
    "parameters": [{"name": "w", "dtype": "float32", "shape": [64, 64, 3, 3], "init": {"kind": "one"}}],
    "nodes": [{"op": "Conv2D", "inputs": ["x", "w"], "outputs": ["y"]}], "outputs": ["y"]}})");
  EXPECT_THAT(Cli({"explain", file}), Exits(0, "Winograd"));
  EXPECT_THAT(Cli({"explain", file, "--exact"}), Exits(0, "product 3x3"));
}

TEST_F(CliTest, OpsAndInfoDescribeTheServer) {
  EXPECT_THAT(Cli({"ops"}), AllOf(Exits(0, "Conv3D "), Exits(0, "ReduceSum ")));
  EXPECT_THAT(Cli({"ops", "Padding"}), AllOf(Exits(0, "pad_dim_size"), Exits(0, "default 8")));
  EXPECT_EQ(CliJson({"ops", "Padding"}).at("ops").at(0).at("attributes").at(0).at("default"), 8);
  EXPECT_THAT(Cli({"ops", "maxpool"}), Exits(2, "did you mean MaxPool"));
  EXPECT_THAT(Cli({"ops", "ops.matrix_solve"}), Exits(2, "did you mean MatrixSolve?"));
  EXPECT_THAT(Cli({"ops", "com.microsoft.QGemm"}), Exits(2, "did you mean onnx.microsoft.QGemm?"));
  EXPECT_THAT(Cli({"ops", "--search", "sparse matmul"}),
              AllOf(Exits(0, "Sparse tensors\n  SparseTensorDenseMatmul "),
                    ::testing::Not(Exits(0, "BatchMatMul"))));
  EXPECT_THAT(Cli({"ops", "--search", "no such words"}), Exits(2, "no op of the server matches"));
  EXPECT_THAT(Cli({"info"}).output, AllOf(HasSubstr("reference"), HasSubstr("of 256 MiB used")));
  EXPECT_EQ(CliJson({"info"}).at("default_backend"), "cpu");
}

}  // namespace
}  // namespace opserve::client
