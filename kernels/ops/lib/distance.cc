#include "kernels/ops/lib/distance.h"

#include "kernels/ir/composites.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/lib/shape.h"

namespace opserve::ops {
namespace {

Expr Gaps(const Exprs& inputs) { return Unsqueeze(inputs[0], 2) - Unsqueeze(inputs[1], 1); }

}  // namespace

Expr SquaredDistances(Expr x, Expr y) {
  return Composed(composites::kSquaredDistances, {}, {x, y}, x.type().WithDim(2, y.dim(1)),
                  [](const Exprs& inputs) { return SumOfSquares(Gaps(inputs), {3}).Squeeze({3}); });
}

Expr WeightedGaps(Expr x, Expr y, Expr weights) {
  return Composed(composites::kWeightedGaps, {}, {x, y, weights}, x.type(),
                  [](const Exprs& inputs) {
                    return Sum(Unsqueeze(inputs[2], 3) * Gaps(inputs), {2}).Squeeze({2});
                  });
}

}  // namespace opserve::ops
