#include "tests/client/lib/testing.h"

namespace opserve::client {
namespace {

using ::testing::ElementsAre;

TEST(ArrayTest, TakesOverAVectorWithoutCopying) {
  std::vector<int64_t> values = {1, 2, 3, 4};
  const int64_t* const first = values.data();
  const Array array({2, 2}, std::move(values));
  EXPECT_EQ(ToString(array.type()), "int64[2,2]");
  EXPECT_EQ(array.values<int64_t>().data(), first);
}

TEST(ArrayTest, NamesEachDTypeAsTheServerDoes) {
  std::vector<std::string> names;
  using enum DType;
  for (const DType dtype :
       {DTypeOf<bool>(), DTypeOf<int8_t>(), DTypeOf<int16_t>(), DTypeOf<int32_t>(),
        DTypeOf<int64_t>(), DTypeOf<uint8_t>(), DTypeOf<uint16_t>(), DTypeOf<uint32_t>(),
        DTypeOf<uint64_t>(), kFloat16, kBFloat16, DTypeOf<float>(), DTypeOf<double>()}) {
    names.push_back(ToString(TensorType{dtype}));
  }
  EXPECT_THAT(names, ElementsAre("bool[]", "int8[]", "int16[]", "int32[]", "int64[]", "uint8[]",
                                 "uint16[]", "uint32[]", "uint64[]", "float16[]", "bfloat16[]",
                                 "float32[]", "float64[]"));
}

TEST(ArrayTest, RoundsDoublesToTheDType) {
  EXPECT_THAT(Array::FromDoubles({DType::kFloat16, {2}}, {2049, 70000}).ToDoubles(),
              ElementsAre(2048, std::numeric_limits<double>::infinity()));
}

TEST(ArrayTest, RefusesValuesThatDoNotFitTheType) {
  EXPECT_THAT(ErrorOf([] { Array({3}, std::vector<float>{1, 2}); }),
              FailsWith("SHAPE_MISMATCH", "float32[3] needs 3 values"));
  EXPECT_THAT(ErrorOf([] { Array({1LL << 40, 1LL << 40}, std::vector<float>{}); }),
              FailsWith("SIZE_OVERFLOW", "overflows"));
  EXPECT_THAT(ErrorOf([] { Array::FromDoubles({DType::kUint8, {}}, {256}); }),
              FailsWith("DTYPE_MISMATCH", "256"));
  const Array floats = Floats({1});
  EXPECT_THAT(ErrorOf([&] { floats.values<int32_t>(); }), FailsWith("DTYPE_MISMATCH", "not int32"));
}

TEST(AttrTest, LiteralsKeepTheirKind) {
  const Attrs attrs = {{"flag", true}, {"size", 0}, {"word", "same"}, {"pads", {{0, 1}, {2, 3}}}};
  EXPECT_TRUE(std::get<bool>(attrs.at("flag").value()));
  EXPECT_EQ(std::get<double>(attrs.at("size").value()), 0);
  EXPECT_EQ(std::get<std::string>(attrs.at("word").value()), "same");
  const auto& pads = std::get<Attr::List>(attrs.at("pads").value());
  EXPECT_EQ(std::get<double>(std::get<Attr::List>(pads.at(1).value()).at(0).value()), 2);
}

}  // namespace
}  // namespace opserve::client
