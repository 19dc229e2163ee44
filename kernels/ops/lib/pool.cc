#include "kernels/ops/lib/pool.h"

#include <algorithm>
#include <cmath>

#include "kernels/ir/indexing_composites.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/resize.h"
#include "kernels/ops/lib/sampling.h"

namespace opserve::ops {

using prim::Reduction;

bool IsPlain(const PlacedWindow& placed, const TensorType& x) {
  const Window& window = placed.window;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t before = window.pad_before[axis];
    const int64_t last_start = (placed.output_sizes[axis] - 1) * window.stride[axis] - before;
    if (window.dilation[axis] > 1 || before >= window.size[axis] || last_start >= x.dim(2 + axis)) {
      return false;
    }
  }
  return window.rank() <= 3;
}

AxisWindows::AxisWindows(Expr x, int axis, Expr elements)
    : axis_(axis),
      result_(x.type().WithDim(axis, elements.dim(1)).shape),
      size_(x.dim(axis)),
      elements_(elements) {}

absl::StatusOr<AxisWindows> AxisWindows::Sliding(Expr x, int axis, const PlacedWindow& placed) {
  const Window& window = placed.window;
  const int64_t count = placed.output_sizes[axis - 2], taps = window.size[axis - 2];
  RETURN_IF_ERROR(CheckSizeFits(x.type().WithDim(axis, ProductOrDynamic({taps, count}))));
  const Expr starts = Arange(x.builder(), count) * window.stride[axis - 2];
  const Expr steps = Arange(x.builder(), taps) * window.dilation[axis - 2];
  return AxisWindows(x, axis, steps.AlongAxis(0, 2) + (starts - window.pad_before[axis - 2]));
}

absl::StatusOr<AxisWindows> AxisWindows::Adaptive(Expr x, int axis, int64_t count) {
  const int64_t size = x.dim(axis);
  const int64_t taps = std::min(size / count + (size % count == 0 ? 0 : 2), size);
  RETURN_IF_ERROR(CheckSizeFits({DType::kInt64, {size, count}}));
  RETURN_IF_ERROR(CheckSizeFits(x.type().WithDim(axis, taps * count)));
  const Expr shares = Arange(x.builder(), count) * size;
  const Expr elements = Arange(x.builder(), taps).AlongAxis(0, 2) + shares / count;
  const Expr ends = (shares + (size + count - 1)) / count;
  return AxisWindows(x, axis, Where(Less(elements, ends), elements, elements.Scalar(-1)));
}

Expr AxisWindows::Read(Expr x) const { return x.Gather(ClampedIndex(elements_, size_), axis_); }

Expr AxisWindows::IsReal() const { return Aligned(IsInside(elements_, size_)); }

Expr AxisWindows::IsWithinPadding(int64_t after) const {
  return Aligned(Less(elements_, size_ + after));
}

Expr AxisWindows::Sum(Expr x) const {
  return ResizeByTaps(x, axis_, {elements_, IsInside(elements_, size_).Cast(x.dtype())});
}

Expr AxisWindows::Average(Expr x, Expr counted) const {
  const Expr count = Max(OverTaps(Reduction::kSum, counted), 1).Cast(x.dtype());
  return Sum(x) / count.Squeeze({axis_});
}

Expr AxisWindows::Aligned(Expr table) const {
  Dims shape = table.shape();
  shape.insert(shape.begin(), axis_, 1);
  shape.resize(result_.size() + 1, 1);
  return table.Reshape(std::move(shape));
}

absl::StatusOr<Maxima> FindMaxima(
    Expr x, absl::FunctionRef<absl::StatusOr<AxisWindows>(Expr, int axis)> windows_on) {
  Expr y = x, indices = Arange(x.builder(), x.count()).Reshape(x.shape());
  const Expr lowest = LowestLike(x), none = indices.Scalar(x.count());
  for (int axis = 2; axis < x.rank(); ++axis) {
    ASSIGN_OR_RETURN(const AxisWindows windows, windows_on(y, axis));
    const Expr is_real = windows.IsReal(), values = Where(is_real, windows.Read(y), lowest);
    const Expr best = windows.OverTaps(Reduction::kMax, values);
    const Expr is_best = Max(Equal(values, best), IsNaN(values)).Cast(DType::kInt64) * is_real;
    const Expr candidates = Where(is_best, windows.Read(indices), none);
    indices = windows.WithoutTaps(windows.OverTaps(Reduction::kMin, candidates));
    y = windows.WithoutTaps(best);
  }
  return Maxima{y, Where(Less(indices, none), indices, none.Scalar(-1))};
}

namespace {

absl::StatusOr<Exprs> WindowMaxima(Expr x, const PlacedWindow& placed, size_t result_count) {
  const auto by_axis = [placed](Expr image) {
    return FindMaxima(image,
                      [&](Expr y, int axis) { return AxisWindows::Sliding(y, axis, placed); });
  };
  ASSIGN_OR_RETURN(const Maxima maxima, by_axis(x));
  if (std::ranges::min(x.shape()) <= 0 || maxima.values.is_empty())
    return Exprs{maxima.values, maxima.indices};
  prim::Composite composite{.name = std::string(composites::kWindowMaxima)};
  composite.body = [by_axis](Builder& builder, std::span<const Value> inputs) {
    const Maxima found = by_axis({builder, inputs[0]}).value();
    return Values{found.values.value(), found.indices.value()};
  };
  Window window = placed.window;
  composites::VisitWindow(window, composites::WriterTo(composite));
  composites::VisitDims(window.size = placed.output_sizes, composites::WriterTo(composite));
  Types types = {maxima.values.type(), maxima.indices.type()};
  types.resize(result_count);
  Exprs results;
  for (const Value value : x.builder().AddMany(std::move(composite), {x.value()}, types)) {
    results.push_back(x.Wrap(value));
  }
  return results;
}

}  // namespace

absl::StatusOr<Maxima> FindMaxima(Expr x, const PlacedWindow& placed) {
  ASSIGN_OR_RETURN(const Exprs results, WindowMaxima(x, placed, 2));
  return Maxima{results[0], results[1]};
}

absl::StatusOr<Expr> MaxOfWindows(Expr x, const PlacedWindow& placed) {
  ASSIGN_OR_RETURN(const Exprs results, WindowMaxima(x, placed, 1));
  return results[0];
}

Expr LowestLike(Expr x) {
  return Full(x.builder(), {DType::kFloat32, {}}, -INFINITY).Cast(x.dtype());
}

}  // namespace opserve::ops
