#include "kernels/ops/onnx/pool.h"

#include <algorithm>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/pool.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/onnx/families.h"

namespace opserve::ops::onnx {

using prim::Pooling;
using prim::Reduction;

void PoolAttrs::Visit(AttrVisitor& v) {
  v.Required("kernel_shape", sliding.kernel_shape, Integers{{1}}, "The size of the window.");
  sliding.Visit(v);
  sliding.VisitAutoPad(v);
  v.Optional("ceil_mode", ceil_mode, Flag(),
             "Rounds the output size up, unless that window would start after the input.");
}

absl::Status PoolAttrs::Check() const {
  if (sliding.kernel_shape.empty()) return BadAttribute("kernel_shape", "must not be empty");
  return sliding.Check();
}

absl::StatusOr<PlacedWindow> PoolAttrs::Place(Expr x) const {
  RETURN_IF_ERROR(CheckImage("X", x));
  ASSIGN_OR_RETURN(const WindowAttrs windows, sliding.For(x.type()));
  ASSIGN_OR_RETURN(PlacedWindow placed, windows.Place(x, sliding.kernel_shape, ceil_mode));
  RETURN_IF_ERROR(CheckSizeFits(ImageType(x.dtype(), x.dim(0), x.dim(1), placed.output_sizes)));
  return placed;
}

void AveragePool::Attrs(AttrVisitor& v) {
  Visit(v);
  v.Optional("count_include_pad", count_include_pad, Flag(), "Whether padding is counted.");
}

absl::StatusOr<Expr> AveragePool::Lower(Expr x) const {
  ASSIGN_OR_RETURN(const PlacedWindow placed, Place(x));
  if (IsPlain(placed, x.type())) {
    return Pool(x, count_include_pad ? Pooling::kAverageWithPadding : Pooling::kAverage, placed);
  }
  Expr y = x.Widen();
  for (int axis = 2; axis < x.rank(); ++axis) {
    ASSIGN_OR_RETURN(const AxisWindows windows, AxisWindows::Sliding(y, axis, placed));
    const int64_t after = placed.window.pad_after[axis - 2];
    y = windows.Average(y, count_include_pad ? windows.IsWithinPadding(after) : windows.IsReal());
  }
  return y.Cast(x.dtype());
}

namespace {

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
    if (lowering.output_count() == 1) {
      ASSIGN_OR_RETURN(const Expr y, MaxOfWindows(x, placed));
      return Exprs{y};
    }
    ASSIGN_OR_RETURN(const Maxima maxima, FindMaxima(x, placed));
    const auto [y, indices] = maxima;
    if (!storage_order) return Exprs{y, indices};
    return Exprs{y, Where(Less(indices, 0), indices, ColumnMajorNumbers(x).Gather(indices, 0))};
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

void VisitOrder(AttrVisitor& v, int64_t& p) {
  v.Optional("p", p, Integer{1}, "The order of the norm.");
}

struct LpPool : PoolAttrs {
  int64_t p = 2;

  void Attrs(AttrVisitor& v) {
    Visit(v);
    VisitOrder(v, p);
  }
  absl::StatusOr<Expr> WindowSums(Expr x) const {
    ASSIGN_OR_RETURN(const PlacedWindow placed, Place(x));
    if (IsPlain(placed, x.type())) return Pool(x, Pooling::kSumOverDivisor, placed);
    for (int axis = 2; axis < x.rank(); ++axis) {
      ASSIGN_OR_RETURN(const AxisWindows windows, AxisWindows::Sliding(x, axis, placed));
      x = windows.Sum(x);
    }
    return x;
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    const auto order = static_cast<double>(p);
    const Expr size = x.Widen().Apply(Opcode::kAbs);
    ASSIGN_OR_RETURN(const Expr sums,
                     WindowSums(p == 2 ? size * size : size.Apply(Opcode::kPow, order)));
    return Root(sums, order).Cast(x.dtype());
  }
};

struct GlobalLpPool {
  int64_t p = 2;

  void Attrs(AttrVisitor& v) { VisitOrder(v, p); }
  absl::StatusOr<Expr> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckImage("X", x));
    const Dims axes = Iota(x.rank());
    return PNorm(x, {axes.begin() + 2, axes.end()}, static_cast<double>(p)).Cast(x.dtype());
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
      DefineOp({"onnx.LpPool",
                {"X"},
                FloatDTypes(),
                "The p-norm of each window.",
                Family::kPooling,
                kSmall},
               LpPool()),
      DefineOp({.name = "onnx.GlobalLpPool",
                .inputs = {Shaped("X", "NCH*")},
                .dtypes = FloatDTypes(),
                .doc = "The p-norm of each channel.",
                .domain = kSmall},
               GlobalLpPool()),
  };
}

}  // namespace opserve::ops::onnx
