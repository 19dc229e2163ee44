#include <algorithm>
#include <cmath>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/sampling.h"
#include "kernels/ops/onnx/families.h"
#include "kernels/ops/onnx/sliding.h"

namespace opserve::ops::onnx {
namespace {

using prim::Pooling;
using prim::Reduction;

// Whether the Pool primitive takes these windows.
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

// Any other windows are pooled an axis at a time, by gathering what their taps read.
class AxisWindows {
 public:
  // `axis` counts among all those of x.
  static absl::StatusOr<AxisWindows> On(Expr x, int axis, const PlacedWindow& placed) {
    const Window& window = placed.window;
    const int64_t count = placed.output_sizes[axis - 2], taps = window.size[axis - 2];
    RETURN_IF_ERROR(CheckSizeFits(x.type().WithDim(axis, ProductOrDynamic({taps, count}))));
    const Expr starts = Arange(x.builder(), count) * window.stride[axis - 2];
    const Expr steps = Arange(x.builder(), taps) * window.dilation[axis - 2];
    return AxisWindows(axis, x.type().WithDim(axis, count).shape, x.dim(axis),
                       steps.AlongAxis(0, 2) + (starts - window.pad_before[axis - 2]));
  }

  // The axis becomes two: the taps, then the windows.
  Expr Read(Expr x) const { return x.Gather(ClampedIndex(elements_, size_), axis_); }

  // These broadcast to what Read gives.
  Expr IsReal() const { return Aligned(IsInside(elements_, size_)); }
  Expr IsWithinPadding(int64_t after) const { return Aligned(Less(elements_, size_ + after)); }

  Expr OverTaps(Reduction reduction, Expr x) const { return x.Reduce(reduction, {axis_}); }
  Expr WithoutTaps(Expr reduced) const { return reduced.Reshape(result_); }

 private:
  AxisWindows(int axis, Dims result, int64_t size, Expr elements)
      : axis_(axis), result_(std::move(result)), size_(size), elements_(elements) {}

  Expr Aligned(Expr table) const {
    Dims shape = table.shape();
    shape.insert(shape.begin(), axis_, 1);
    shape.resize(result_.size() + 1, 1);
    return table.Reshape(std::move(shape));
  }

  int axis_;
  Dims result_;
  int64_t size_;
  Expr elements_;
};

struct PoolAttrs {
  SlidingAttrs sliding;
  bool ceil_mode = false;

  void Visit(AttrVisitor& v) {
    v.Required("kernel_shape", sliding.kernel_shape, Integers{{1}}, "The size of the window.");
    sliding.Visit(v);
    sliding.VisitAutoPad(v);
    v.Optional("ceil_mode", ceil_mode, Flag(),
               "Rounds the output size up, unless that window would start after the input.");
  }
  absl::Status Check() const {
    if (sliding.kernel_shape.empty()) return BadAttribute("kernel_shape", "must not be empty");
    return sliding.Check();
  }

  absl::StatusOr<PlacedWindow> Place(Expr x) const {
    RETURN_IF_ERROR(CheckImage("X", x));
    ASSIGN_OR_RETURN(const WindowAttrs windows, sliding.For(x.type()));
    ASSIGN_OR_RETURN(PlacedWindow placed, windows.Place(x, sliding.kernel_shape, ceil_mode));
    RETURN_IF_ERROR(CheckSizeFits(ImageType(x.dtype(), x.dim(0), x.dim(1), placed.output_sizes)));
    return placed;
  }
};

struct AveragePool : PoolAttrs {
  bool count_include_pad = false;

  void Attrs(AttrVisitor& v) {
    Visit(v);
    v.Optional("count_include_pad", count_include_pad, Flag(), "Whether padding is counted.");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    ASSIGN_OR_RETURN(const PlacedWindow placed, Place(x));
    if (IsPlain(placed, x.type())) {
      return Pool(x, count_include_pad ? Pooling::kAverageWithPadding : Pooling::kAverage, placed);
    }
    Expr y = x.Widen();
    for (int axis = 2; axis < x.rank(); ++axis) {
      ASSIGN_OR_RETURN(const AxisWindows windows, AxisWindows::On(y, axis, placed));
      const Expr is_real = windows.IsReal();
      const Expr counted =
          count_include_pad ? windows.IsWithinPadding(placed.window.pad_after[axis - 2]) : is_real;
      const Expr terms = Weighted(windows.Read(y), is_real.Cast(y.dtype()));
      const Expr count = Max(windows.OverTaps(Reduction::kSum, counted), 1).Cast(y.dtype());
      y = windows.WithoutTaps(windows.OverTaps(Reduction::kSum, terms) / count);
    }
    return y.Cast(x.dtype());
  }
};

struct MaxPool : PoolAttrs {
  bool storage_order = false;

