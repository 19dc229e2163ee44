#include "tests/kernels/cpu/row_cases.h"

#include <gmock/gmock.h>

#include <cmath>

#include "kernels/ops/lib/norm.h"
#include "kernels/reference/backend.h"
#include "tests/kernels/cpu/random_cases.h"
#include "tests/support/awkward_values.h"
#include "tests/support/status_testing.h"

namespace opserve::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

constexpr DType kFloat = DType::kFloat32;
constexpr std::array kRowDTypes = {kFloat, DType::kFloat16, DType::kBFloat16};

enum class Function { kSoftmax, kLogSoftmax, kBareLayerNorm, kFullLayerNorm };
using enum Function;
constexpr std::array kFunctions = {kSoftmax, kLogSoftmax, kBareLayerNorm, kFullLayerNorm};

// A full norm has a bias and statistics.
Values Apply(Function function, TestGraph& graph, Value input, int axis) {
  const ops::Expr x(graph, input);
  if (function == kSoftmax) return {ops::Softmax(x, axis).value()};
  if (function == kLogSoftmax) return {ops::LogSoftmax(x, axis).value()};
  const Dims shape = x.shape();
  const TensorType row{x.dtype(), {shape.begin() + axis, shape.end()}};
  const bool is_full = function == kFullLayerNorm;
  const ops::Expr scale = x.Wrap(graph.RandomInput(row));
  const auto bias = is_full ? std::optional(x.Wrap(graph.RandomConstant(row))) : std::nullopt;
  Values results;
  for (const ops::Expr result : ops::LayerNorm(
           x, scale, bias, {.first_axis = axis, .epsilon = 1e-5, .with_statistics = is_full})) {
    results.push_back(result.value());
  }
  return results;
}

void ExpectBody(const Backend& backend, Function function, TestGraph& graph, Value x, int axis,
                bool is_claimed = true) {
  SCOPED_TRACE(fmt::format("function {} of {}", fmt::underlying(function), graph.type(x)));
  static const Backend& reference = *reference::CreateBackend(UnmeteredHost()).release();
  const Values outputs = Apply(function, graph, x, axis);
  ASSERT_OK_AND_ASSIGN(const GraphRun got, RunGraph(backend, graph, outputs));
  ASSERT_OK_AND_ASSIGN(const GraphRun want, RunGraph(reference, graph, outputs));
  EXPECT_EQ(::testing::Value(got.kernels, Contains(HasSubstr("fused"))), is_claimed);
  for (size_t i = 0; i < outputs.size(); ++i) {
    Tolerance tolerance = ToleranceFor(want.outputs[i].dtype());
    // Nothing cancels in a softmax, so even its small values must be right.
    if (function == kSoftmax)
      tolerance.atol = graph.type(x).dtype == DType::kFloat16 ? 0x1p-24 : 0x1p-126;
    EXPECT_TRUE(TensorsMatch(got.outputs[i], want.outputs[i], tolerance)) << "result " << i;
  }
}

void ExpectBodies(const Backend& backend, const Tensor& x) {
  for (const Function function : kFunctions) {
    TestGraph graph;
    ExpectBody(backend, function, graph, graph.Feed(x), 1);
  }
}

}  // namespace

