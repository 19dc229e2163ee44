#include <algorithm>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/mindspore/families.h"

namespace opserve {
namespace {

using prim::Reduction;

struct Reduce {
  Reduction reduction;
  Dims axis;
  bool keep_dims = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integers{.or_one = true}, "The axes to reduce. An empty list is all.");
    v.Optional("keep_dims", keep_dims, Boolean(), "Whether they stay, with size 1.");
  }
  Dims Axes(int rank) const {
    Dims axes = axis.empty() || rank == 0 ? Iota(rank) : axis;
    for (int64_t& each : axes) each = FromFront(each, rank);
    return axes;
  }

  absl::StatusOr<TensorType> Infer(const TensorType& x) const {
    for (const int64_t each : axis) {
      // As in MindSpore, a scalar may be reduced as if it had one axis.
      if (x.rank() > 0 || (each != 0 && each != -1)) RETURN_IF_ERROR(CheckAxis("axis", each, x));
    }
    const Dims axes = Axes(x.rank());
    TensorType result{x.dtype, {}};
    for (int i = 0; i < x.rank(); ++i) {
      const bool is_reduced = std::ranges::count(axes, i) > 0;
      if (is_reduced && x.dim(i) == 0 &&
          (reduction == Reduction::kMin || reduction == Reduction::kMax)) {
        return BadShape("x is empty along axis {}, so it has no extreme there: {}", i, x);
      }
      if (!is_reduced || keep_dims) result.shape.push_back(is_reduced ? 1 : x.dim(i));
    }
    return result;
  }
  Value Lower(Builder& b, Value x) const {
    const TensorType type = b.type(x);
    return b.Reshape(b.Reduce(reduction, x, Axes(type.rank())), Infer(type)->shape);
  }
};

OpDef Define(std::string_view name, Reduction reduction, std::string_view doc) {
  return DefineOp(
      {name, {"x"}, reduction == Reduction::kMean ? FloatDTypes() : NumberDTypes(), doc},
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

}  // namespace opserve
