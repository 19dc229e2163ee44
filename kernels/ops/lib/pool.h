// Pools that the primitive does not take. They go an axis at a time, by gathering what taps read.
#pragma once

#include <absl/functional/function_ref.h>

#include "kernels/ops/lib/windows.h"

namespace opserve::ops {

// Whether the Pool primitive takes these windows.
bool IsPlain(const PlacedWindow& placed, const TensorType& x);

// The windows along one spatial axis, which counts among all those of x.
class AxisWindows {
 public:
  static absl::StatusOr<AxisWindows> Sliding(Expr x, int axis, const PlacedWindow& placed);
  // `count` windows that cover the axis, each an equal share of it rounded outward.
  static absl::StatusOr<AxisWindows> Adaptive(Expr x, int axis, int64_t count);

  // The int64 [taps,windows] position that each tap reads. Padding lies outside the axis.
  Expr elements() const { return elements_; }

  // The axis becomes two: the taps, then the windows.
  Expr Read(Expr x) const;

  // These broadcast to what Read gives.
  Expr IsReal() const;
  Expr IsWithinPadding(int64_t after) const;

  Expr OverTaps(prim::Reduction reduction, Expr x) const { return x.Reduce(reduction, {axis_}); }
  Expr WithoutTaps(Expr reduced) const { return reduced.Reshape(result_); }

  // Of each window, without its padding.
  Expr Sum(Expr x) const;
  // The sum of each window over the number of its `counted` taps, or 0 if there are none.
  Expr Average(Expr x, Expr counted) const;

 private:
  AxisWindows(Expr x, int axis, Expr elements);

  Expr Aligned(Expr table) const;

  int axis_;
  Dims result_;
  int64_t size_;
  Expr elements_;
};

struct Maxima {
  // The indices are the first positions in the flattened x. A window of padding alone has the
  // lowest value and -1.
  Expr values, indices;
};

// `windows_on` is given x as the earlier axes have left it.
absl::StatusOr<Maxima> FindMaxima(
    Expr x, absl::FunctionRef<absl::StatusOr<AxisWindows>(Expr, int axis)> windows_on);
absl::StatusOr<Maxima> FindMaxima(Expr x, const PlacedWindow& placed);
// Their values alone.
absl::StatusOr<Expr> MaxOfWindows(Expr x, const PlacedWindow& placed);

// A scalar that no number of the dtype of x is below.
Expr LowestLike(Expr x);

}  // namespace opserve::ops