void CheckRowsOfSizes(const Backend& backend, const Dims& sizes) {
  for (const int64_t size : sizes) {
    for (const DType dtype : kRowDTypes) {
      ExpectBodies(backend, RandomTensor({dtype, {1, size}}, size));
      if (size < 1000)
        ExpectBodies(backend, RandomTensor({dtype,
                                            {size < 16    ? 75
                                             : size < 100 ? 19
                                                          : 3,
                                             size}},
                                           size));
    }
    for (const Awkward kind : kAllAwkward) {
      SCOPED_TRACE(fmt::format("awkward values of kind {}", fmt::underlying(kind)));
      if (size < 10'000)
        ExpectBodies(backend, AwkwardTensor({kFloat, {size < 100 ? 9 : 3, size}}, kind, size));
    }
  }
}

void CheckRowsOfViews(const Backend& backend) {
  RandomCases random;
  for (int i = 0; i < 40; ++i) {
    const Function function = random.OneOf(kFunctions);
    const int rank = static_cast<int>(random.Between(1, 4));
    const TensorType type{random.OneOf(kRowDTypes), random.Shape(rank, 600)};
    const bool is_norm = function == kBareLayerNorm || function == kFullLayerNorm;
    const int axis = is_norm ? static_cast<int>(random.Between(0, rank - 1)) : rank - 1;
    TestGraph graph;
    ExpectBody(backend, function, graph, random.View(graph, type), axis);
  }
}

void CheckExtremeRows(const Backend& backend) {
  // The first value of a row, the last, and all the others.
  constexpr std::array<double, 3> kRows[] = {{1, 2, -INFINITY},
                                             {-INFINITY, -INFINITY, -INFINITY},
                                             {INFINITY, INFINITY, INFINITY},
                                             {1, INFINITY, 2},
                                             {-INFINITY, 1, 2},
                                             {NAN, 1, 2},
                                             {1, NAN, 2},
                                             {0, -100, -1e4},
                                             {-1e30, -1e30, -1e30},
                                             {3e38, 3e38, 3e38},
                                             {1e6 + 1, 1e6 - 2, 1e6},
                                             {1e15, 2, 1},
                                             {1e-40, 0, -1e-42}};
  for (const int64_t size : {3, 37, 4200}) {
    std::vector<double> values;
    for (const auto& [first, last, other] : kRows) {
      values.push_back(first);
      values.insert(values.end(), size - 2, other);
      values.push_back(last);
    }
    ExpectBodies(backend, TensorOf({kFloat, {std::ssize(kRows), size}}, values));
  }
}

void CheckEqualValuesGiveTheBias(const Backend& backend) {
  for (const DType dtype : kRowDTypes) {
    for (const int64_t size : {1, 3, 77, 4200}) {
      const Tensor levels =
          TensorOf({dtype, {3, 1}}, {0.1, -6e4, dtype == DType::kFloat16 ? 1e-7 : 3e38});
      const Tensor bias = RandomTensor({dtype, {size}}, 1);
      TestGraph graph;
      const ops::Expr x(graph, graph.Broadcast(graph.Feed(levels), {3, size}));
      const ops::Exprs results =
          ops::LayerNorm(x, x.Wrap(graph.RandomInput(bias.type())), x.Wrap(graph.Feed(bias)),
                         {.first_axis = 1, .epsilon = 1e-12, .with_statistics = true});
      ASSERT_OK_AND_ASSIGN(const GraphRun run,
                           RunGraph(backend, graph, {results[0].value(), results[1].value()}));
      const std::vector<double> y = run.outputs[0].ToValues(), row = bias.ToValues();
      for (auto start = y.begin(); start != y.end(); start += size) {
        EXPECT_TRUE(std::equal(row.begin(), row.end(), start)) << format_as(x.type());
      }
      EXPECT_EQ(run.outputs[1].ToValues(), levels.ToValues());
    }
  }
}

void CheckRowsRoundOnce(const Backend& backend) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    for (const Function function : kFunctions) {
      for (const int64_t size : {7, 70}) {
        TestGraph graph;
        const Value y = Apply(function, graph, graph.RandomInput({dtype, {20, size}}), 1)[0];
        const auto values_on = [&](const Backend& which) {
          return RunGraph(which, graph, {y}).value().outputs[0].ToValues();
        };
        const std::vector<double> got = values_on(backend),
                                  want = values_on(*reference::CreateBackend(UnmeteredHost()));
        // Only a value within float32's error of a tie may differ. A second rounding moves a
        // quarter.
        size_t differing = 0;
        for (size_t i = 0; i < got.size(); ++i) differing += got[i] != want[i];
        EXPECT_LE(differing, got.size() / 50)
            << fmt::format("function {} of {}", fmt::underlying(function), graph.type(y));
      }
    }
  }
}

void CheckOtherRowsAreInlined(const Backend& backend) {
  for (const Function function : kFunctions) {
    TestGraph graph;
    ExpectBody(backend, function, graph, graph.RandomInput({DType::kFloat64, {3, 21}}), 1,
               /*is_claimed=*/false);
  }
  for (const int64_t inner : {1, 5}) {
    TestGraph graph;
    ExpectBody(backend, kSoftmax, graph, graph.RandomInput({kFloat, {3, 21, inner}}), 1,
               /*is_claimed=*/inner == 1);
  }
}

}  // namespace opserve::testing
