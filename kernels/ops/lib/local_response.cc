#include "kernels/ops/lib/local_response.h"

#include <algorithm>

#include "kernels/ops/lib/shape.h"
#include "kernels/ops/lib/windows.h"

namespace opserve::ops {

Expr LocalResponseNorm::Apply(Expr x) const {
  if (x.is_empty()) return x;
  const int64_t above = std::min(before, x.dim(1) - 1), below = std::min(after, x.dim(1) - 1);
  const Dims sizes = {x.dim(1), Product(SizesFrom(x, 2))};
  const Expr wide = x.Widen(), squares = (wide * wide).Reshape({x.dim(0), 1, sizes[0], sizes[1]});
  const Window window{{above + 1 + below, 1}, {1, 1}, {1, 1}, {above, 0}, {below, 0}};
  const Expr sums =
      Pool(squares, prim::Pooling::kSumOverDivisor, {window, sizes}).Reshape(x.shape());
  return (wide * (sums * alpha + bias).Apply(Opcode::kPow, -beta)).Cast(x.dtype());
}

}  // namespace opserve::ops
