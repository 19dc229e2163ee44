#include "kernels/ops/lib/rotary.h"

#include "kernels/ops/lib/shape.h"

namespace opserve::ops {

// Each pair times a 2 by 2 matrix. That is one pass over x, and all layers share the matrices.
Expr Rotate(Expr x, Expr cos, Expr sin, bool interleaved) {
  const int last = x.rank() - 1;
  const int64_t half = cos.dim(-1), rest = x.dim(last) - 2 * half;
  if (x.is_empty() || half == 0) return x;
  const DType wide = AccumulatorOf(x.dtype());
  const int after_half = interleaved ? 1 : 0;
  const auto column = [&](Expr upper, Expr lower) {
    return Stack(Exprs{upper.Cast(wide), lower.Cast(wide)}, cos.rank() - 1 + after_half);
  };
  const Expr head = x.Slice(last, 0, 2 * half);
  const Expr pairs =
      head.Reshape(Joined({SizesBefore(x, last), interleaved ? Dims{half, 2} : Dims{2, half}}));
  const auto member = [&](int64_t index) {
    return pairs.Slice(last + after_half, index, 1).Widen();
  };
  const Expr turned = member(0) * column(cos, sin) + member(1) * column(-sin, cos);
  const Expr result = turned.Cast(x.dtype()).Reshape(head.shape());
  return rest == 0 ? result : Concat(Exprs{result, x.Slice(last, 2 * half, rest)}, last);
}

}  // namespace opserve::ops
