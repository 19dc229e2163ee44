#include <array>
#include <cmath>

#include "tests/kernels/cuda/backend_fixture.h"
#include "tests/kernels/cuda/conv/conv_case.h"

namespace opserve::testing {
namespace {

using enum DType;

class DeformConvTest : public CudaBackendTest {
 protected:
  // Offsets are standard normal, but for `planted`, which take turns in every third shift.
  ::testing::AssertionResult Matches(const ConvCase& conv, int64_t offset_groups,
                                     std::string_view kernel,
                                     std::span<const double> planted = {}) const {
    const TensorType type =
        conv.output().WithDim(1, 3 * offset_groups * conv.weight[2] * conv.weight[3]);
    std::vector<double> offsets = RandomTensor(type, 99).ToValues();
    const size_t shifts_of_first_image = offsets.size() / type.dim(0) / 3 * 2;
    for (size_t i = 0; !planted.empty() && i < shifts_of_first_image; i += 3) {
      offsets[i] = planted[i / 3 % planted.size()];
    }
    TestGraph graph;
    const Value y = conv.AddConv(graph,
                                 {conv.AddX(graph), graph.RandomConstant({conv.dtype, conv.weight}),
                                  graph.Feed(Tensor::FromValues(type, offsets).value())},
                                 offset_groups);
    return MatchesReference(backend(), graph, y, ToleranceFor(conv.dtype, conv.terms()), kernel)
           << " for " << format_as(conv);
  }
};

TEST_F(DeformConvTest, TakesAnyGroupsAndWindow) {
  RandomCases cases(1);
  for (const DType dtype : {kFloat32, kFloat16, kBFloat16, kFloat64}) {
    // Offset groups may cut across groups.
    for (const auto& [groups, offset_groups] : {std::pair{1, 1}, {2, 3}, {3, 2}}) {
      EXPECT_TRUE(Matches(cases.Conv(dtype, 2, groups, 6 / groups, cases.Between(1, 5)),
                          offset_groups, "deformable"));
      EXPECT_TRUE(Matches(cases.Conv(dtype, 2, groups, 24 / groups, cases.Between(1, 5)),
                          offset_groups, dtype == kFloat64 ? "deformable" : "vector deformable"));
    }
  }
}

TEST_F(DeformConvTest, SpansTilesOfFiltersAndImages) {
  ConvCase conv{kFloat32, {3, 8, 7, 9}, {134, 4, 3, 3}, {true, true, Activation(Opcode::kRelu)}};
  EXPECT_TRUE(Matches(conv.Steps(1, 1), 1, "vector deformable"));
}

TEST_F(DeformConvTest, WildShiftsSampleNothing) {
  constexpr std::array kWild = {double{NAN}, double{INFINITY}, -double{INFINITY}, 3e38,
                                -3e38,       0x1p31,           -0x1p31,           0x1p32,
                                0x1p63,      -0x1p63};
  for (const int64_t channels : {3, 4}) {
    ConvCase conv{kFloat32, {1, channels, 6, 5}, {2, channels, 3, 3}};
    EXPECT_TRUE(Matches(conv.Steps(1, 1), 1, "deformable", kWild));
  }
}

TEST_F(DeformConvTest, FadesOutWithinOnePixelOfTheBorder) {
  constexpr std::array kNearBorders = {-2.0, -1.5, -1.0, -0.75, -1e-9, 0.0,
                                       0.25, 1.0,  1.5,  2.0,   3.0};
  EXPECT_TRUE(Matches({kFloat32, {1, 4, 3, 3}, {2, 4, 2, 2}}, 1, "deformable", kNearBorders));
}

TEST_F(DeformConvTest, AHugeShiftUndoesAHugePadding) {
  ConvCase conv{kFloat32, {1, 4, 3, 3}, {2, 4, 1, 1}};
  conv.stride = conv.pad_before = conv.pad_after = {int64_t{1} << 33, 1};
  EXPECT_TRUE(Matches(conv, 1, "deformable", std::array{0x1p33, 0.5, -0x1p33}));
}

}  // namespace
}  // namespace opserve::testing
