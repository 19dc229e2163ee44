// How a model and its tensors are stored.

#include <random>

#include "server/import/onnx/import.h"
#include "tests/server/import/import_fixture.h"

namespace opserve::client {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using ::testing::HasSubstr;

// Its output is its one initializer.
onnx::ModelProto Holding(const std::string& type, const std::string& values) {
  return Model(21, absl::StrCat("() => (", type, " w) <", type, " w = {", values, "}> {}"));
}

onnx::TensorProto& WeightOf(onnx::ModelProto& model) {
  return *model.mutable_graph()->mutable_initializer(0);
}

onnx::ModelProto External(const std::map<std::string, std::string>& entries, int64_t count = 2) {
  onnx::ModelProto model = Model(21, "() => (uint8[?] w) <uint8[1] w = {0}> {}");
  onnx::TensorProto& weight = WeightOf(model);
  weight.clear_int32_data();
  weight.set_dims(0, count);
  weight.set_data_location(onnx::TensorProto::EXTERNAL);
  for (const auto& [key, value] : entries) {
    onnx::StringStringEntryProto& entry = *weight.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
  return model;
}

onnx::ModelProto Sparse(const char* indices, int64_t columns = 3) {
  onnx::ModelProto model = Model(21, "() => (float[?,?] w) {}");
  onnx::SparseTensorProto& sparse = *model.mutable_graph()->add_sparse_initializer();
  EXPECT_TRUE(onnx::OnnxParser::Parse(*sparse.mutable_values(), "float[2] w = {5, 7}").IsOK());
  EXPECT_TRUE(onnx::OnnxParser::Parse(*sparse.mutable_indices(), indices).IsOK());
  sparse.add_dims(2);
  sparse.add_dims(columns);
  return model;
}

auto IsBadFile(const std::string& text) { return FailsWith("INVALID_FILE", text); }

TEST_F(ImportTest, ReadsEachDTypeFromItsOwnField) {
  const std::tuple<const char*, const char*, std::vector<double>> cases[] = {
      {"bool", "0, 1", {0, 1}},
      {"int8", "-128, 127", {-128, 127}},
      {"int16", "-32768, 5", {-32768, 5}},
      {"int32", "-70000, 5", {-70000, 5}},
      {"int64", "-5000000000, 5", {-5e9, 5}},
      {"uint8", "255, 5", {255, 5}},
      {"uint16", "65535, 5", {65535, 5}},
      {"uint32", "4294967295, 5", {4294967295, 5}},
      {"uint64", "9223372036854775808, 5", {0x1p63, 5}},
      {"float16", "15360, 49152", {1, -2}},  // As bits.
      {"bfloat16", "16256, 49152", {1, -2}},
      {"float", "0.5, -3", {0.5, -3}},
      {"double", "0.1, -3", {0.1, -3}},
  };
  for (const auto& [dtype, text, values] : cases) {
    EXPECT_THAT(Run(Holding(absl::StrCat(dtype, "[2]"), text)).ToDoubles(),
                ElementsAreArray(values))
        << dtype;
  }
}

TEST_F(ImportTest, ReadsRawBytesAndChecksTheirNumber) {
  onnx::ModelProto model = Holding("bool[3]", "1");
  EXPECT_THAT(LoadError(model), IsBadFile(R"(tensor "w": bool[3] needs 3 values, got 1)"));
  WeightOf(model).set_raw_data(std::string("\0\x01\xff", 3));
  const Array got = Run(model);
  EXPECT_THAT(got.bytes(), ElementsAre(std::byte{0}, std::byte{1}, std::byte{1}));
  WeightOf(model).set_dims(0, int64_t{1} << 40);
  EXPECT_THAT(LoadError(model), IsBadFile("bytes, got 3"));
}

TEST_F(ImportTest, ReadsSparseTensorsWithinTheQuota) {
  for (const char* indices : {"int64[2] {1, 5}", "int64[2,2] {0, 1, 1, 2}"}) {
    EXPECT_THAT(Run(Sparse(indices)).ToDoubles(), ElementsAre(0, 5, 0, 0, 0, 7));
  }
  EXPECT_THAT(LoadError(Sparse("int64[2] {1, 6}")), IsBadFile("index 6 lies outside"));
  EXPECT_THAT(LoadError(Sparse("int64[2,2] {0, 3, 1, 2}")), IsBadFile("index 3 lies outside"));
  EXPECT_THAT(LoadError(Sparse("int64[1] {1}")), IsBadFile("indices must be"));
  EXPECT_THAT(LoadError(Sparse("int64[2] {1, 5}", 1 << 30)), FailsWith("QUOTA_EXCEEDED", "8 GiB"));
}

TEST_F(ImportTest, FindsExternalDataBesideTheModel) {
  WriteScratch("model/sub/w.bin", "\x01\x02\x03\x04");
  EXPECT_THAT(Run(External({{"location", "sub/w.bin"}})).ToDoubles(), ElementsAre(1, 2));
  onnx::ModelProto model =
      External({{"location", "./sub/w.bin"}, {"offset", "2"}, {"length", "2"}});
  EXPECT_THAT(Run(model).ToDoubles(), ElementsAre(3, 4));

  onnx::ModelProto in_function = Model(21, R"(() => (uint8[2] y) { y = local.F() }
      <domain: "local"> F() => (c) { c = Constant<value=uint8[1] {0}>() })");
  *in_function.mutable_functions(0)->mutable_node(0)->mutable_attribute(0)->mutable_t() =
      WeightOf(model);
  EXPECT_THAT(Run(in_function).ToDoubles(), ElementsAre(3, 4));
}

// Its output is `weight`, an initializer of a branch.
onnx::ModelProto InBranch(const onnx::TensorProto& weight) {
  onnx::ModelProto model = Model(21, R"(() => (uint8[?] y) <bool c = {1}, uint8[1] other = {0}> {
      y = If<then_branch = t () => (uint8[?] w) {}, else_branch = e () => (uint8[?] other) {}>(c) })");
  onnx::NodeProto& node = *model.mutable_graph()->mutable_node(0);
  *node.mutable_attribute(0)->mutable_g()->add_initializer() = weight;
  return model;
}

TEST_F(ImportTest, FindsExternalDataOfASubgraph) {
  WriteScratch("model/w.bin", "\x01\x02");
  onnx::ModelProto outer = External({{"location", "w.bin"}});
  EXPECT_THAT(Run(InBranch(WeightOf(outer))).ToDoubles(), ElementsAre(1, 2));
}

TEST(ImporterTest, ExpectsTheWeightsOfASubgraphOnce) {
  constexpr int kBytes = 1 << 20;
  const std::string bytes(kBytes, '\x07');
  onnx::ModelProto outer = External({{"location", "w.bin"}}, kBytes);
  onnx::TensorProto embedded = WeightOf(outer);
  embedded.clear_data_location();
  embedded.clear_external_data();
  embedded.set_raw_data(bytes);
  for (const onnx::TensorProto& weight : {WeightOf(outer), embedded}) {
    const std::string model = InBranch(weight).SerializeAsString();
    int64_t expected = 0;
    const auto spec = onnx_import::Import({.model = std::string_view(model),
                                           .files = {{"w.bin", std::string_view(bytes)}},
                                           .expect = [&](int64_t size) {
                                             expected = std::max(expected, size);
                                             return absl::OkStatus();
                                           }});
    ASSERT_TRUE(spec.ok()) << spec.status();
    EXPECT_EQ(spec->parameters.back().tensor.ToValues(), std::vector<double>(kBytes, 7));
    EXPECT_GE(expected, kBytes);
    EXPECT_LT(expected, kBytes + kBytes / 8);
  }
}

TEST_F(ImportTest, FollowsTheLinksOfADownloadCache) {
  WriteScratch("blobs/1", External({{"location", "w.bin"}}).SerializeAsString());
  WriteScratch("blobs/2", "\x05\x06");
  fs::create_symlink("../blobs/1", Scratch("snapshot/m.onnx"));
  fs::create_symlink("../blobs/2", Scratch("snapshot/w.bin"));
  EXPECT_THAT(Run(Scratch("snapshot/m.onnx")).ToDoubles(), ElementsAre(5, 6));
}

TEST_F(ImportTest, RefusesExternalDataOutsideTheFolder) {
  const fs::path outside = WriteScratch("w.bin", "\x01\x02");
  for (const std::string& location : {std::string("../w.bin"), outside.string()}) {
    EXPECT_THAT(LoadError(External({{"location", location}})), IsBadFile("the model's folder"));
  }
  fs::create_symlink(outside, Scratch("model/link.bin"));
  EXPECT_THAT(LoadError(External({{"location", "link.bin"}})), IsBadFile("outside the model's"));
}

// As a client in another language would find.
TEST(ImporterTest, ChecksLocationsItself) {
  const auto error = [](const std::string& location) {
    const std::string model = External({{"location", location}}).SerializeAsString();
    const std::string_view bytes = "ab";
    return onnx_import::Import({std::string_view(model), {{"../w.bin", bytes}, {"/w.bin", bytes}}})
        .status()
        .ToString();
  };
  EXPECT_THAT(error("../w.bin"), HasSubstr("outside the model's folder"));
  EXPECT_THAT(error("/w.bin"), HasSubstr("outside the model's folder"));
  EXPECT_THAT(error("w.bin"), HasSubstr("was not sent"));
}

TEST_F(ImportTest, RefusesExternalDataThatIsMissingOrShort) {
  WriteScratch("model/w.bin", "\x01\x02\x03");
  const auto with = [&](const std::string& key, const std::string& value) {
    return LoadError(External({{"location", "w.bin"}, {key, value}}));
  };
  EXPECT_THAT(LoadError(External({{"location", "gone.bin"}})), IsBadFile(R"("gone.bin": cannot)"));
  EXPECT_THAT(with("offset", "2"), IsBadFile("is cut off"));
  EXPECT_THAT(with("offset", "18446744073709551615"), IsBadFile("is cut off"));
  EXPECT_THAT(with("offset", "-1"), IsBadFile("not a byte count"));
  EXPECT_THAT(with("length", "3"), IsBadFile("needs 2 bytes, got 3"));
}

TEST_F(ImportTest, LargeWeightsStayOnTheServerAndLeaveNothingBehind) {
  constexpr int kCount = 6 << 20;
  WriteScratch("model/w.bin", std::string(kCount - 1, '\0') + '\x09');
  EXPECT_EQ(Run(External({{"location", "w.bin"}}, kCount)).ToDoubles().back(), 9);
  EXPECT_TRUE(LoadError(External({{"location", "w.bin"}}, kCount + 1)));
  EXPECT_TRUE(Eventually([&] { return client_.Info().counters.at("resident_tensors") == 0; }));
}

TEST_F(ImportTest, SaysWhenAFileIsNoModel) {
  const auto load = [&](const std::string& bytes) {
    return LoadError(WriteScratch("m.onnx", bytes));
  };
  EXPECT_THAT(load(""), IsBadFile("m.onnx: it is empty"));
  EXPECT_THAT(load("<!DOCTYPE html>"), IsBadFile("not an ONNX model"));
  EXPECT_THAT(load("version https://git-lfs.github.com/spec/v1\n"), IsBadFile("Git LFS"));

  onnx::ModelProto model = Holding("float[2]", "1, 2");
  model.mutable_opset_import()->DeleteSubrange(0, 1);
  const std::string whole = model.SerializeAsString();
  for (size_t size = 1; size < whole.size(); ++size) {
    EXPECT_THAT(load(whole.substr(0, size)), IsBadFile("cut off")) << size;
  }
}

TEST_F(ImportTest, DamagedModelsRunOrAreRefused) {
  const std::string whole = Model(10, R"(
      (float[1,1,2,2] x) => (float[] y) <float[4] s = {1,1,2,2}, float[1,1,1,1] w = {3}> {
        a = Resize(x, s) b = Conv<strides=[1,1]>(a, w) c = local.F<k=2>(b) d = Selu(c)
        e = Slice(d, i, i) i = Constant<value=int64[1] {1}>() y = Pad<pads=[0,0,0,0,1,1,1,1]>(e) }
      <domain: "local"> F<k>(a) => (b) { b = Softmax<axis: int = @k>(a) })")
                                .SerializeAsString();
  ASSERT_FALSE(LoadError(WriteScratch("m.onnx", whole)));
  std::mt19937 random(4);
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string bytes = whole;
    bytes[at] = static_cast<char>(bytes[at] ^ (1 << random() % 8));
    const fs::path path = WriteScratch("m.onnx", bytes);
    const std::optional<Error> error =
        ErrorOf([&] { Load(path).Time({{"x", Counting({.shape = {1, 1, 2, 2}})}}); });
    if (!error) continue;
    EXPECT_THAT(error->code(), ::testing::AnyOf(Code::kInvalidArgument, Code::kResourceExhausted))
        << at << ": " << error->what();
  }
}

}  // namespace
}  // namespace opserve::client
