#include "kernels/ops/mindspore/index_rules.h"

#include "kernels/ops/lib/operands.h"

namespace opserve::ops::mindspore {

using prim::Reduction;

absl::StatusOr<int64_t> IdCount(Lowering& lowering, std::string_view name, Expr ids) {
  if (ids.is_empty()) return 0;
  const Exprs ends = {ids.Reduce(Reduction::kMin, {0}), ids.Reduce(Reduction::kMax, {0})};
  ASSIGN_OR_RETURN(const Dims range, KnownInts(lowering, name, Concat(ends, 0)));
  if (range[0] >= 0 && range[1] < kMaxAttribute) return range[1] + 1;
  return Error(Reason::kIndexOutOfRange, "{} must be in [0, 2^31 - 1), got {}", name,
               range[0] < 0 ? range[0] : range[1]);
}

absl::StatusOr<bool> IsNone(Lowering& lowering, Expr mask) {
  const Expr any = mask.Flat().Cast(DType::kInt64).Reduce(Reduction::kMax, {0});
  ASSIGN_OR_RETURN(const int64_t is_set, KnownInt(lowering, "the check", any));
  return is_set == 0;
}

}  // namespace opserve::ops::mindspore
