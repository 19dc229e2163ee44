#include "kernels/ops/lib/reduce.h"

#include <algorithm>
#include <cmath>

#include "kernels/ir/indexing_composites.h"
#include "kernels/ops/lib/complex.h"
#include "kernels/ops/lib/elementwise.h"

namespace opserve::ops {
namespace {

using enum Opcode;
using prim::Reduction;

Expr AsFloat(Expr x) { return IsInexact(x.dtype()) ? x.Widen() : x.Cast(DType::kFloat64); }

Expr ArgExtremeByPriority(Reduction extreme, Expr x, int axis, bool prefers_last) {
  const int64_t size = x.dim(axis);
  const Expr is_best = Max(Equal(x, x.Reduce(extreme, {axis})), IsNaN(x));
  const auto as_priority = [&](Expr at) { return prefers_last ? at : size - 1 - at; };
  // Floats are several times faster than int64, and count exactly this far.
  const DType dtype = size <= 1 << 24 ? DType::kFloat32 : DType::kFloat64;
  const Expr priorities =
      as_priority(Arange(x.builder(), size)).Cast(dtype).AlongAxis(axis, x.rank());
  const Expr highest = (priorities * is_best.Cast(dtype)).Reduce(Reduction::kMax, {axis});
  return as_priority(highest.Cast(DType::kInt64));
}

}  // namespace

Expr Sum(Expr x, const Dims& axes) { return x.Reduce(Reduction::kSum, axes); }

Expr Mean(Expr x, const Dims& axes) {
  if (IsInexact(x.dtype())) return x.Reduce(Reduction::kMean, axes);
  const Expr sum = Sum(x.Cast(IsSignedInteger(x.dtype()) ? DType::kInt64 : DType::kUint64), axes);
  return sum / (x.count() / std::max<int64_t>(sum.count(), 1));
}

Expr SumOfSquares(Expr x, const Dims& axes) {
  if (IsComplex(x.dtype()))
    return SumOfSquares(RealPart(x), axes) + SumOfSquares(ImaginaryPart(x), axes);
  x = x.Widen();
  return Sum(x * x, axes);
}

Expr L2Norm(Expr x, const Dims& axes) { return Root(SumOfSquares(AsFloat(x), axes), 2); }

Expr PNorm(Expr x, const Dims& axes, double p) {
  if (p == 2) return L2Norm(x, axes);
  const Expr size = Magnitude(x.Widen());
  if (p == 0) return Sum(Not(Equal(size, 0)), axes);
  if (p == 1) return Sum(size, axes);
  if (std::isinf(p)) return size.Reduce(p > 0 ? Reduction::kMax : Reduction::kMin, axes);
  return Root(Sum(size.Apply(kPow, p), axes), p);
}

Expr Root(Expr x, double p) {
  const Expr is_nonzero = Not(Equal(x, 0)), safe = WhereElse(is_nonzero, x, 1);
  return WhereElse(is_nonzero, p == 2 ? safe.Apply(kSqrt) : safe.Apply(kPow, 1 / p),
                   p > 0 ? 0 : INFINITY);
}

Expr LogSumExp(Expr x, const Dims& axes) {
  x = AsFloat(x);
  const Expr largest = x.Reduce(Reduction::kMax, axes);
  const Expr shift = Where(Less(largest.Apply(kAbs), INFINITY), largest, largest.Scalar(0));
  return Sum((x - shift).Apply(kExp), axes).Apply(kLog) + shift;
}

Expr Extreme(Reduction extreme, Expr x, const Dims& axes) {
  x = AsNumber(x);
  const Expr result = x.Reduce(extreme, axes);
  if (!x.is_empty()) return result;
  const DType dtype = x.dtype();
  const double lowest_integer = IsSignedInteger(dtype) ? -std::exp2(8 * ByteSize(dtype) - 1) : 0;
  const Expr lowest = x.Scalar(IsFloat(dtype) ? -INFINITY : lowest_integer);
  const Expr highest = IsFloat(dtype) ? -lowest : lowest - 1;
  return (extreme == Reduction::kMax ? lowest : highest).Broadcast(result.shape());
}

Expr ArgExtreme(Reduction extreme, Expr x, int axis, bool prefers_last) {
  return Composed(composites::kArgExtreme, {axis, extreme == Reduction::kMax, prefers_last}, {x},
                  x.type().WithDim(axis, 1).WithDType(DType::kInt64), [=](const Exprs& inputs) {
                    return ArgExtremeByPriority(extreme, inputs[0], axis, prefers_last);
                  });
}

}  // namespace opserve::ops
