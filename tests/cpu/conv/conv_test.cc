#include <cmath>

#include "tests/cpu/conv/conv_case.h"
#include "tests/cpu/cpu_test.h"

namespace opserve::testing {
namespace {

using ConvTest = CpuTest;
INSTANTIATE_CPU_TESTS(ConvTest);

constexpr Epilogue kWholeEpilogue{true, true, Activation::kRelu6};

TEST_P(ConvTest, DepthwiseStaysRowMajor) {
  ConvDice dice(1);
  for (int i = 0; i < 150; ++i) {
    ConvCase c = i % 4 == 0 ? dice.Case(3, 3, 40) : dice.Case(2, 8, 70);
    c.groups = dice.Between(2, 4);
    c.out_channels = i % 3 == 0 ? dice.Between(2, 5) : 1;
    ASSERT_TRUE(c.Matches(backend(), "depthwise"));
  }
}

TEST_P(ConvTest, Depthwise3x3RollsDownItsRows) {
  ConvDice dice(6);
  for (int i = 0; i < 80; ++i) {
    ConvCase c = dice.Case(2, 3, 1);
    c.groups = dice.Between(1, 3);
    c.window = SquareWindow(2, 3, dice.Between(1, 2), 0);
    c.window.pad_before = {dice.Between(0, 1), dice.Between(0, 1)};
    c.window.pad_after = {dice.Between(0, 1), dice.Between(0, 1)};
    const bool has_bands = i % 20 == 0;
    c.image = {dice.Between(5, 20) * (has_bands ? 3 : 1),
               dice.Between(5, 40) + (has_bands ? 290 : 0)};
    ASSERT_TRUE(c.Matches(backend(), c.dtype == DType::kFloat64 ? "" : "in place"));
  }
}

TEST_P(ConvTest, DepthwiseWithinItsStrideSkipsCells) {
  ConvDice dice(8);
  for (int i = 0; i < 80; ++i) {
    ConvCase c = dice.Case(2, 3, 1);
    c.groups = dice.Between(1, 3);
    Window& w = c.window;
    w.stride = {dice.Between(1, 4), dice.Between(2, 4)};
    w.size = {dice.Between(1, 5), dice.Between(1, w.stride[1])};
    w.dilation = {1, 1};
    w.pad_before = {dice.Between(0, w.size[0] - 1), dice.Between(0, w.size[1] - 1)};
    w.pad_after = {dice.Between(0, w.size[0] - 1), dice.Between(0, w.size[1] - 1)};
    c.image = i % 20 == 0 ? Dims{71, 301} : Dims{dice.Between(5, 20), dice.Between(8, 90)};
    ASSERT_TRUE(c.Matches(backend(), c.dtype == DType::kFloat64 ? "" : "in place"));
  }
}

TEST_P(ConvTest, FewChannelsGoDirect) {
  ConvDice dice(2);
  for (int i = 0; i < 100; ++i) {
    ConvCase c = i % 2 == 0 ? dice.Case(3, 3, 35) : dice.Case(2, 5, 50);
    c.groups = dice.Between(1, 2);
    c.in_channels = dice.Between(c.groups, 3);
    c.out_channels = dice.Between(1, 9);
    ASSERT_TRUE(c.Matches(backend(), "direct"));
  }
}

TEST_P(ConvTest, NarrowImagesFillTheirVectors) {
  ConvDice dice(7);
  for (int i = 0; i < 60; ++i) {
    ConvCase c = i % 3 == 0 ? dice.Case(3, 3, 20) : dice.Case(2, 5, 20);
    c.in_channels = dice.Between(1, 3);
    c.out_channels = dice.Between(8, 11);
    ASSERT_TRUE(c.Matches(backend(), "direct"));
  }
}

TEST_P(ConvTest, ManyChannelsMatchInEitherLayout) {
  ConvDice dice(3);
  for (int i = 0; i < 30; ++i) {
    ConvCase c = i % 4 == 0 ? dice.Case(3, 2, 6) : dice.Case(2, 3, 12);
    c.groups = i % 3 == 0 ? 2 : 1;
    c.in_channels = dice.Between(9, 19);
    c.out_channels = dice.Between(9, 19);
    c.channels_last = dice.Between(0, 1) == 1;
    ASSERT_TRUE(c.Matches(backend(), ""));
  }
}

TEST_P(ConvTest, ChannelsLastMatchesWithAnyChannels) {
  ConvDice dice(4);
  for (int i = 0; i < 40; ++i) {
    ConvCase c = i % 4 == 0 ? dice.Case(3, 3, 6) : dice.Case(2, 5, 12);
    c.groups = i % 2 == 0 ? dice.Between(2, 37) : 1;
    c.in_channels = c.groups > 1 ? 1 : dice.Between(2, 12);
    c.out_channels = c.groups > 1 ? 1 + i % 3 / 2 : dice.Between(1, 12);
    c.channels_last = true;
    ASSERT_TRUE(c.Matches(backend(), ""));
  }
}

TEST_P(ConvTest, CommonLayersGoToOneDnn) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
    for (const Window& window : {SquareWindow(2, 3, 1, 1), SquareWindow(2, 3, 2, 1),
                                 SquareWindow(2, 1, 1, 0), SquareWindow(2, 1, 2, 0)}) {
      ConvCase c{.dtype = dtype,
                 .in_channels = 32,
                 .out_channels = 48,
                 .image = {7, 7},
                 .window = window,
                 .epilogue = kWholeEpilogue};
      EXPECT_TRUE(c.Matches(backend(), "oneDNN"));
    }
  }
}

