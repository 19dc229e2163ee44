#include <cmath>

#include "tests/kernels/cpu/conv/conv_case.h"
#include "tests/kernels/cpu/cpu_test.h"

namespace opserve::testing {
namespace {

using DeformConvTest = CpuTest;
INSTANTIATE_CPU_TESTS(DeformConvTest);

ConvCase SmallCase(DType dtype) {
  return {.dtype = dtype,
          .in_channels = 3,
          .out_channels = 5,
          .image = {9, 11},
          .window = SquareWindow(2, 3, 1, 1),
          .offset_groups = 1};
}

TEST_P(DeformConvTest, MatchesWithBothKindsOfGroups) {
  ConvDice dice(5);
  for (int i = 0; i < 40; ++i) {
    ConvCase c = dice.Case(2, 3, 9);
    c.groups = dice.Between(1, 3);
    c.in_channels = dice.Between(1, c.groups == 1 ? 35 : 6);
    c.out_channels = dice.Between(1, c.groups == 1 ? 35 : 6);
    c.offset_groups = dice.Between(1, 4);
    while (c.groups * c.in_channels % c.offset_groups != 0) --c.offset_groups;
    c.channels_last = i % 4 == 0;
    ASSERT_TRUE(c.Matches(backend(), "deformable"));
  }
}

TEST_P(DeformConvTest, HugeShiftsSampleNothing) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    const ConvCase c = SmallCase(dtype);
    std::vector<double> offsets =
        Sprinkled(c.offsets_type(), 5, {3e9, -3e9, 1e19, -1e38, INFINITY, -INFINITY}).ToValues();
    std::fill(offsets.begin() + std::ssize(offsets) / 3 * 2, offsets.end(), 0.5);  // The masks.
    const Tensor tensor = Tensor::FromValues(c.offsets_type(), offsets).value();
    EXPECT_TRUE(c.Matches(backend(), "deformable", {}, tensor));
  }
}

// Their result is unspecified, so only the pixels that they do not touch are compared.
TEST_P(DeformConvTest, NanShiftsHarmNoOtherPixel) {
  const ConvCase c = SmallCase(DType::kFloat32);
  const int64_t pixels = Product(c.image);
  const auto run = [&](double shift) {
    TestGraph graph;
    const Value y =
        graph.DeformConv({c.window}, {graph.RandomInput(c.input_type()),
                                      graph.RandomConstant({c.dtype, {5, 3, 3, 3}}),
                                      graph.Feed(Sprinkled(c.offsets_type(), pixels, {shift}))});
    return RunGraph(backend(), graph, {graph.Slice(y, 2, 1, 8)}).value().outputs[0];
  };
  EXPECT_TRUE(TensorsMatch(run(NAN), run(0), {}));
}

TEST_P(DeformConvTest, NanAndInfinitiesReachOnlyTheirSamples) {
  for (const DType dtype : kFloatDTypes) {
    const ConvCase c = SmallCase(dtype);
    const Tensor x = Sprinkled(c.input_type(), 98, {INFINITY, NAN, -INFINITY});
    EXPECT_TRUE(c.Matches(backend(), "deformable", x));
  }
}

TEST_P(DeformConvTest, WholeShiftsLandOnTheBorder) {
  const ConvCase c = SmallCase(DType::kFloat32);
  const Tensor offsets = Sprinkled(c.offsets_type(), 1, {0, -1, 1, 2, -2, 0.5, -0.5});
  EXPECT_TRUE(c.Matches(backend(), "deformable", {}, offsets));
}

TEST_P(DeformConvTest, ExtremeAttributesNeedLittleMemory) {
  ConvCase c = SmallCase(DType::kFloat32);
  for (const Window& window :
       {SquareWindow(2, 2, INT32_MAX, INT32_MAX), SquareWindow(2, 3, 1, INT32_MAX, INT32_MAX)}) {
    c.window = window;
    EXPECT_TRUE(c.Matches(backend(), "deformable"));
  }
}

}  // namespace
}  // namespace opserve::testing
