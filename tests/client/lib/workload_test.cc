#include "client/workload/workload.h"

#include <absl/strings/str_replace.h>

#include <cmath>

#include "client/workload/discovery.h"
#include "tests/client/lib/sample_workload.h"
#include "tests/client/lib/testing.h"

namespace opserve::client::workload {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;
using ::testing::Optional;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::string_view kInputValues = R"("values": [1, 2, 3, 4])";

// Decodes all of a workload of one case.
std::optional<Error> ErrorIn(const std::string& json) {
  return ErrorOf([&] {
    const Workload workload(json, Scratch(""));
    workload.RequireChecks();
    const NetworkBuilder network = workload.Network(/*import_model=*/nullptr);
    workload.InputsOf(0);
    workload.ExpectationsOf(0, network);
  });
}

Operand InputOf(const std::string& json) { return Workload(json, Scratch("")).InputsOf(0).at("x"); }

TEST(WorkloadTest, DefaultsToBothModesAndTightTolerances) {
  const Workload workload(SampleWorkload(), "");
  EXPECT_THAT(workload.modes(), ElementsAre(Mode::kEager, Mode::kGraph));
  EXPECT_EQ(workload.tolerance().rtol, 1e-5);
  EXPECT_EQ(workload.tolerance().atol, 1e-8);
  EXPECT_EQ(Workload(SampleWorkload({{"{", R"({"rtol": 0,)"}}), "").tolerance().rtol, 0);
}

TEST(WorkloadTest, ReadsAByteOrderMarkAndCrLf) {
  const std::string json = "\xef\xbb\xbf" + absl::StrReplaceAll(SampleWorkload(), {{"\n", "\r\n"}});
  EXPECT_THAT(std::get<Array>(InputOf(json)).ToDoubles(), ElementsAre(1, 2, 3, 4));
}

TEST(WorkloadTest, ReadsSpecialValues) {
  const std::string json =
      SampleWorkload({{"[1, 2, 3, 4]", R"(["NaN", "Infinity", "-Infinity", -0.0])"}});
  const std::vector<double> values = std::get<Array>(InputOf(json)).ToDoubles();
  EXPECT_THAT(values, ElementsAre(IsNan(), kInfinity, -kInfinity, 0));
  EXPECT_TRUE(std::signbit(values.back()));
}

TEST(WorkloadTest, ReadsBFloat16FromAFileOfFloat32) {
  Array({2, 2}, std::vector<float>{1, 2, 3, 257}).Save(Scratch("größe 1.npy"));
  const auto array = std::get<Array>(
      InputOf(SampleWorkload({{R"("x": {"dtype": "float32")", R"("x": {"dtype": "bfloat16")"},
                              {kInputValues, R"("file": "größe 1.npy")"}})));
  EXPECT_EQ(array.type().dtype, DType::kBFloat16);
  EXPECT_THAT(array.ToDoubles(), ElementsAre(1, 2, 3, 256));
}

TEST(WorkloadTest, AnInitWithNoSeedTakesOneFromItsName) {
  const auto init_of = [](std::string_view text) {
    return std::get<Init>(InputOf(SampleWorkload({{kInputValues, text}})));
  };
  const Init unseeded = init_of(R"("init": {"kind": "normal", "sigma": 0})");
  EXPECT_EQ(unseeded.seed, 0xaf63f54c86021707);  // The published FNV-1a hash of "x".
  EXPECT_THAT(unseeded.fields, ElementsAre(std::pair("sigma", 0)));
  EXPECT_EQ(init_of(R"("init": {"kind": "normal", "seed": 0})").seed, 0);
}

TEST(WorkloadTest, SaysWhenAFileIsNotText) {
  EXPECT_THAT(ErrorIn({"\xff\xfe{\0}\0", 6}), FailsWith("INVALID_FILE", "UTF-16"));
  EXPECT_THAT(ErrorOf([] { Workload(TestFile("dtypes.safetensors")); }),
              FailsWith("INVALID_FILE", "ends in .onnx"));
}

TEST(WorkloadTest, SyntaxErrorsGiveTheirLine) {
  const std::pair<std::string, std::string> cases[] = {
      {SampleWorkload({{R"("Add",)", R"("Add")"}}), "line 6,"},
      {SampleWorkload({{"[10, 20]", "[10, 20,]"}}), "line 5,"},
      {SampleWorkload({{R"("sample")", "'sample'"}}), "line 2,"},
      {SampleWorkload({{"sample", "caf\xe9"}}), "line 2,"},
      {SampleWorkload({{"]\n}", "]"}}), "line 13,"},
      {SampleWorkload() + "}", "line 14,"},
      {"", "line 1,"},
      {SampleWorkload({{R"("op")", R"("opp")"}}), "line 6: no such field: 'opp'"},
      {SampleWorkload({{"[-1, 2]", "[1.5, 2]"}}), "line 4:"},
      {SampleWorkload({{R"("op")", R"("op": "Sub", "op")"}}), "line 6:"},
      {SampleWorkload({{kInputValues, R"("values": [], "init": {"kind": "one"})"}}), "line 10:"}};
  for (const auto& [json, line] : cases) {
    EXPECT_THAT(ErrorIn(json), FailsWith("INVALID_FILE", line)) << json;
  }
}

TEST(WorkloadTest, RefusesAFileThatChecksNothing) {
  const std::pair<std::string, std::string> cases[] = {
      {"{}", "no network"},
      {R"({"network": {}, "compare": true})", "no cases"},
      {SampleWorkload({{kSampleExpect, R"("expect": {})"}}), "checks nothing"},
      {SampleWorkload({{R"({"y":)", R"({"z":)"}}), R"(expect "z": it is not an output)"},
      {SampleWorkload({{"{", R"({"atol": "Infinity",)"}}), "finite"},
      {SampleWorkload({{"{", R"({"modes": ["lazy"],)"}}), "lazy"},
      {SampleWorkload({{"{", R"({"error": {"code": "OK"},)"}}), "error.code"},
      {SampleWorkload({{"{", R"({"error": {"code": "INTERNAL"},)"}}), "neither expect"}};
  for (const auto& [json, cause] : cases) {
    EXPECT_THAT(ErrorIn(json), FailsWith("INVALID_FILE", cause)) << json;
  }
  EXPECT_THAT(ErrorIn(SampleWorkload({{"[11, 22, 13, 24]", "[]"}})),
              FailsWith("SHAPE_MISMATCH", "needs 4 values, got 0"));
}

TEST(WorkloadTest, ErrorsInATensorNameIt) {
  Floats({1, 2, 3, 4}).Save(Scratch("flat.npy"));
  const auto with_input = [](std::string_view text) {
    return ErrorIn(SampleWorkload({{kInputValues, text}}));
  };
  EXPECT_THAT(with_input(R"("file": "flat.npy")"), FailsWith("INVALID_FILE", "holds float32[4]"));
  EXPECT_THAT(with_input(R"("file": "absent.npy")"), FailsWith("INVALID_FILE", "absent.npy"));
  EXPECT_THAT(with_input(R"("values": [[1, 2], [3, 4]])"), FailsWith("INVALID_FILE", "flat list"));
  EXPECT_THAT(with_input(R"("name": "")"), FailsWith("INVALID_FILE", R"(input "x": it needs)"));
  EXPECT_THAT(ErrorIn(SampleWorkload({{"[2]", "[4294967296, 4294967296]"}})),
              FailsWith("SIZE_OVERFLOW", R"(parameter "w")"));
}

TEST(CompareTest, ShowsTheCountAndTheWorstValue) {
  const Array want({2, 3}, std::vector<float>{1, 2, 3, 4, 1000, 6});
  const Array got({2, 3}, std::vector<float>{1.5, 2, 3, 6, 1009, 6});
  EXPECT_EQ(FindMismatch(got, want, {.rtol = 0.01, .atol = 0}),
            "2 of 6 values are off; worst at index [1,0]: got 6, want 4 (rtol 0.01, atol 0)");
}

TEST(CompareTest, TheToleranceScalesWithTheExpectedValue) {
  EXPECT_EQ(FindMismatch(Floats({1}), Floats({3}), {.rtol = 0.5, .atol = 0.5}), std::nullopt);
  EXPECT_NE(FindMismatch(Floats({3}), Floats({1}), {.rtol = 0.5, .atol = 0.5}), std::nullopt);
}

TEST(CompareTest, NanAndInfinityEqualOnlyThemselves) {
  const std::vector<float> values = {NAN, INFINITY, -INFINITY, 1};
  for (size_t i = 0; i < values.size(); ++i) {
    for (size_t j = 0; j < values.size(); ++j) {
      EXPECT_EQ(FindMismatch(Floats({values[i]}), Floats({values[j]}), {1, 1}).has_value(), i != j);
    }
  }
}

TEST(CompareTest, IntegersCompareExactly) {
  const auto scalar = [](int64_t value) { return Array({}, std::vector{value}); };
  EXPECT_THAT(FindMismatch(scalar(INT64_MAX), scalar(INT64_MAX - 1), {1, 1}),
              Optional(HasSubstr("got 9223372036854775807, want 9223372036854775806")));
  EXPECT_NE(FindMismatch(scalar(INT64_MIN), scalar(INT64_MAX), {}), std::nullopt);
}

TEST(CompareTest, TypesMustBeEqual) {
  EXPECT_EQ(FindMismatch(Floats({1}), Array({}, std::vector<float>{1}), {}),
            "wrong shape: got float32[1], want float32[]");
  EXPECT_EQ(FindMismatch(Floats({1}), Array({1}, std::vector<double>{1}), {}),
            "wrong dtype: got float32[1], want float64[1]");
}

TEST(DiscoveryTest, FindsJsonFilesInOrderAndFilters) {
  for (const auto* name : {"b.json", "a/c.JSON", "._b.json", ".git/d.json", "b.x.npy"}) {
    WriteScratch(name, "");
  }
  const std::vector<std::string> folder = {Scratch("")};
  EXPECT_THAT(FindWorkloads(folder), ElementsAre(Scratch("a/c.JSON"), Scratch("b.json")));
  for (const auto* filter : {"b", "b.json", "*/b.j*"}) {
    EXPECT_THAT(FindWorkloads(folder, filter), ElementsAre(Scratch("b.json")));
  }
}

TEST(DiscoveryTest, FindingNothingIsAnError) {
  EXPECT_THAT(ErrorOf([] { FindWorkloads({Scratch("")}); }), FailsWith("INVALID_FILE", "no .json"));
  EXPECT_THAT(ErrorOf([] { FindWorkloads({"absent"}); }), FailsWith("INVALID_FILE", "absent"));
  EXPECT_THAT(ErrorOf([] { FindWorkloads({WriteScratch("a.json", "")}, "b*"); }),
              FailsWith("INVALID_REQUEST", "matches none"));
}

}  // namespace
}  // namespace opserve::client::workload