  void Attrs(AttrVisitor& v) {
    Visit(v);
    v.Optional("storage_order", storage_order, Flag(),
               "Whether Indices count the spatial axes in column-major order.");
  }

  // What Indices call each element of x, by its row-major number.
  static Expr ColumnMajorNumbers(Expr x) {
    Dims reversed = x.shape(), axes = Iota(x.rank());
    std::reverse(reversed.begin() + 2, reversed.end());
    std::reverse(axes.begin() + 2, axes.end());
    return Arange(x.builder(), x.count()).Reshape(reversed).Transpose(axes).Flat();
  }

  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr x) const {
    ASSIGN_OR_RETURN(const PlacedWindow placed, Place(x));
    if (lowering.output_count() < 2 && IsPlain(placed, x.type())) {
      return Exprs{Pool(x, Pooling::kMax, placed)};
    }
    const Expr lowest = x.Cast(DType::kFloat32).Scalar(-INFINITY).Cast(x.dtype());
    Expr y = x, indices = Arange(x.builder(), x.count()).Reshape(x.shape());
    const Expr none = indices.Scalar(x.count());
    for (int axis = 2; axis < x.rank(); ++axis) {
      ASSIGN_OR_RETURN(const AxisWindows windows, AxisWindows::On(y, axis, placed));
      const Expr is_real = windows.IsReal(), values = Where(is_real, windows.Read(y), lowest);
      const Expr best = windows.OverTaps(Reduction::kMax, values);
      const Expr is_best = Max(Equal(values, best), IsNaN(values)).Cast(DType::kInt64) * is_real;
      const Expr candidates = Where(is_best, windows.Read(indices), none);
      indices = windows.WithoutTaps(windows.OverTaps(Reduction::kMin, candidates));
      y = windows.WithoutTaps(best);
    }
    const Expr is_found = Less(indices, none);
    if (storage_order) indices = ColumnMajorNumbers(x).Gather(indices * is_found, 0);
    return Exprs{y, Where(is_found, indices, none.Scalar(-1))};
  }
};

struct GlobalPool {
  Reduction reduction;

  absl::StatusOr<Expr> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckImage("X", x));
    const Dims axes = Iota(x.rank());
    return x.Reduce(reduction, {axes.begin() + 2, axes.end()});
  }
};

}  // namespace

std::vector<OpDef> PoolOps() {
  std::vector<DType> max_dtypes = FloatDTypes();
  max_dtypes.insert(max_dtypes.begin(), {DType::kInt8, DType::kUint8});
  return {
      DefineOp({.name = "onnx.MaxPool",
                .inputs = {"X"},
                .dtypes = max_dtypes,
                .doc = "The largest value of each window, and its first position in the flattened "
                       "X. Padding never wins, and NaN always does. A window of padding alone "
                       "gives the lowest value and -1.",
                .family = Family::kPooling,
                .outputs = {{"Y"}, {"Indices", Arity::kOptional}}},
               MaxPool()),
      DefineOp({"onnx.AveragePool",
                {"X"},
                FloatDTypes(),
                "The mean of each window. A window of padding alone gives 0.",
                Family::kPooling,
                kTerms},
               AveragePool()),
      DefineOp({"onnx.GlobalMaxPool", {"X"}, FloatDTypes(), "The largest value of each channel."},
               GlobalPool{Reduction::kMax}),
      DefineOp({"onnx.GlobalAveragePool", {"X"}, FloatDTypes(), "The mean of each channel."},
               GlobalPool{Reduction::kMean}),
  };
}

}  // namespace opserve::ops::onnx
