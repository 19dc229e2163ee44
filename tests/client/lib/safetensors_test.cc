#include "client/workload/safetensors.h"

#include "client/workload/workload.h"
#include "tests/client/lib/sample_workload.h"
#include "tests/client/lib/testing.h"

namespace opserve::client::workload {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::Key;

// A file whose bytes are the float32 values 3 and 4.
std::string FileOf(std::string_view header) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length))
      .append(header)
      .append("\0\0\x40\x40\0\0\x80\x40", 8);
}

std::string FileWithW(const std::string& dtype = "F32", const std::string& shape = "[2]",
                      const std::string& offsets = "[0, 8]") {
  return FileOf(R"({"w": {"dtype": ")" + dtype + R"(", "shape": )" + shape +
                R"(, "data_offsets": )" + offsets + "}}  ");
}

std::vector<double> FirstParameter(const NetworkBuilder& network) {
  return std::get<Array>(network.parameters().at(0).second).ToDoubles();
}

TEST(SafetensorsTest, ReadsEveryDTypeAsTheLibraryWritesIt) {
  const Safetensors file(TestFile("dtypes.safetensors"));
  for (const std::string name : {"int8", "int16", "int32", "int64", "uint8", "uint16", "uint32",
                                 "uint64", "float16", "bfloat16", "float32", "float64"}) {
    EXPECT_EQ(ToString(file.Read(name).type()), name + "[1,3]");
    EXPECT_THAT(file.Read(name).ToDoubles(), ElementsAre(0, 1, 96)) << name;
  }
  EXPECT_THAT(file.Read("bool").ToDoubles(), ElementsAre(0, 1, 1));
  EXPECT_THAT(file.Read("scalar", {DType::kFloat32, {}}).ToDoubles(), ElementsAre(-2.5));
  EXPECT_EQ(ToString(file.Read("empty").type()), "float32[0,2]");
  EXPECT_THAT(ErrorOf([&] { file.Read("float8_e4m3fn"); }), FailsWith("INVALID_FILE", "F8_E4M3"));
}

TEST(SafetensorsTest, ABadFileNamesItsFault) {
  const std::string good = FileWithW();
  const std::pair<std::string, std::string> cases[] = {
      {"", "w.safetensors: the file is cut off in its header"},
      {good.substr(0, 8), "cut off in its header"},
      {good.substr(0, 20), "cut off in its header"},
      {good.substr(0, good.size() - 1), "cut off: its tensors need 8 bytes, and it has 7"},
      {good + "x", "too long"},
      {"PK\3\4 and so on", "zip archive"},
      {"version https", "Git LFS pointer"},
      {std::string(8, '\xff') + "{}", "at most 100 MB"},
      {FileOf("{w}"), "not valid JSON"},
      {FileOf(R"({"w": )" + std::string(100000, '[') + std::string(100000, ']') + "}"), "dtype"},
      {FileWithW("F32", "[-2]"), R"(tensor "w": shape must be)"},
      {FileWithW("F32", "[2.5]"), "shape must be"},
      {FileWithW("F32", "[3]"), "float32[3] needs 12 bytes, but its data_offsets span 8"},
      {FileWithW("F32", "[4611686018427387906, 4611686018427387905]"), "overflow"},
      {FileWithW("C64", "[1]"), R"("C64" is not supported)"},
      {FileWithW("F32", "[2]", "[8, 0]"), "a start and an end"},
      {FileWithW("F32", "[2]", "[0, 18446744073709551615]"), "data_offsets must be"},
      {FileWithW("F32", "[1]", "[4, 8]"), "after a gap"},
      {FileOf(R"({"v": {"dtype": "F32", "shape": [1], "data_offsets": [4, 8]},
                  "w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}})"),
       R"(tensor "v" overlaps)"}};
  for (const auto& [bytes, cause] : cases) {
    EXPECT_THAT(ErrorOf([&] { Safetensors(WriteScratch("w.safetensors", bytes)).Read("w"); }),
                FailsWith("INVALID_FILE", cause));
  }
}

// The sample workload's network, with weights from a file.
NetworkBuilder SampleWith(std::string_view before, std::string_view after) {
  WriteScratch("w.safetensors", FileWithW());
  const std::string json = SampleWorkload(
      {{R"("network": {)", R"("network": {"safetensors": "w.safetensors",)"}, {before, after}});
  return Workload(json, Scratch("")).Network(/*import_model=*/nullptr);
}

TEST(SafetensorsTest, FillsParametersThatHaveNoContentsOrAreNotDeclared) {
  EXPECT_THAT(FirstParameter(SampleWith(R"(, "values": [10, 20])", "")), ElementsAre(3, 4));
  EXPECT_THAT(FirstParameter(SampleWith(
                  R"({"name": "w", "dtype": "float32", "shape": [2], "values": [10, 20]})", "")),
              ElementsAre(3, 4));
  const NetworkBuilder with_values = SampleWith("", "");
  EXPECT_THAT(with_values.parameters(), ElementsAre(Key("w")));
  EXPECT_THAT(FirstParameter(with_values), ElementsAre(10, 20));
}

TEST(SafetensorsTest, ADeclaredParameterMustBeThereAsDeclared) {
  EXPECT_THAT(ErrorOf([] { SampleWith(R"([2], "values": [10, 20])", "[1, 2]"); }),
              FailsWith("INVALID_FILE", "is float32[2], but the network declares float32[1,2]"));
  EXPECT_THAT(
      ErrorOf([] { SampleWith("[10, 20]}", R"([1, 2]}, {"name": "b", "dtype": "int8"})"); }),
      FailsWith("INVALID_FILE", R"(it has no tensor "b")"));
}

NetworkBuilder ModelWithWeights(const NetworkBuilder& model) {
  WriteScratch("w.safetensors", FileWithW());
  return Workload(R"({"network": {"onnx": "m.onnx", "safetensors": "w.safetensors"}})", Scratch(""))
      .Network([&](const ModelFile& file) {
        EXPECT_EQ(file.path, Scratch("m.onnx"));
        return model;
      });
}

TEST(SafetensorsTest, TakesThePlaceOfAModelsParameterOrInput) {
  NetworkBuilder with_parameter, with_input;
  with_parameter.Parameter("w", Floats({1, 2}));
  EXPECT_THAT(FirstParameter(ModelWithWeights(with_parameter)), ElementsAre(3, 4));
  with_input.Input("x", {});
  with_input.Input("w", {DType::kFloat32, {kDynamic}});
  const NetworkBuilder filled = ModelWithWeights(with_input);
  EXPECT_THAT(FirstParameter(filled), ElementsAre(3, 4));
  EXPECT_THAT(filled.inputs(), ElementsAre(Field(&NamedType::name, "x")));
}

TEST(SafetensorsTest, EveryTensorMustFitTheModel) {
  NetworkBuilder model;
  EXPECT_THAT(ErrorOf([&] { ModelWithWeights(model); }),
              FailsWith("INVALID_FILE", R"(no parameter or input called "w")"));
  model.Parameter("w", Floats({1}));
  EXPECT_THAT(ErrorOf([&] { ModelWithWeights(model); }),
              FailsWith("INVALID_FILE", "declares float32[1]"));
}

}  // namespace
}  // namespace opserve::client::workload
