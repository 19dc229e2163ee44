// `opserve test`: what passes, what fails, and how it says so.

#include <absl/strings/str_replace.h>

#include "tests/e2e/cli_fixture.h"

namespace opserve::client {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr std::string_view kNoExpect = R"("expect": {})";

TEST_F(CliTest, AChangedValueFailsWithItsIndex) {
  Sample({}, "good.json");
  Sample({{"[11, 22, 13, 24]", "[11, 22.5, 15, 24]"}}, "wrong.json");
  for (const std::string mode : {"eager", "graph"}) {
    const CliResult result = Cli({"test", Scratch(""), "--mode", mode});
    EXPECT_THAT(result, Exits(1, mode + R"( mode, case 0: output "y": 2 of 4 values are off; )"
                                        "worst at index [1,0]: got 13, want 15"));
    EXPECT_THAT(result.output, EndsWith("\n1 passed, 1 failed\n"));
  }
  EXPECT_THAT(Cli({"test", Scratch(""), "--filter", "g*d"}), Exits(0, "1 passed, 0 failed"));
}

TEST_F(CliTest, AnExpectationWithNoValuesChecksTheType) {
  constexpr std::string_view kContents = R"([2, 2], "values": [11, 22, 13, 24])";
  EXPECT_THAT(Cli({"test", Sample({{kContents, "[2, 2]"}})}), Exits(0, "1 passed"));
  EXPECT_THAT(Cli({"test", Sample({{kContents, "[4]"}})}), Exits(1, "wrong shape"));
}

TEST_F(CliTest, FindingOrCheckingNothingIsNoPass) {
  EXPECT_THAT(Cli({"test", Scratch("")}), Exits(2, "no .json file"));
  EXPECT_THAT(Cli({"test", Scratch("absent.json")}), Exits(2, "absent.json"));
  EXPECT_THAT(Cli({"test", Sample(), "--filter", "other*"}), Exits(2, "matches none"));
  EXPECT_THAT(Cli({"test", Sample({{kSampleExpect, kNoExpect}})}), Exits(2, "checks nothing"));
  EXPECT_THAT(Cli({"test", Sample({{R"({"y":)", R"({"z":)"}})}), Exits(2, "not an output"));
}

TEST_F(CliTest, BothModesNameTheFileTheNodeAndTheCause) {
  const std::array<std::string, 3> faults[] = {
      {R"("Add")", R"("Adds")", R"(node 0 (Adds, output "y"): )"},
      {R"("Add")", R"("Add", "attrs": {"alpha": 1})", "alpha"},
      {R"(["x", "w"])", R"(["x", "y"])", "a cycle"},
      {R"(["x", "w"])", R"(["x", "v"])", R"(its input "v" is not defined)"},
      {R"([2], "values": [10, 20])", R"([3], "values": [1, 2, 3])",
       R"(node 0 (Add, output "y"): )"},
      {R"("values": [10, 20])", R"("init": {"kind": "two"})", R"(parameter "w")"},
      {"[-1, 2]", "[3, 2]", R"(input "x" has the wrong shape)"},
      {R"({"x":)", R"({"u":)", R"("u")"},
      {R"("nodes": [)", R"("nodes": [{"op": "Dead", "inputs": ["x"], "outputs": ["d"]},)", "Dead"}};
  for (const auto& [before, after, cause] : faults) {
    for (const auto* mode : {"eager", "graph"}) {
      EXPECT_THAT(Cli({"test", Sample({{before, after}}), "--mode", mode}),
                  AllOf(Exits(2, "sample.json"), Exits(2, cause)));
    }
  }
}

TEST_F(CliTest, ABadFileDoesNotStopTheOthers) {
  WriteScratch("a.json", SampleWorkload().substr(0, 100));
  Sample({{R"("values": [10, 20])", R"("file": "cut.npy")"}}, "b.json");
  Floats({10, 20}).Save(Scratch("cut.npy"));
  std::filesystem::resize_file(Scratch("cut.npy"), 130);
  Sample({}, "c.json");
  EXPECT_THAT(Cli({"test", Scratch("")}),
              AllOf(Exits(2, "line 4"), Exits(2, "cut.npy: the file is cut off"),
                    Exits(2, "1 passed, 2 failed")));
}

TEST_F(CliTest, AnErrorFilePassesOnlyOnItsCodeAndWords) {
  const auto run = [](const std::string& error, std::string_view before, std::string_view after) {
    const std::string start = R"({"error": )" + error + ",";
    return Cli({"test", Sample({{"{", start}, {kSampleExpect, kNoExpect}, {before, after}})});
  };
  const auto invalid = [](const std::string& word) {
    return R"({"code": "INVALID_ARGUMENT", "mentions": [")" + word + R"("]})";
  };
  EXPECT_THAT(run(invalid("CONV9D"), "Add", "Conv9D"), Exits(0, "1 passed"));
  EXPECT_THAT(run(invalid("overflow"), "[2]", "[4294967296, 4294967296]"), Exits(0, "1 passed"));
  EXPECT_THAT(run(invalid("sample"), "Add", "Conv9D"), Exits(1, R"(must mention "sample")"));
  EXPECT_THAT(run(R"({"code": "NOT_FOUND"})", "Add", "Conv9D"),
              Exits(1, "want the error NOT_FOUND"));
  EXPECT_THAT(run(invalid("Add"), "Add", "Add"), Exits(1, "every case ran"));
  EXPECT_THAT(run(invalid("group"), R"("values": [10, 20])", R"("file": "group.npy")"),
              Exits(2, "cannot read"));
}

TEST_F(CliTest, CompareHoldsAPrecisionToTheReference) {
  const std::string path = Sample({{"{", R"({"compare": true,)"},
                                   {kSampleExpect, kNoExpect},
                                   {R"("values": [10, 20])", R"("init": {"kind": "normal"})"}});
  EXPECT_THAT(Cli({"test", path}), AllOf(Exits(0, "1 passed"), Not(Exits(0, "itself"))));
  EXPECT_THAT(Cli({"test", path, "--backend", "reference"}), Exits(0, "with itself"));
  EXPECT_THAT(Cli({"test", path, "--precision", "force_fp16"}), Exits(1, "against the reference"));
}

TEST_F(CliTest, ForceFp16RoundsAnOutputThatIsAnInput) {
  const std::string path = Sample({{"{", R"({"precision": "force_fp16",)"},
                                   {"[\"y\"]\n", "[\"x\"]\n"},
                                   {R"({"y":)", R"({"x":)"},
                                   {"[1, 2, 3, 4]", "[2049, 70000, 3, 4]"},
                                   {"[11, 22, 13, 24]", R"([2048, "Infinity", 3, 4])"}});
  EXPECT_THAT(Cli({"test", path}), Exits(0, "1 passed"));
  EXPECT_THAT(Cli({"test", path, "--precision", "strict"}), Exits(1, "got 70000"));
}

TEST_F(CliTest, ReadsAFileAsWindowsSavesIt) {
  Floats({10, 20}).Save(Scratch("my tests/Größe 1.npy"));
  const std::string json = SampleWorkload({{R"("values": [10, 20])", R"("file": "Größe 1.npy")"}});
  WriteScratch("my tests/测试.json",
               "\xef\xbb\xbf" + absl::StrReplaceAll(json, {{"\n", "\r\n"}, {"\"y\"", "\"出力\""}}));
  EXPECT_THAT(Cli({"test", Scratch("my tests")}), Exits(0, "my tests/测试.json"));
}

TEST_F(CliTest, ReportsKeepOddNamesAsText) {
  Sample({}, "a.json");
  const std::string odd = Sample({{"24]", "25]"}}, "b<&\">\x1b\xff.json");
  const nlohmann::json report = CliJson({"test", Scratch(""), "--junit", Scratch("out.xml")}, 1);
  EXPECT_EQ(report.at("passed"), 1);
  EXPECT_EQ(report.at("failed"), 1);
  const nlohmann::json& failed = report.at("results").at(1);
  EXPECT_THAT(failed.at("file").get<std::string>(), EndsWith("b<&\">\x1b\uFFFD.json"));
  EXPECT_EQ(failed.at("passed"), false);
  EXPECT_EQ(failed.at("backend"), "cpu");
  EXPECT_THAT(failed.at("message").get<std::string>(), HasSubstr("got 24, want 25"));

  std::ifstream file(Scratch("out.xml"));
  EXPECT_THAT(std::string(std::istreambuf_iterator<char>(file), {}),
              AllOf(HasSubstr(R"(tests="2" failures="1" errors="0")"),
                    HasSubstr(R"(b&lt;&amp;&quot;&gt;\x1b\xff.json")"),
                    HasSubstr(R"(<failure message="eager mode, case 0: output &quot;y&quot;)")));
  EXPECT_THAT(Cli({"test", odd}).output, Not(HasSubstr("\x1b")));
  EXPECT_THAT(Cli({"test", odd, "--junit", Scratch("")}), Exits(2, "cannot write"));
}

TEST_F(CliTest, AMissingBackEndStopsTheRun) {
  Sample({}, "a.json");
  Sample({}, "b.json");
  EXPECT_THAT(Cli({"test", Scratch(""), "--backend", "cuda"}),
              AllOf(Exits(3, "stopped after 1 of 2 files"), Exits(3, "0 passed, 2 failed")));
}

TEST_F(CliTest, ColourAndProgressAppearOnlyOnATerminal) {
  const std::vector<std::string> args = {"test", Sample(), "--server", server_->address()};
  constexpr std::string_view kGreen = "\x1b[32m", kBar = "] 1/1 sample.json";
  EXPECT_THAT(RunOnTerminal(CliCommand(args)).output, AllOf(HasSubstr(kGreen), HasSubstr(kBar)));
  EXPECT_THAT(RunOnTerminal(CliCommand(args, {{"NO_COLOR", "1"}})).output,
              AllOf(Not(HasSubstr(kGreen)), HasSubstr(kBar)));
  const CliResult piped = Cli(args);
  EXPECT_THAT(piped.output, AllOf(HasSubstr("1 passed"), Not(HasSubstr("\x1b"))));
  EXPECT_EQ(piped.errors, "");
}

}  // namespace
}  // namespace opserve::client
