#include <sys/resource.h>

#include <csignal>
#include <fstream>
#include <sstream>

#include "server/models/repository/registry.h"
#include "server/models/repository/saved_network.h"
#include "tests/server/models/serving_fixture.h"

namespace opserve::serving {
namespace {

namespace fs = std::filesystem;

std::string SampleOfFormat(int version) {
  std::ostringstream bytes;
  bytes << std::ifstream(fmt::format("tests/server/models/saved/{}/model.opserve", version),
                         std::ios::binary)
               .rdbuf();
  return bytes.str();
}

class SavingTest : public ServingTest {
 protected:
  // y = x + amount, on float32[N,width].
  absl::StatusOr<int64_t> Save(const std::string& name, double amount, int64_t width = 2) {
    ASSIGN_OR_RETURN(const Tensor w, Tensor::FromValues({DType::kFloat32, {width}},
                                                        std::vector(width, amount), host_));
    ASSIGN_OR_RETURN(const auto network,
                     Network::Create({.inputs = {{"x", {DType::kFloat32, {kDynamic, width}}}},
                                      .parameters = {{"w", w}},
                                      .nodes = {{"Add", {"x", "w"}, {"y"}}},
                                      .outputs = {"y"}}));
    return server_->registry().Save(name, {network}, {});
  }

  std::vector<float> Run(const std::string& name) {
    return FloatsOf(Infer(RequestFor(name, {1, 2}, {0, 10})));
  }

