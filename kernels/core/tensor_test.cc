// Types and tensors.

#include "kernels/core/tensor.h"

#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/status_testing.h"

namespace opserve {
namespace {

using ::testing::ElementsAre;
using testing::FailsWith;
using ::testing::Optional;

std::vector<double> Rounded(DType dtype, const std::vector<double>& values) {
  return Tensor::FromValues({dtype, {std::ssize(values)}}, values)->ToValues();
}

TEST(ShapeTest, BroadcastsAsNumPyDoesAndKeepsWhatIsKnown) {
  EXPECT_THAT(BroadcastShapes({3, 1}, {2, 1, 4}), Optional(ElementsAre(2, 3, 4)));
  EXPECT_THAT(BroadcastShapes({1}, {0}), Optional(ElementsAre(0)));
  EXPECT_THAT(BroadcastShapes({-1, -1, 5, 1}, {1, 7, -1, -1}), Optional(ElementsAre(-1, 7, 5, -1)));
  EXPECT_EQ(BroadcastShapes({2, 3}, {2}), std::nullopt);
}

TEST(ShapeTest, RefusesTypesThatCannotExist) {
  constexpr int64_t kHuge = int64_t{1} << 32;
  EXPECT_THAT(ParseType("float", {1}), FailsWith(Reason::kDtypeMismatch, "\"float\""));
  EXPECT_THAT(ParseType("int8", {2, -1}), FailsWith(Reason::kShapeMismatch, "negative"));
  EXPECT_THAT(ParseType("int8", Dims(17, 1)), FailsWith(Reason::kShapeMismatch, "rank"));
  EXPECT_THAT(ParseType("int8", {kHuge, kHuge}), FailsWith(Reason::kSizeOverflow, "overflows"));
  EXPECT_THAT(ParseType("int8", {0, kHuge, kHuge}), FailsWith(Reason::kSizeOverflow, "overflows"));
  EXPECT_OK(ParseType("int8", {2, -1}, Sizes::kMayBeDynamic));
}

TEST(TensorTest, RoundsOnceToNearestEven) {
  // The second value is a tie only if it is rounded to float32 first.
  EXPECT_THAT(Rounded(DType::kFloat16, {2049, 2049 + 0x1p-20, 65520, 0x1p-24}),
              ElementsAre(2048, 2050, INFINITY, 0x1p-24));
  EXPECT_THAT(Rounded(DType::kBFloat16, {257, 257 + 0x1p-20, 259}), ElementsAre(256, 258, 260));
}

TEST(TensorTest, RefusesValuesThatAnIntegerCannotHold) {
  for (const double value : std::vector<double>{128, -129, 0.5, NAN}) {
    EXPECT_THAT(Tensor::FromValues({DType::kInt8, {}}, {&value, 1}),
                FailsWith(Reason::kDtypeMismatch, "cannot hold"));
  }
  EXPECT_THAT(Rounded(DType::kInt8, {127, -128}), ElementsAre(127, -128));
}

}  // namespace
}  // namespace opserve
