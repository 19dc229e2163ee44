#include <csignal>

#include "tests/e2e/cli_fixture.h"

namespace opserve::client {
namespace {

using ::testing::ElementsAre;

class ModelsCommandTest : public CliTest {
 protected:
  static void SetUpTestSuite() {}
  static void TearDownTestSuite() {}
  void TearDown() override { server_.reset(); }

  static void Start(const std::string& mode) {
    server_.emplace(ServerProcess::Options{.flags = {"--backend", "cpu", "--model-repository",
                                                     Scratch("my models/x").parent_path(),
                                                     "--model-control-mode", mode}});
  }

  // What the served model makes of [[1,2]].
  static std::vector<double> Run(const std::string& name) {
    const std::string x = Saved("x.npy", Array({1, 2}, std::vector<float>{1, 2}));
    EXPECT_THAT(Cli({"run", name, "--input", "x=" + x, "--output-dir", Scratch("out")}),
                Exits(0, ""));
    return ValuesIn("out/y.npy");
  }
};

TEST_F(ModelsCommandTest, ASavedNetworkSurvivesAKill) {
  Start("explicit");
  EXPECT_THAT(Cli({"models", "list"}), Exits(0, "no models"));
  EXPECT_THAT(Cli({"models", "save", Sample(), "--name", "sum"}), Exits(0, "version 1"));
  EXPECT_THAT(Run("sum"), ElementsAre(11, 22));
  EXPECT_EQ(CliJson({"models", "save", Sample({{"10, 20", "30, 40"}}), "--name", "sum"})["version"],
            2);
  server_->process().Signal(SIGKILL);

  Start("none");
  EXPECT_THAT(Run("sum"), ElementsAre(31, 42));
  EXPECT_THAT(Cli({"models", "save", Sample(), "--name", "sum"}),
              Exits(2, "--model-control-mode explicit"));
}

TEST_F(ModelsCommandTest, LoadsAndUnloads) {
  Start("explicit");
  EXPECT_THAT(Cli({"models", "save", TestFile("classifier.onnx"), "--name", "m"}), Exits(0, ""));
  EXPECT_THAT(Cli({"models", "unload", "m"}), Exits(0, "m is unloaded"));
  EXPECT_EQ(CliJson({"models", "list"}), nlohmann::json::parse(R"({"models":
      [{"name": "m", "versions": [], "state": "UNAVAILABLE", "reason": "unloaded"}]})"));
  EXPECT_THAT(Cli({"models", "load", "m"}), Exits(0, "m serves version 1"));
  EXPECT_THAT(Cli({"explain", "m"}), Exits(0, "logits"));

  EXPECT_THAT(Cli({"models", "unload", "absent"}), Exits(2, "unknown model"));
  EXPECT_THAT(Cli({"models", "load", "absent"}), Exits(2, "no model repository"));
  EXPECT_THAT(Cli({"models", "save", Sample(), "--name", "../m"}), Exits(2, "slash"));
  EXPECT_THAT(Cli({"models"}), Exits(2, "subcommand"));
  EXPECT_THAT(RunCaptured(CliCommand({"models", "load", "m"})), Exits(2, "--server"));
}

}  // namespace
}  // namespace opserve::client
