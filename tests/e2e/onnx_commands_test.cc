// The CLI on ONNX models and ops, and on pictures.

#include "tests/e2e/cli_fixture.h"

namespace opserve::client {
namespace {

using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Pointwise;

// Its logits are the means of the channels of float32[-1,3,4,6], times 1, 2 and 4.
std::string Classifier() { return TestFile("classifier.onnx"); }

TEST_F(CliTest, RunsAnOnnxModelInBothModes) {
  std::filesystem::copy_file(Classifier(), Scratch("MODEL.ONNX"));
  const std::string x = Saved("x=1.npy", Array({2, 3, 4, 6}, std::vector<float>(144, 3)));
  for (const std::string mode : {"eager", "graph"}) {
    EXPECT_THAT(Cli({"run", Scratch("MODEL.ONNX"), "--input", x, "--mode", mode}),
                Exits(0, "logits  float32[2,3]  [3, 6, 12, 3, 6, 12]"));
  }
  EXPECT_THAT(Cli({"run", Classifier()}), Exits(2, R"("x")"));
  EXPECT_THAT(Cli({"run", "absent.onnx"}), Exits(2, "error: absent.onnx: cannot read"));
}

TEST_F(CliTest, CommonMistakesGetTheirCauseNamed) {
  EXPECT_THAT(Cli({"op", "onnx.Split", "--attr", "num_outputs=2", Saved("x.npy", Floats({1, 2}))}),
              Exits(2, "gives 2; give --output-count N"));
  EXPECT_THAT(
      Cli({"run", Classifier(), "--labels", WriteScratch("labels.json", R"(["a", "b", "c"])")}),
      Exits(2, "it is JSON"));
  EXPECT_THAT(Cli({"run", WriteScratch("net.json", R"({"network": "m.onnx"})")}),
              Exits(2, R"(line 1: network must be an object; a model is named as {"onnx")"));
}

TEST_F(CliTest, BenchesAndExplainsAnOnnxModel) {
  EXPECT_THAT(Cli({"bench", Classifier(), "--seconds", "0.01"}), Exits(0, "round trip"));
  EXPECT_THAT(Cli({"explain", Classifier(), "--shape", "5,3,4,6"}),
              Exits(0, "output logits: float32[5,3]"));
}

// The expected values are PyTorch's, on Pillow's resized picture.
TEST_F(CliTest, ClassifiesAPicture) {
  std::vector<std::string> args = {
      "run",      Classifier(),
      "--input",  TestFile("orientation_6.jpg"),
      "--mean",   "0.4,0.1,0.5",
      "--std",    "0.5",
      "--labels", WriteScratch("labels.txt", "red\r\ngreen\r\nblue\r\n"),
      "--top",    "2"};
  EXPECT_TRUE(Cli(args).output.starts_with(" 72.9%  1  green\n 17.5%  0  red\n")) << Cli(args);

  args.insert(args.end(), {"--output-dir", Scratch("out")});
  const nlohmann::json best = CliJson(args).at("outputs").at(0).at("top").at(0).at(0);
  EXPECT_EQ(best.at("label"), "green");
  EXPECT_EQ(best.at("index"), 1);
  EXPECT_THAT(ValuesIn("out/logits.npy"),
              Pointwise(DoubleNear(1e-5), {0.186913, 1.613573, -0.408050}));
}

TEST_F(CliTest, ShapeSizesAPictureAndEachSampleGetsItsClasses) {
  EXPECT_THAT(Cli({"run", Classifier(), "--input", TestFile("rgb.png"), "--shape", "2,3,4,6",
                   "--top", "1"}),
              AllOf(Exits(0, "logits[0]\n"), Exits(0, "logits[1]\n")));
}

TEST_F(CliTest, PictureFlagsAreNeverIgnored) {
  const auto run = [](const std::string& flag, const std::string& value) {
    return Cli({"run", Classifier(), "--input", TestFile("rgb.png"), flag, value});
  };
  EXPECT_THAT(run("--std", "1,0,1"), Exits(2, "--std: it takes positive numbers"));
  EXPECT_THAT(run("--mean", "nan"), Exits(2, "--mean: it takes numbers"));
  EXPECT_THAT(run("--mean", "124,116,104"), Exits(0, "warning: --mean is over 1"));
  EXPECT_THAT(run("--labels", WriteScratch("two.txt", "a\nb\n")),
              Exits(2, "--labels has 2 lines, and needs an output of [N,2], got float32[1,3]"));
  EXPECT_THAT(Cli({"run", Sample(), "--mean", "0.5"}), Exits(2, "are for pictures"));
  EXPECT_THAT(Cli({"run", Sample(), "--input", TestFile("rgb.png")}),
              Exits(2, "rgb.png: a picture needs an input of"));
}

TEST_F(CliTest, AWorkloadFileNamesAModelAndItsWeights) {
  std::filesystem::copy_file(Classifier(), Scratch("m.onnx"));
  const std::string header = R"({"gain": {"dtype": "F32", "shape": [3], "data_offsets": [0, 12]}})";
  WriteScratch("zeros.safetensors", static_cast<char>(header.size()) + std::string(7, '\0') +
                                        header + std::string(12, '\0'));
  const auto test = [](const std::string& network, const std::string& logits) {
    return Cli({"test", WriteScratch("w.json", R"({"network": {)" + network + R"(}, "cases": [{
        "inputs": {"x": {"dtype": "float32", "shape": [1, 3, 4, 6], "init": {"kind": "arange"}}},
        "expect": {"logits": {"dtype": "float32", "shape": [1, 3], "values": )" +
                                                   logits + "}}}]}")});
  };
  EXPECT_THAT(test(R"("onnx": "m.onnx")", "[11.5, 71, 238]"), Exits(0, "1 passed"));
  EXPECT_THAT(Cli({"run", Scratch("w.json")}), Exits(0, "[11.5, 71, 238]"));
  EXPECT_THAT(test(R"("onnx": "m.onnx")", "[0, 0, 0]"), Exits(1, "3 of 3 values are off"));
  EXPECT_THAT(test(R"("onnx": "m.onnx", "safetensors": "zeros.safetensors")", "[0, 0, 0]"),
              Exits(0, "1 passed"));
  EXPECT_THAT(test(R"("onnx": "absent.onnx")", "[0, 0, 0]"), Exits(2, "absent.onnx"));
  EXPECT_THAT(test(R"("onnx": "m.onnx", "outputs": ["means"])", "[0, 0, 0]"),
              Exits(2, "with onnx"));
}

TEST_F(CliTest, OpLeavesAnOptionalInputOut) {
  EXPECT_THAT(Cli({"op", "onnx.Clip", Saved("x.npy", Floats({-5, 1, 5})), "-",
                   Saved("max.npy", Array({}, std::vector<float>{2}))}),
              Exits(0, "[-5, 1, 2]"));
}

TEST_F(CliTest, OpGivesOptionalOutputsWhenAsked) {
  const auto pool = [](std::vector<std::string> flags) {
    flags.insert(flags.begin(), {"op", "onnx.MaxPool", "--attr", "kernel_shape=[2]",
                                 Saved("x.npy", Array({1, 1, 3}, std::vector<float>{7, 5, 6}))});
    return flags;
  };
  EXPECT_EQ(CliJson(pool({})).at("outputs").size(), 1);
  EXPECT_THAT(Cli(pool({"--output-count", "2"})), AllOf(Exits(0, "[7, 6]"), Exits(0, "[0, 2]")));
  EXPECT_THAT(Cli(pool({"-o", Scratch("y.npy"), "-o", Scratch("i.npy")})), Exits(0, "int64"));
  EXPECT_THAT(ValuesIn("i.npy"), ElementsAre(0, 2));
  EXPECT_THAT(Cli(pool({"--output-count", "3"})), Exits(2, "outputs"));
  EXPECT_THAT(Cli(pool({"--output-count", "1", "-o", "a", "-o", "b"})), Exits(2, "2 times"));
}

}  // namespace
}  // namespace opserve::client