TEST_P(ConvTest, ChannelsLastDepthwiseGoesToOneDnn) {
  const ConvCase c{.groups = 24,
                   .image = {9, 11},
                   .window = SquareWindow(2, 3, 1, 1),
                   .epilogue = kWholeEpilogue,
                   .channels_last = true};
  EXPECT_TRUE(c.Matches(backend(), "oneDNN"));
}

TEST_P(ConvTest, LargeImagesAreCutIntoBoxes) {
  const std::vector<ConvCase> cases = {
      {.groups = 2, .image = {83, 131}, .window = SquareWindow(2, 4, 1, 1)},
      {.groups = 2, .image = {19, 2051}, .window = SquareWindow(2, 3, 2, 1)},
      {.in_channels = 8, .out_channels = 8, .image = {301, 9}, .window = SquareWindow(2, 3, 1, 1)},
      {.image = {11, 1283}, .window = SquareWindow(2, 2, 1, 1)},
      {.image = {21, 43, 45}, .window = SquareWindow(3, 2, 1, 1)},
      {.in_channels = 3,
       .out_channels = 3,
       .image = {13, 67, 61},
       .window = SquareWindow(3, 2, 2, 1)},
  };
  for (const ConvCase& c : cases) EXPECT_TRUE(c.Matches(backend(), ""));
}

TEST_P(ConvTest, PointsAndColumnsJoinIntoLongRows) {
  const std::vector<ConvCase> cases = {
      {.image = {5, 7}, .window = SquareWindow(2, 1, 1, 0)},
      {.image = {3, 5, 7}, .window = SquareWindow(3, 1, 1, 0)},
      {.image = {41, 1}, .window = {{3, 1}, {2, 1}, {1, 1}, {1, 0}, {2, 0}}},
      {.image = {9, 5, 7}, .window = {{3, 1, 1}, {1, 1, 1}, {1, 1, 1}, {1, 0, 0}, {1, 0, 0}}},
      {.image = {9, 1, 1}, .window = {{3, 1, 1}, {1, 1, 1}, {2, 1, 1}, {1, 0, 0}, {1, 0, 0}}},
      {.image = {6, 7, 1}, .window = {{3, 2, 1}, {1, 2, 1}, {1, 1, 1}, {1, 1, 0}, {1, 0, 0}}},
  };
  for (ConvCase c : cases) {
    c.in_channels = 2;
    for (const int64_t out_channels : {1, 5}) {
      c.out_channels = out_channels;
      EXPECT_TRUE(c.Matches(backend(), "direct"));
    }
  }
}

TEST_P(ConvTest, ExtremeAttributesNeedLittleMemory) {
  constexpr int64_t kHuge = INT32_MAX;
  for (const int rank : {2, 3}) {
    for (const Window& window : {
             SquareWindow(rank, 2, 1, 3),             // Padding wider than the window.
             SquareWindow(rank, 2, kHuge, 0),         // One output.
             SquareWindow(rank, 2, kHuge, kHuge),     // Only the middle output is inside.
             SquareWindow(rank, 3, 1, kHuge, kHuge),  // Only the middle tap is inside.
             SquareWindow(rank, 3, kHuge - 1, kHuge, kHuge / 2),
             SquareWindow(rank, 3, 3, 100, 100),
         }) {
      for (const int64_t channels : {1, 10}) {
        const ConvCase c{.in_channels = channels,
                         .out_channels = channels,
                         .image = Dims(rank, 4),
                         .window = window,
                         .epilogue = {.bias = true}};
        EXPECT_TRUE(c.Matches(backend(), ""));
      }
    }
  }
}

// Strides skip some of the special cells, and they lie next to padding in memory.
TEST_P(ConvTest, NanAndInfinitiesReachOnlyTheirWindows) {
  for (const DType dtype : kFloatDTypes) {
    for (const Window& window : {SquareWindow(2, 3, 1, 1), SquareWindow(2, 3, 2, 2),
                                 SquareWindow(2, 3, 4, 1), SquareWindow(2, 2, 5, 1, 2)}) {
      for (const int64_t channels : {1, 3, 16}) {
        const ConvCase c{.dtype = dtype,
                         .in_channels = channels,
                         .out_channels = channels,
                         .image = {11, 41},
                         .window = window};
        const Tensor x = Sprinkled(c.input_type(), 20 * channels + 1, {NAN, INFINITY, -INFINITY});
        EXPECT_TRUE(c.Matches(backend(), "", x));
      }
    }
  }
}

// A lone infinity makes no NaN, for which the activations are unspecified.
TEST_P(ConvTest, ActivationsClampInfinities) {
  const std::vector<ConvCase> cases = {
      {.groups = 2, .image = {9, 20}, .window = SquareWindow(2, 3, 1, 1)},
      {.groups = 16, .image = {6, 6}, .window = SquareWindow(2, 5, 1, 2)},
      {.in_channels = 2, .out_channels = 4, .image = {9, 20}, .window = SquareWindow(2, 3, 1, 1)},
      {.in_channels = 16, .out_channels = 16, .image = {6, 6}, .window = SquareWindow(2, 3, 1, 1)},
  };
  for (ConvCase c : cases) {
    const Tensor x = Sprinkled(c.input_type(), c.input_type().element_count(), {-INFINITY});
    for (const Activation activation : {Activation::kRelu, Activation::kRelu6}) {
      c.epilogue.activation = activation;
      EXPECT_TRUE(c.Matches(backend(), "", x));
    }
  }
}

}  // namespace
}  // namespace opserve::testing
