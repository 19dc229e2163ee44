// MindSpore's attributes for the axes of a reduction.
#pragma once

#include "kernels/ops/lib/checks.h"

namespace opserve::ops::mindspore {

struct ReducedAxes {
  void Visit(AttrVisitor& v) {
    v.Optional("axis", axis, Integers{.or_one = true}, "The axes to reduce. An empty list is all.");
    v.Optional("keep_dims", keep_dims, Boolean(), "Whether they stay, with size 1.");
  }

  absl::StatusOr<Dims> Resolve(Expr x) const {
    Dims axes = axis.empty() ? Iota(x.rank()) : Dims();
    for (const int64_t each : axis) {
      // As in MindSpore, a scalar may be reduced as if it had one axis.
      if (x.rank() == 0 && (each == 0 || each == -1)) continue;
      ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", each, x));
      axes.push_back(along);
    }
    return axes;
  }

  // For a result that has kept the axes.
  Expr Finish(Expr result, const Dims& axes) const {
    return keep_dims ? result : result.Squeeze(axes);
  }

  Dims axis;
  bool keep_dims = false;
};

}  // namespace opserve::ops::mindspore