  std::set<std::string> Files() const {
    std::set<std::string> paths;
    for (const fs::path& path : fs::recursive_directory_iterator(root())) {
      paths.insert(path.lexically_relative(root()));
    }
    return paths;
  }
};

// Its bytes never change. A new format gets a sample of its own.
TEST_F(SavingTest, OpensTheSampleOfFormat1) {
  Write("m/1/model.opserve", SampleOfFormat(1));
  ASSERT_OK(Start());
  // LeakyRelu(x [[1,2],[3,4],[5,-6]]^T + [0.5,0,1]) with a slope of 0.25.
  EXPECT_THAT(FloatsOf(Infer(RequestFor("m", {2, 2}, {1, 1, 0, -2}))),
              ElementsAre(3.5, 7, 0, -0.875, -2, 13));
}

// The same network, with force_fp16 and `exact`.
TEST_F(SavingTest, OpensTheSampleOfFormat2) {
  Write("m/1/model.opserve", SampleOfFormat(2));
  ASSERT_OK(Start());
  // In float16, 1024.5 rounds to 1024, and 5121 to 5120.
  EXPECT_THAT(FloatsOf(Infer(RequestFor("m", {1, 2}, {1024, 0}))), ElementsAre(1024, 3072, 5120));
  EXPECT_EQ(ConfigOf("m").parameters().at("exact").string_value(), "true");
}

TEST_F(SavingTest, RefusesEveryCutAndEveryChangedByte) {
  const std::string sample = SampleOfFormat(2);
  const auto read = [&](std::string_view file) { return ReadSavedNetwork(file, host_); };
  ASSERT_OK(read(sample));
  for (size_t at = 0; at < sample.size(); ++at) {
    std::string changed = sample;
    changed[at] ^= 2;
    const char* cause = at < 8 ? "not a saved network" : at < 12 ? "reads up to 2" : "corrupt";
    EXPECT_THAT(read(changed), FailsWith(Reason::kInvalidFile, cause)) << at;
    EXPECT_THAT(read(sample.substr(0, at)), FailsWith(Reason::kInvalidFile, ""));
  }
}

TEST_F(SavingTest, EachSaveIsTheNextVersionAndOutlivesTheServer) {
  Put("m", AddModel(1), R"(platform: "onnxruntime_onnx" max_batch_size: 8)");
  ASSERT_OK(Start());
  EXPECT_EQ(Save("m", 2).value(), 2);
  EXPECT_EQ(Save("new one", 3).value(), 1);
  EXPECT_EQ(Save("new one", 4).value(), 2);
  for (int life = 0; life < 2; ++life) {
    EXPECT_THAT(Run("m"), ElementsAre(2, 12));
    EXPECT_THAT(Run("new one"), ElementsAre(4, 14));
    EXPECT_EQ(ConfigOf("m").platform(), "opserve_network");
    ASSERT_OK(Start());
  }
}

TEST_F(SavingTest, SaysSoIfTheNewVersionIsNotServed) {
  Put("m", AddModel(1), "version_policy { specific { versions: 1 } }");
  ASSERT_OK(Start());
  EXPECT_THAT(Save("m", 2),
              FailsWith(Reason::kInvalidRequest, "saved as version 2, but not served"));
  EXPECT_THAT(Run("m"), ElementsAre(1, 11));
}

TEST_F(SavingTest, HoldsTheWeightsOnce) {
  constexpr int64_t kWidth = 1 << 20, kBytes = 4 * kWidth;
  ASSERT_OK(Start());
  ASSERT_OK(Save("m", 1, kWidth));
  EXPECT_EQ(host_.used_bytes() / kBytes, 1);
  ASSERT_OK(Start());
  ASSERT_OK(Load("m"));
  EXPECT_EQ(host_.used_bytes() / kBytes, 1);
}

TEST_F(SavingTest, WritesNothingThatCouldNotBeServed) {
  Put("m", AddModel(1), R"(max_batch_size: 8 input { name: "x" data_type: TYPE_FP32 dims: 2 })");
  ASSERT_OK(Start());
  const std::set<std::string> before = Files();
  EXPECT_THAT(Save("m", 2, /*width=*/3), FailsWith(Reason::kInvalidNetwork, "float32[-1,3]"));
  EXPECT_THAT(Save("../m", 2), FailsWith(Reason::kInvalidRequest, "name"));
  options_.control_mode = ControlMode::kNone;
  ASSERT_OK(Start());
  EXPECT_THAT(Save("m", 2), FailsWith(Reason::kInvalidRequest, "--model-control-mode explicit"));
  EXPECT_EQ(Files(), before);
}

TEST_F(SavingTest, AWriteThatFailsMidwayLeavesNoTrace) {
  ASSERT_OK(Start());
  ASSERT_OK(Save("m", 1));
  const std::set<std::string> before = Files();

  // As on a full disk, one write is short and the next fails.
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit tight{40, usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &tight), 0);
  const absl::Status failures[] = {Save("m", 2).status(), Save("new", 2).status()};
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &usual), 0);

  for (const absl::Status& failure : failures) {
    EXPECT_THAT(failure.message(), HasSubstr("cannot write to the model repository"));
  }
  EXPECT_EQ(Files(), before);
  EXPECT_THAT(Run("m"), ElementsAre(1, 11));
  EXPECT_EQ(Save("m", 3).value(), 2);
}

TEST_F(SavingTest, AKillMidwayLeavesNoVersion) {
  GTEST_FLAG_SET(death_test_style, "fast");
  Put("m", AddModel(1));
  const auto write_and_die = [](Append append) {
    RETURN_IF_ERROR(append("half"));
    std::raise(SIGKILL);
    return absl::OkStatus();
  };
  for (const char* name : {"m", "new"}) {
    EXPECT_EXIT(AddVersion(root() / name, kSavedNetworkFile, write_and_die).IgnoreError(),
                ::testing::KilledBySignal(SIGKILL), "");
  }
  ASSERT_OK(Start());
  EXPECT_THAT(Index(), ElementsAre("m 1 READY "));
  EXPECT_EQ(Save("m", 2).value(), 2);
  EXPECT_EQ(Save("new", 2).value(), 1);
  EXPECT_THAT(Files(), ElementsAre("m", "m/1", "m/1/model.onnx", "m/2", "m/2/model.opserve", "new",
                                   "new/1", "new/1/model.opserve"));
}

}  // namespace
}  // namespace opserve::serving
