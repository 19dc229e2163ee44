// Softmax, LogSoftmax, LayerNorm and WeightedRows.
#include "kernels/ops/lib/sampling.h"
#include "tests/kernels/cpu/cpu_test.h"
#include "tests/kernels/cpu/row_cases.h"
#include "tests/support/awkward_values.h"
#include "tests/support/graph_testing.h"

namespace opserve::testing {
namespace {

using RowsTest = CpuTest;
INSTANTIATE_CPU_TESTS(RowsTest);

TEST_P(RowsTest, ShortRowsMatchTheBody) { CheckRowsOfSizes(backend(), {1, 2, 3, 16, 23}); }
TEST_P(RowsTest, RowsWithTailsMatchTheBody) { CheckRowsOfSizes(backend(), {24, 32, 33, 95, 768}); }
TEST_P(RowsTest, RowsOfSeveralSegmentsMatchTheBody) { CheckRowsOfSizes(backend(), {4097, 50'000}); }

TEST_P(RowsTest, AnyViewIsTaken) { CheckRowsOfViews(backend()); }
TEST_P(RowsTest, ExtremeValuesGiveWhatTheBodyDoes) { CheckExtremeRows(backend()); }
TEST_P(RowsTest, EqualValuesGiveExactlyTheBias) { CheckEqualValuesGiveTheBias(backend()); }
TEST_P(RowsTest, SixteenBitFloatsRoundOnce) { CheckRowsRoundOnce(backend()); }
TEST_P(RowsTest, OtherAxesAndDTypesAreInlined) { CheckOtherRowsAreInlined(backend()); }

// Points with 3 by 2 taps, of which some have no weight.
Value Interpolated(TestGraph& graph, const Tensor& image, int64_t points) {
  const ops::Expr x(graph, graph.Feed(image));
  std::vector<ops::Taps> taps;
  for (const int64_t count : {3, 2}) {
    const auto random = [&] {
      return x.Wrap(graph.RandomInput({DType::kFloat32, {points, count}}));
    };
    const ops::Expr weights = random();
    taps.push_back({(random() * 2 + 2).Apply(Opcode::kFloor), Less(-1, weights) * weights});
  }
  const ops::Expr images = ops::ImageOfEachPoint(graph, 2, points / 2);
  return ops::Interpolate(x, images, taps)->value();
}

TEST_P(RowsTest, WeightedRowsOfAnyLengthMatchTheBody) {
  for (const int64_t channels : {1, 3, 16, 37, 64, 149}) {
    for (const Awkward kind : {Awkward::kNonFinite, Awkward::kFlatRows}) {
      TestGraph graph;
      const Tensor image = AwkwardTensor({DType::kFloat32, {2, channels, 5, 4}}, kind, channels);
      EXPECT_TRUE(MatchesReference(backend(), graph, Interpolated(graph, image, 62),
                                   ToleranceFor(DType::kFloat32, 64), "weighted rows"))
          << channels;
    }
  }
}

}  // namespace
}  // namespace opserve::testing
