#include "kernels/ops/lib/index.h"

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/mindspore/families.h"

namespace opserve::ops::mindspore {
namespace {

struct Gather {
  static constexpr bool kTakesDynamicSizes = true;

  int64_t axis = 0;

  void Attrs(AttrVisitor& v) { v.Optional("axis", axis, Integer(), "The axis of x to index."); }
  absl::StatusOr<Expr> Lower(Expr x, Expr indices) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, x));
    if (indices.dtype() == DType::kInt16) indices = indices.Cast(DType::kInt32);
    return ops::Gather(x, indices, along);
  }
};

}  // namespace

std::vector<OpDef> IndexOps() {
  return {
      DefineOp({"Gather",
                {"x", Exact("indices", {DType::kInt16, DType::kInt32, DType::kInt64})},
                AnyDTypes(),
                "Picks along an axis with int16, int32 or int64 indices of any rank. A negative "
                "index counts from the end, and one out of range is an error."},
               Gather()),
  };
}

}  // namespace opserve::ops::mindspore
