#include <algorithm>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/mindspore/families.h"

namespace opserve::ops::mindspore {
namespace {

using prim::Reduction;

bool IsExtreme(Reduction reduction) {
  return reduction == Reduction::kMin || reduction == Reduction::kMax;
}

struct Reduce {
  static constexpr bool kTakesDynamicSizes = true;

  Reduction reduction;
  Dims axis;
  bool keep_dims = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integers{.or_one = true}, "The axes to reduce. An empty list is all.");
    v.Optional("keep_dims", keep_dims, Boolean(), "Whether they stay, with size 1.");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    Dims axes = axis.empty() ? Iota(x.rank()) : Dims();
    for (const int64_t each : axis) {
      // As in MindSpore, a scalar may be reduced as if it had one axis.
      if (x.rank() == 0 && (each == 0 || each == -1)) continue;
      ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", each, x));
      axes.push_back(along);
    }
    for (int i = 0; IsExtreme(reduction) && i < x.rank(); ++i) {
      if (x.dim(i) == 0 && std::ranges::count(axes, i) > 0) {
        return BadShape("x is empty along axis {}, so it has no extreme there: {}", i, x.type());
      }
    }
    const Expr result = x.Reduce(reduction, axes);
    return keep_dims ? result : result.Squeeze(axes);
  }
};

OpDef Define(std::string_view name, Reduction reduction, std::string_view doc) {
  return DefineOp({name,
                   {"x"},
                   reduction == Reduction::kMean ? FloatDTypes() : NumberDTypes(),
                   doc,
                   Family::kReduction,
                   IsExtreme(reduction) ? Domain() : kTerms},
                  Reduce{reduction});
}

}  // namespace

std::vector<OpDef> ReduceOps() {
  return {
      Define("ReduceSum", Reduction::kSum, "The sum along axes. Of no elements, it is 0."),
      Define("ReduceMean", Reduction::kMean, "The mean along axes. Of no elements, it is NaN."),
      Define("ReduceProd", Reduction::kProd, "The product along axes. Of no elements, it is 1."),
      Define("ReduceMin", Reduction::kMin, "The smallest value along axes. NaN wins."),
      Define("ReduceMax", Reduction::kMax, "The largest value along axes. NaN wins."),
  };
}

}  // namespace opserve::ops::mindspore
