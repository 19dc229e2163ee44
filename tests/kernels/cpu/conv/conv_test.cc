#include <cmath>

#include "tests/kernels/cpu/conv/conv_case.h"
#include "tests/kernels/cpu/cpu_test.h"

namespace opserve::testing {
namespace {

using ConvTest = CpuTest;
INSTANTIATE_CPU_TESTS(ConvTest);

Epilogue WholeEpilogue() { return {true, true, Activation(Opcode::kRelu6)}; }

TEST_P(ConvTest, BytesOfEitherSignConvolveExactly) {
  constexpr std::array kByteDTypes = {DType::kInt8, DType::kUint8};
  ConvDice dice(11);
  for (int i = 0; i < 60; ++i) {
    ConvCase c = i % 5 == 0 ? dice.Case(3, 2, 6) : dice.Case(2, 4, 12);
    c.groups = i % 3 == 0 ? 3 : 1;
    c.in_channels = dice.Between(1, 40);
    c.out_channels = dice.Between(1, c.groups == 1 ? 70 : 3);
    TestGraph graph;
    const Value x = graph.RandomInput(c.input_type().WithDType(kByteDTypes[i % 2]));
    const Value weight = graph.RandomConstant(c.weight_type().WithDType(kByteDTypes[i / 2 % 2]));
    const Value y = graph.Conv({c.window, c.groups}, {x, weight}, DType::kInt32);
    ASSERT_TRUE(MatchesReference(backend(), graph, y, {}, c.groups == 1 ? "integer product" : ""))
        << "case " << i;
  }
}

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

TEST_P(ConvTest, DepthwiseWithinItsStrideSkipsPixels) {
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

TEST_P(ConvTest, CommonLayersUseGemm) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
    for (const Window& window : {SquareWindow(2, 3, 1, 1), SquareWindow(2, 3, 2, 1),
                                 SquareWindow(2, 1, 1, 0), SquareWindow(2, 1, 2, 0)}) {
      ConvCase c{.dtype = dtype,
                 .in_channels = 32,
                 .out_channels = 48,
                 .image = {8, 8},
                 .window = window,
                 .epilogue = WholeEpilogue()};
      EXPECT_TRUE(c.Matches(backend(), "product"));
    }
  }
}

// Deep enough for several chunks, which then start in the middle of a tap.
TEST_P(ConvTest, GemmTakesAnyWindow) {
  ConvDice dice(9);
  for (int i = 0; i < 40; ++i) {
    ConvCase c = i % 4 == 0 ? dice.Case(3, 2, 6) : dice.Case(2, 4, 12);
    if (c.dtype == DType::kFloat64) c.dtype = DType::kFloat32;
    c.in_channels = dice.Between(9, 50);
    c.out_channels = dice.Between(9, i % 5 == 0 ? 140 : 30);
    for (int axis = 0; axis < c.window.rank(); ++axis) {
      const bool is_padded = axis == i % c.window.rank();
      if (!is_padded) c.window.pad_before[axis] = c.window.pad_after[axis] = 0;
      c.image[axis] = c.window.span(axis) * (is_padded ? 8 : 1) + dice.Between(0, 3);
    }
    ASSERT_TRUE(c.Matches(backend(), "product"));
  }
}

// Only the first and the last band of each line meet padding, and the rest are read in place.
TEST_P(ConvTest, GemmTakesLongLines) {
  ConvDice dice(13);
  for (int i = 0; i < 12; ++i) {
    ConvCase c = dice.Case(2, 4, 1);
    if (c.dtype == DType::kFloat64) c.dtype = DType::kFloat32;
    Window& w = c.window;
    w.size[0] = w.stride[0] = 1;
    w.pad_before[0] = w.pad_after[0] = 0;
    c.image = {dice.Between(1, 2), w.stride[1] * dice.Between(150, 200)};
    c.in_channels = i % 3 == 0 ? 256 : dice.Between(9, 150);
    c.out_channels = dice.Between(9, 12);
    c.channels_last = true;
    ASSERT_TRUE(c.Matches(backend(), "product"));
  }
}

TEST_P(ConvTest, GroupsAndMostlyPaddingDoNotUseGemm) {
  ConvCase c{.in_channels = 32, .out_channels = 32, .image = {7, 7}, .epilogue = WholeEpilogue()};
  c.window = SquareWindow(2, 3, 1, 4, 4);
  EXPECT_TRUE(c.Matches(backend(), ""));
  EXPECT_FALSE(c.Matches(backend(), "product"));
  c.window = SquareWindow(2, 3, 1, 1);
  c.groups = 2;
  EXPECT_TRUE(c.Matches(backend(), "oneDNN"));
}

TEST_P(ConvTest, WinogradTakesOddSizesAndAnyPadding) {
  ConvDice dice(10);
  for (int i = 0; i < 8; ++i) {
    const bool has_depth = i % 4 == 0;
    ConvCase c = dice.Case(has_depth ? 3 : 2, 2, 1);
    if (c.dtype == DType::kFloat64) c.dtype = DType::kFloat32;
    c.batch = i % 4 == 2 ? 2 : 1;
    c.in_channels = dice.Between(33, 41);
    c.out_channels = dice.Between(33, 41) + (i % 4 == 1 ? 50 : 0);
    for (int axis = has_depth; axis < c.window.rank(); ++axis) {
      c.window.size[axis] = 3;
      c.window.stride[axis] = c.window.dilation[axis] = 1;
      c.window.pad_before[axis] = dice.Between(0, 3);
      c.window.pad_after[axis] = dice.Between(0, 3);
      c.image[axis] = dice.Between(32, 36);
    }
    c.channels_last = dice.Between(0, 1) == 1;
    c.allow_winograd = true;
    ASSERT_TRUE(c.Matches(backend(), "Winograd"));
  }
}

TEST_P(ConvTest, WinogradTakesLinesWithAnyTapsDilationAndPadding) {
  ConvDice dice(14);
  for (const int64_t taps : {3, 3, 4, 5, 5, 7, 8, 9, 10, 11, 31}) {
    ConvCase c = dice.Case(2, 1, 1);
    if (c.dtype == DType::kFloat64) c.dtype = DType::kFloat32;
    c.in_channels = dice.Between(49, 57);
    c.out_channels = dice.Between(41, 48) + (taps % 3 == 0 ? 25 : 0);
    const int64_t dilation = dice.Between(0, 1) == 0 ? 1 : dice.Between(2, taps < 8 ? 13 : 3);
    const auto pads = [&] { return Dims{0, dice.Between(0, taps * dilation + 1)}; };
    c.window = {{1, taps}, {1, 1}, {1, dilation}, pads(), pads()};
    const int64_t least =
        std::max<int64_t>(8'000'000 / (c.in_channels * c.out_channels * taps), 128);
    c.image = {1, least + taps * dilation};
    c.channels_last = dice.Between(0, 1) == 1;
    c.allow_winograd = true;
    ASSERT_TRUE(c.Matches(backend(), "tiles of 1x4"));
  }
}

TEST_P(ConvTest, FewChannelsUseWinogradAlongTheHeight) {
  ConvDice dice(11);
  for (int i = 0; i < 8; ++i) {
    ConvCase c = i % 2 == 0 ? dice.Case(3, 3, 70) : dice.Case(2, 4, 70);
    if (c.dtype == DType::kFloat64) c.dtype = DType::kFloat32;
    const int height = c.window.rank() - 2;
    c.window.size[height] = 3;
    c.window.stride[height] = c.window.dilation[height] = 1;
    c.image[height] = dice.Between(14, i < 2 ? 300 : 40);
    c.groups = dice.Between(1, 2);
    c.in_channels = Product(c.window.size) < 6 ? 9 : dice.Between(5, 7);
    c.out_channels = c.in_channels == 9 ? 8 : dice.Between(8, 11);
    c.batch = 1;
    while (c.output_type().element_count() * c.in_channels * Product(c.window.size) < 8'000'000) {
      c.image[height] += 13;
    }
    c.batch = 1 + i % 3 / 2;
    c.allow_winograd = true;
    ASSERT_TRUE(c.Matches(backend(), "Winograd along the height"));
  }
}

TEST_P(ConvTest, WinogradFitsItsTilesToTheImage) {
  ConvCase c{.in_channels = 70,
             .out_channels = 70,
             .window = SquareWindow(2, 3, 1, 1),
             .epilogue = WholeEpilogue(),
             .allow_winograd = true};
  c.image = {16, 16};
  EXPECT_TRUE(c.Matches(backend(), "tiles of 4x4"));
  c.image = {2, 95};
  EXPECT_TRUE(c.Matches(backend(), "tiles of 2x2"));
}

TEST_P(ConvTest, ChannelsLastDepthwiseTakesAnyPaddingAndOddSizes) {
  ConvDice dice(12);
  for (int i = 0; i < 60; ++i) {
    ConvCase c = dice.Case(2, 6, 1);
    if (c.dtype == DType::kFloat64) c.dtype = DType::kFloat32;
    Window& w = c.window;
    w.size[1] = 3 + i % 2 * 2;
    w.stride[1] = dice.Between(1, 2);
    w.dilation = {1, 1};
    w.pad_before[1] = dice.Between(0, w.size[1] - 1);
    w.pad_after[1] = dice.Between(0, w.size[1] - 1);
    const int64_t least_width = 6 * w.stride[1] + w.size[1] - w.pad_before[1] - w.pad_after[1];
    c.image = {dice.Between(6, 31), least_width + dice.Between(0, i % 3 == 0 ? 1 : 20)};
    c.groups = i % 10 == 0 ? dice.Between(129, 270) : dice.Between(16, 41);
    c.channels_last = true;
    ASSERT_TRUE(c.Matches(backend(), "channels-last depthwise"));
  }
}

TEST_P(ConvTest, RowMajorPointwiseChangesNoLayout) {
  ConvDice dice(13);
  for (int i = 0; i < 60; ++i) {
    ConvCase c = dice.Case(i % 4 == 0 ? 3 : 2, 1, 1);
    if (c.dtype == DType::kFloat64) c.dtype = DType::kFloat32;
    if (i % 3 == 0) std::ranges::fill(c.window.stride, 1);
    const int width = c.window.rank() - 1;
    c.image[width - 1] = dice.Between(8, 11) * c.window.stride[width - 1] - dice.Between(0, 1);
    c.image[width] = dice.Between(8, 37) * c.window.stride[width] - dice.Between(0, 1);
    c.groups = dice.Between(1, 2);
    c.in_channels = i % 15 == 1 ? 270 : dice.Between(9, 20);
    c.out_channels = i % 15 == 2 ? 270 : dice.Between(9, 20);
    ASSERT_TRUE(c.Matches(backend(), "row-major product"));
  }
}

TEST_P(ConvTest, OtherChannelsLastDepthwiseGoesToOneDnn) {
  const ConvCase c{.groups = 24,
                   .image = {9, 11},
                   .window = SquareWindow(2, 7, 1, 3),
                   .epilogue = WholeEpilogue(),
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

// Strides skip some of the special pixels, and they lie next to padding in memory.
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

TEST_P(ConvTest, ActivationsClampInfinities) {
  const std::vector<ConvCase> cases = {
      {.groups = 2, .image = {9, 20}, .window = SquareWindow(2, 3, 1, 1)},
      {.groups = 16, .image = {6, 6}, .window = SquareWindow(2, 5, 1, 2)},
      {.in_channels = 2, .out_channels = 4, .image = {9, 20}, .window = SquareWindow(2, 3, 1, 1)},
      {.in_channels = 16, .out_channels = 16, .image = {6, 6}, .window = SquareWindow(2, 3, 1, 1)},
  };
  for (ConvCase c : cases) {
    const Tensor x = Sprinkled(c.input_type(), c.input_type().element_count(), {-INFINITY});
    for (const Program& activation : {Activation(Opcode::kRelu), Activation(Opcode::kRelu6)}) {
      c.epilogue.activation = activation;
      EXPECT_TRUE(c.Matches(backend(), "", x));
    }
  }
}

}  // namespace
}  // namespace opserve::testing
