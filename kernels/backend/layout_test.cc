#include "kernels/backend/layout.h"

#include <gtest/gtest.h>

namespace opserve {
namespace {

Layout Strided(Dims shape, Dims strides) {
  return {{DType::kFloat32, std::move(shape)}, std::move(strides)};
}

TEST(LayoutTest, AxesOfSizeOneDoNotDecideTheOrder) {
  const Layout image = Layout::ChannelsLast({DType::kFloat32, {2, 3, 4, 5}});
  EXPECT_EQ(image.strides, (Dims{60, 1, 15, 3}));
  EXPECT_EQ(image.AxisOrder(), (Dims{0, 2, 3, 1}));
  EXPECT_FALSE(image.is_row_major());
  EXPECT_TRUE(Layout::ChannelsLast({DType::kFloat32, {2, 1, 4, 5}}).is_row_major());
}

TEST(LayoutTest, SlicesAndBroadcastsAreNotDense) {
  EXPECT_TRUE(Strided({2, 3}, {1, 2}).is_dense());
  EXPECT_FALSE(Strided({2, 3}, {6, 1}).is_dense());
  EXPECT_FALSE(Strided({2, 3}, {0, 1}).is_dense());
}

// The strides are those of NumPy's views, and NumPy copies where there are none.
TEST(LayoutTest, ReshapesOnlyWhatStridesCanExpress) {
  const Layout image = Strided({2, 3, 4, 5}, {60, 1, 15, 3});
  EXPECT_EQ(image.Reshaped({2, 3, 20})->strides, (Dims{60, 1, 3}));
  EXPECT_EQ(image.Reshaped({2, 1, 3, 2, 10})->BroadcastStrides(), (Dims{60, 0, 1, 30, 3}));
  EXPECT_FALSE(image.Reshaped({6, 20}));
  EXPECT_FALSE(image.Reshaped({2, 60}));
  EXPECT_FALSE(image.Reshaped({2, 6, 10}));
  EXPECT_EQ(Strided({4, 3}, {0, 1}).Reshaped({2, 2, 3})->strides, (Dims{0, 0, 1}));
}

TEST(LoopNestTest, MergesLoopsOnlyWhereEveryTensorAllows) {
  const LoopNest nest = LoopNest{{2, 3, 1, 4, 5}, {{60, 20, 9, 5, 1}, {0, 1, 0, 0, 0}}}.Collapsed();
  EXPECT_EQ(nest.sizes, (Dims{2, 3, 20}));
  EXPECT_EQ(nest.strides, (std::vector<Dims>{{60, 20, 1}, {0, 1, 0}}));
}

}  // namespace
}  // namespace opserve
