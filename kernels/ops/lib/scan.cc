#include "kernels/ops/lib/scan.h"

#include <absl/functional/function_ref.h>

#include <array>

#include "kernels/ir/composites.h"
#include "kernels/ir/indexing_composites.h"
#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/gradient.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/shape.h"

namespace opserve::ops {
namespace {

using enum Opcode;

// An associative function of an earlier and a later element, each of which is a tuple.
using Combine = absl::FunctionRef<Exprs(const Exprs&, const Exprs&)>;

Exprs Each(Exprs parts, absl::FunctionRef<Expr(Expr)> function) {
  for (Expr& part : parts) part = function(part);
  return parts;
}

// Down the rows of matrices. Scanning the combined pairs gives the odd rows, and one more step the
// even ones, so the work is linear and the depth logarithmic.
Exprs ScanRows(const Exprs& parts, Combine combine) {
  const int64_t count = parts[0].dim(0), width = parts[0].dim(1), half = CeilDiv(count, 2);
  if (count <= 1) return parts;
  const Exprs pairs =
      Each(parts, [&](Expr x) { return x.Pad({0, 0}, {count % 2, 0}).Reshape({half, 2 * width}); });
  const auto rows = [](const Exprs& all, int64_t start, int64_t size) {
    return Each(all, [&](Expr x) { return x.Slice(0, start, size); });
  };
  const Exprs firsts = Each(pairs, [&](Expr x) { return x.Slice(1, 0, width); });
  const Exprs seconds = Each(pairs, [&](Expr x) { return x.Slice(1, width, width); });
  const Exprs odd =
      ScanRows(combine(rows(firsts, 0, count / 2), rows(seconds, 0, count / 2)), combine);
  const Exprs even = combine(rows(odd, 0, half - 1), rows(firsts, 1, half - 1));
  Exprs results;
  for (size_t i = 0; i < parts.size(); ++i) {
    const Expr left = Concat(std::array{firsts[i].Slice(0, 0, 1), even[i]}, 0);
    const Expr both = Concat(std::array{left, odd[i].Pad({0, 0}, {count % 2, 0})}, 1);
    results.push_back(both.Reshape({2 * half, width}).Slice(0, 0, count));
  }
  return results;
}

Exprs Scan(const Exprs& parts, int axis, Combine combine) {
  if (parts[0].is_empty()) return parts;
  const Dims moved = parts[0].MoveAxis(axis, 0).shape();
  const auto as_rows = [&](Expr x) {
    return x.MoveAxis(axis, 0).Reshape({moved[0], x.count() / moved[0]});
  };
  return Each(ScanRows(Each(parts, as_rows), combine),
              [&](Expr x) { return x.Reshape(moved).MoveAxis(0, axis); });
}

Expr ScanIn(DType dtype, Expr x, int axis, Expr (*combine)(Expr, Expr)) {
  const auto of_tuples = [&](const Exprs& a, const Exprs& b) { return Exprs{combine(a[0], b[0])}; };
  return Scan({x.Cast(dtype)}, axis, of_tuples)[0].Cast(x.dtype());
}

Expr RunningArgExtreme(bool is_max, Expr x, int axis) {
  const Expr positions = Coordinate(x, axis).Broadcast(x.shape());
  return Scan({x, positions}, axis, [&](const Exprs& a, const Exprs& b) {
    const Expr later_wins = Max(is_max ? AtMost(a[0], b[0]) : AtMost(b[0], a[0]), IsNaN(b[0]));
    return Exprs{Where(later_wins, b[0], a[0]), Where(later_wins, b[1], a[1])};
  })[1];
}

// `scan` is inclusive and runs from the front. `identity` is its result for no elements.
Expr WithOptions(Expr x, int axis, ScanOptions options, double identity,
                 absl::FunctionRef<Expr(Expr)> scan) {
  const int64_t size = x.dim(axis);
  const auto in_order = [&](Expr y) {
    return options.reverse ? y.StridedSlice(axis, size - 1, -1, size) : y;
  };
  const Expr inclusive = scan(in_order(x));
  if (!options.exclusive) return in_order(inclusive);
  const Expr first = Full(x.builder(), x.type().WithDim(axis, 1), identity);
  return in_order(Concat(std::array{first, inclusive}, axis).Slice(axis, 0, size));
}

Expr LogAddExp(Expr a, Expr b) {
  const Expr larger = StopGradient(Max(a, b)), shift = WhereElse(IsFinite(larger), larger, 0);
  return ((a - shift).Apply(kExp) + (b - shift).Apply(kExp)).Apply(kLog) + shift;
}

Expr RunningSum(Expr x, int axis) { return Emit(prim::CumSum{axis}, {x}, x.type()); }

// The product of a pair may overflow where no running product does, so floats take float64.
Expr RunningProduct(Expr x, int axis) {
  return ScanIn(IsFloat(x.dtype()) ? DType::kFloat64 : x.dtype(), x, axis,
                [](Expr a, Expr b) { return a * b; });
}

Expr SumsOrProducts(bool multiplies, Expr x, int axis, ScanOptions options) {
  return Composed(composites::kScan, {axis, multiplies, options.exclusive, options.reverse}, {x},
                  x.type(), [=](const Exprs& inputs) {
                    return WithOptions(inputs[0], axis, options, multiplies ? 1 : 0, [&](Expr y) {
                      return (multiplies ? RunningProduct : RunningSum)(y, axis);
                    });
                  });
}

}  // namespace

Expr CumSum(Expr x, int axis, ScanOptions options) {
  return options.exclusive || options.reverse
             ? SumsOrProducts(/*multiplies=*/false, x, axis, options)
             : RunningSum(x, axis);
}

Expr CumProd(Expr x, int axis, ScanOptions options) {
  return SumsOrProducts(/*multiplies=*/true, x, axis, options);
}

Expr CumLogSumExp(Expr x, int axis, ScanOptions options) {
  return WithOptions(x, axis, options, -LargestFinite(x.dtype()),
                     [&](Expr y) { return ScanIn(AccumulatorOf(y.dtype()), y, axis, LogAddExp); });
}

Exprs CumExtreme(prim::Reduction extreme, Expr x, int axis) {
  const bool is_max = extreme == prim::Reduction::kMax;
  const Expr positions = Composed(
      composites::kRunningArgExtreme, {axis, is_max}, {x}, x.type().WithDType(DType::kInt64),
      [=](const Exprs& inputs) { return RunningArgExtreme(is_max, inputs[0], axis); });
  return {GatherElements(x, positions, axis).value(), positions};
}

}  // namespace opserve::ops
