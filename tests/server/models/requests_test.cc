#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <random>

#include "server/files/descriptor.h"
#include "tests/server/models/serving_fixture.h"

namespace opserve::serving {
namespace {

using namespace std::string_literals;
using RequestsTest = ServingTest;

// The elements of a BYTES output.
std::vector<std::string> StringsOf(const Reply& reply) {
  EXPECT_OK(reply);
  std::vector<std::string> elements;
  for (std::string_view rest = reply.value().raw_output_contents(0); !rest.empty();) {
    const auto length = static_cast<unsigned char>(rest[0]);
    elements.emplace_back(rest.substr(4, length));
    rest.remove_prefix(4 + length);
  }
  return elements;
}

TEST_F(RequestsTest, TakesEveryDatatypeRawOrTyped) {
  const struct {
    std::string onnx, datatype, contents, bytes;
  } cases[] = {
      {"bool", "BOOL", "bool_contents: true", "\1"},
      {"int8", "INT8", "int_contents: -2", "\xFE"},
      {"int16", "INT16", "int_contents: -2", "\xFE\xFF"},
      {"int32", "INT32", "int_contents: -2", "\xFE\xFF\xFF\xFF"},
      {"int64", "INT64", "int64_contents: 9007199254740993", "\1\0\0\0\0\0\x20\0"s},
      {"uint8", "UINT8", "uint_contents: 255", "\xFF"},
      {"uint16", "UINT16", "uint_contents: 258", "\2\1"},
      {"uint32", "UINT32", "uint_contents: 4294967295", "\xFF\xFF\xFF\xFF"},
      {"uint64", "UINT64", "uint64_contents: 18446744073709551615", std::string(8, '\xFF')},
      {"float16", "FP16", "", "\0\x3C"s},
      {"bfloat16", "BF16", "", "\x80\x3F"},
      {"float", "FP32", "fp32_contents: 1", "\0\0\x80\x3F"s},
      {"double", "FP64", "fp64_contents: 1", "\0\0\0\0\0\0\xF0\x3F"s}};
  for (const auto& each : cases) {
    Put(each.datatype,
        Onnx(fmt::format("({0}[1] x) => ({0}[1] y) {{ y = Identity(x) }}", each.onnx)));
  }
  ASSERT_OK(Start());
  for (const auto& each : cases) {
    SCOPED_TRACE(each.datatype);
    ModelInferRequest request = ParseRequest(fmt::format(
        R"(model_name: "{0}" inputs {{ name: "x" datatype: "{0}" shape: 1 contents {{ {1} }} }})",
        each.datatype, each.contents));
    if (each.contents.empty()) {
      EXPECT_THAT(Infer(request), FailsWith(Reason::kInvalidRequest, "raw bytes"));
    } else {
      EXPECT_EQ(Infer(request).value().raw_output_contents(0), each.bytes);
    }
    request.mutable_inputs(0)->clear_contents();
    request.add_raw_input_contents(each.bytes);
    ASSERT_OK_AND_ASSIGN(const inference::ModelInferResponse reply, Infer(request));
    EXPECT_EQ(reply.raw_output_contents(0), each.bytes);
    EXPECT_EQ(reply.outputs(0).datatype(), each.datatype);
    EXPECT_EQ(reply.model_version(), "1");
  }
}

TEST_F(RequestsTest, MatchesTensorsByName) {
  Put("m", Onnx("(float[1] a, float[1] b) => (float[1] sum, float[1] gap) { sum = Add(a, b) gap = "
                "Sub(a, b) }"));
  ASSERT_OK(Start());
  const Reply reply = Infer(ParseRequest(R"(model_name: "m"
      inputs { name: "b" datatype: "FP32" shape: 1 contents { fp32_contents: 1 } }
      inputs { name: "a" datatype: "FP32" shape: 1 contents { fp32_contents: 5 } }
      outputs { name: "gap" } outputs { name: "sum" })"));
  EXPECT_THAT(FloatsOf(reply, 0), ElementsAre(4));
  EXPECT_THAT(FloatsOf(reply, 1), ElementsAre(6));
}

TEST_F(RequestsTest, NamesWhatIsWrongWithARequest) {
  Put("m", Onnx("(int8[N,1] a, int8[N,1] b) => (int8[N,1] y) { y = Add(a, b) }"),
      "max_batch_size: 2");
  ASSERT_OK(Start());
  const auto input = [](const std::string& name, const std::string& rest = "shape: [1, 1]") {
    return fmt::format(R"(inputs {{ name: "{}" datatype: "INT8" {} }})", name, rest);
  };
  const std::string both = input("a") + input("b"), raw = R"( raw_input_contents: "1" )";
  const std::pair<std::string, std::string> cases[] = {
      {input("a") + raw, R"(input "b" is missing)"},
      {input("c") + raw, R"(no input "c"; its inputs are ["a", "b"])"},
      {input("a") + input("a") + raw + raw, "given twice"},
      {both + raw, "no entry"},
      {both + raw + raw + raw, "3 entries for 2 inputs"},
      {both + raw + R"(raw_input_contents: "12")", "need 1 bytes, got 2"},
      {both, "needs 1 values of INT8, got 0"},
      {input("a", "shape: [1, 1] contents { int_contents: 128 }"), "128 is out of the range"},
      {input("a", "shape: [1, 1] contents { int_contents: 1 }") + raw, "`contents` beside raw"},
      {R"(inputs { name: "a" datatype: "FP32" })", R"(must be INT8, got "FP32")"},
      {input("a", "shape: 1") + raw, "must be [-1, 1], got [1]"},
      {input("a", "shape: [-1, 1]") + raw, "negative"},
      {input("a", "shape: [4611686018427387904, 4]") + raw, "overflows"},
      {input("a", "shape: [3, 1]") + raw, "from 1 to max_batch_size, 2, got 3"},
      {input("a", "shape: [0, 1]") + raw, "got 0"},
      {input("a") + input("b", "shape: [2, 1]") + raw + raw, "another input's is 1"},
      {R"(outputs { name: "z" })", R"(no output "z")"},
      {R"(outputs { name: "y" } outputs { name: "y" })", "twice"},
      {R"(parameters { key: "priority" value { int64_param: -1 } })", "priority"},
      {R"(outputs { name: "y" parameters { key: "shared_memory_region" value { string_param: "r" } } })",
       "--allow-client-shm"}};
  for (const auto& [text, cause] : cases) {
    const absl::Status status = Infer(ParseRequest(R"(model_name: "m" )" + text)).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
    EXPECT_THAT(status.message(), HasSubstr(cause));
  }
  EXPECT_EQ(MetricsOf("m").failures.other, std::size(cases));
  EXPECT_OK(Infer(ParseRequest(R"(model_name: "m" )" + both + raw + raw)));
}

TEST_F(RequestsTest, AnOutputPastTheMemoryLimitFailsOnlyItsRequest) {
  Put("m", Onnx("(float[N,1] x) => (float[N,N] y) { t = Transpose(x) y = Add(x, t) }"));
  ASSERT_OK(Start());
  EXPECT_THAT(Infer(RequestFor("m", {1 << 14, 1}, std::vector<float>(1 << 14))),
              FailsWith(Reason::kOutOfMemory, "1 GiB"));
  EXPECT_THAT(FloatsOf(Infer(RequestFor("m", {2, 1}, {1, 2}))), ElementsAre(2, 3, 3, 4));
}

TEST_F(RequestsTest, ReshapesBetweenTheCallerAndTheModel) {
  Put("m", Onnx(R"((float[N,W,2] x) => (float[N] y) <int64[2] axes = {1, 2}>
                   { y = ReduceSum <keepdims = 0> (x, axes) })"),
      R"(max_batch_size: 4
         input { name: "x" data_type: TYPE_FP32 dims: [1, 2, -1] reshape { shape: [-1, 2] } }
         output { name: "y" data_type: TYPE_FP32 dims: 1 reshape { shape: [] } })");
  Put("vector", Onnx("(float[N] x) => (float[N] y) { y = Neg(x) }"));
  ASSERT_OK(Start());
  const Reply reply = Infer(RequestFor("m", {2, 1, 2, 1}, {1, 2, 3, 4}));
  EXPECT_THAT(ShapeOf(reply), ElementsAre(2, 1));
  EXPECT_THAT(FloatsOf(reply), ElementsAre(3, 7));

  // Triton shows such a model as [-1,1]. Its own shape works too.
  EXPECT_THAT(ConfigOf("vector").input(0).dims(), ElementsAre(1));
  EXPECT_THAT(ShapeOf(Infer(RequestFor("vector", {2, 1}, {1, 2}))), ElementsAre(2, 1));
  EXPECT_THAT(ShapeOf(Infer(RequestFor("vector", {2}, {1, 2}))), ElementsAre(2));
}

TEST_F(RequestsTest, GivesTheBestClassesWithTheirLabels) {
  const std::string copy = Onnx("(float[N,4] x) => (float[N,4] y) { y = Identity(x) }");
  Put("batched", copy, R"(max_batch_size: 2 output { name: "y" label_filename: "labels.txt" })");
  Write("batched/labels.txt", "\xEF\xBB\xBFtabby, cat\r\nchien\rÄffchen\r\n");
  Put("whole", copy, R"(output { name: "y" dims: [-1, 4] label_filename: "empty" })");
  Write("whole/empty", "");
  ASSERT_OK(Start());
  const auto classify = [&](const std::string& model, int64_t count) {
    ModelInferRequest request = RequestFor(model, {2, 4}, {1.5, NAN, -1, 1.5, 0, 2, 3, 1});
    request.add_outputs()->set_name("y");
    (*request.mutable_outputs(0)->mutable_parameters())["classification"].set_int64_param(count);
    return Infer(request);
  };
  const Reply best = classify("batched", 2);
  EXPECT_THAT(ShapeOf(best), ElementsAre(2, 2));
  EXPECT_EQ(best.value().outputs(0).datatype(), "BYTES");
  EXPECT_THAT(StringsOf(best), ElementsAre("1.500000:0:tabby, cat", "1.500000:3",
                                           "3.000000:2:Äffchen", "2.000000:1:chien"));
  EXPECT_THAT(ShapeOf(classify("batched", 99)), ElementsAre(2, 4));
  EXPECT_THAT(StringsOf(classify("whole", 1)), ElementsAre("3.000000:6"));
}

TEST_F(RequestsTest, CountsRequestsRowsAndExecutionsWithoutABatcher) {
  Put("m", AddModel(1), R"(max_batch_size: 8 input { name: "x" } output { name: "y" })");
  ASSERT_OK(Start());
  for (const int rows : {3, 3, 1, 9}) {
    EXPECT_EQ(Infer(RequestFor("m", {rows, 2}, std::vector<float>(2L * rows))).ok(), rows <= 8);
  }
  ASSERT_OK_AND_ASSIGN(const auto reply, server_->Handle(inference::ModelStatisticsRequest()));
  ASSERT_EQ(reply.model_stats_size(), 1);
  const inference::ModelStatistics& statistics = reply.model_stats(0);
  EXPECT_EQ(statistics.version(), "1");
  EXPECT_EQ(statistics.inference_count(), 7);
  EXPECT_EQ(statistics.execution_count(), 3);
  EXPECT_EQ(statistics.inference_stats().queue().count(), 3);
  EXPECT_EQ(statistics.inference_stats().fail().count(), 1);
  EXPECT_EQ(statistics.batch_stats(1).batch_size(), 3);
  EXPECT_EQ(statistics.batch_stats(1).compute_infer().count(), 2);
}

TEST_F(RequestsTest, PassesTensorsInSharedMemory) {
  const std::string key = fmt::format("/opserve_test_{}_{}", getpid(), std::random_device()());
  const Descriptor object(shm_open(key.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600));
  const absl::Cleanup unlink = [&] { shm_unlink(key.c_str()); };
  std::array<float, 6> values = {9, 1, 2, 0, 0, 9};
  ASSERT_EQ(write(object.number(), values.data(), sizeof values), sizeof values);
  inference::SystemSharedMemoryRegisterRequest region;
  region.set_name("r");
  region.set_key(key);
  region.set_offset(4);
  region.set_byte_size(21);

  Put("m", AddModel(10));
  ASSERT_OK(Start());
  EXPECT_THAT(server_->Handle(region), FailsWith(Reason::kInvalidRequest, "--allow-client-shm"));
  options_.allow_shared_memory = true;
  ASSERT_OK(Start());
  EXPECT_THAT(server_->Handle(region), FailsWith(Reason::kInvalidRequest, "has 24 bytes"));
  region.set_byte_size(16);
  ASSERT_OK(server_->Handle(region));
  EXPECT_THAT(server_->Handle(region), FailsWith(Reason::kInvalidRequest, "already"));
  EXPECT_EQ(server_->Handle(inference::SystemSharedMemoryStatusRequest())->regions().at("r").key(),
            key);

  const auto infer = [&](int output_offset, int output_size, const RequestContext& caller = {}) {
    const auto at = [](int offset, int size) {
      return fmt::format(
          R"(parameters [{{ key: "shared_memory_region" value {{ string_param: "r" }} }},
          {{ key: "shared_memory_offset" value {{ int64_param: {} }} }},
          {{ key: "shared_memory_byte_size" value {{ int64_param: {} }} }}])",
          offset, size);
    };
    return Infer(ParseRequest(fmt::format(R"(model_name: "m" outputs {{ name: "y" {} }}
        inputs {{ name: "x" datatype: "FP32" shape: [1, 2] {} }})",
                                          at(output_offset, output_size), at(0, 8))),
                 caller);
  };
  EXPECT_THAT(infer(8, 8).value().raw_output_contents(), ElementsAre(""));
  EXPECT_THAT(infer(12, 8), FailsWith(Reason::kInvalidRequest, "it has 16 bytes"));
  EXPECT_THAT(infer(12, 4), FailsWith(Reason::kInvalidRequest, "the tensor has 8 bytes"));
  ASSERT_EQ(pread(object.number(), values.data(), sizeof values, 0), sizeof values);
  EXPECT_THAT(values, ElementsAre(9, 1, 2, 11, 12, 9));

  const RequestContext stranger{.owner = "another"};
  EXPECT_THAT(server_->Handle(region, stranger),
              FailsWith(Reason::kInvalidRequest, "another client"));
  EXPECT_EQ(server_->Handle(inference::SystemSharedMemoryStatusRequest(), stranger)->regions_size(),
            0);
  ASSERT_OK(server_->Handle(inference::SystemSharedMemoryUnregisterRequest(), stranger));
  EXPECT_THAT(infer(8, 8, stranger), FailsWith(Reason::kInvalidRequest, "not registered"));

  ASSERT_EQ(ftruncate(object.number(), 0), 0);
  EXPECT_THAT(infer(8, 8), FailsWith(Reason::kInvalidRequest, "shrunk"));
  ASSERT_OK(server_->Handle(inference::SystemSharedMemoryUnregisterRequest()));
  EXPECT_THAT(infer(8, 8), FailsWith(Reason::kInvalidRequest, "not registered"));
}

}  // namespace
}  // namespace opserve::serving
