#include "kernels/ops/lib/range.h"

#include <algorithm>
#include <cmath>

#include "kernels/ops/lib/operands.h"

namespace opserve::ops {
namespace {

absl::StatusOr<int64_t> IntegerCount(Lowering& lowering, Expr start, Expr limit, Expr delta) {
  ASSIGN_OR_RETURN(const WideSize from, KnownInt(lowering, "start", start));
  ASSIGN_OR_RETURN(const WideSize to, KnownInt(lowering, "limit", limit));
  ASSIGN_OR_RETURN(const WideSize step, KnownInt(lowering, "delta", delta));
  if (step == 0) return BadShape("delta must not be 0");
  return Narrow(std::max<WideSize>((to - from + step - (step > 0 ? 1 : -1)) / step, 0));
}

absl::StatusOr<int64_t> RealCount(Lowering& lowering, Expr start, Expr limit, Expr delta) {
  ASSIGN_OR_RETURN(const std::vector<double> from, KnownReals(lowering, "start", start));
  ASSIGN_OR_RETURN(const std::vector<double> to, KnownReals(lowering, "limit", limit));
  ASSIGN_OR_RETURN(const std::vector<double> step, KnownReals(lowering, "delta", delta));
  const double count = std::ceil((to[0] - from[0]) / step[0]);
  if (std::isfinite(count)) return static_cast<int64_t>(std::clamp(count, 0.0, 0x1p62));
  return BadShape("start {}, limit {} and delta {} give no finite range", from[0], to[0], step[0]);
}

}  // namespace

absl::StatusOr<int64_t> RangeCount(Lowering& lowering, Expr start, Expr limit, Expr delta) {
  const DType dtype = start.dtype();
  if (limit.dtype() != dtype || delta.dtype() != dtype) {
    return Error(Reason::kDtypeMismatch, "start, limit and delta must have one dtype");
  }
  RETURN_IF_ERROR(AsScalar("start", start).status());
  RETURN_IF_ERROR(AsScalar("limit", limit).status());
  RETURN_IF_ERROR(AsScalar("delta", delta).status());
  return (IsFloat(dtype) ? RealCount : IntegerCount)(lowering, start, limit, delta);
}

absl::StatusOr<Expr> Range(Expr start, Expr delta, int64_t count) {
  const DType dtype = start.dtype();
  RETURN_IF_ERROR(ValidateType({dtype, {count}}));
  const Expr first = start.Reshape({}).Widen(), step = delta.Reshape({}).Widen();
  return (Arange(start.builder(), count, AccumulatorOf(dtype)) * step + first).Cast(dtype);
}

}  // namespace opserve::ops
