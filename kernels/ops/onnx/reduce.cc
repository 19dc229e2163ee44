#include <algorithm>
#include <cmath>

#include "kernels/ops/onnx/define_op.h"
#include "kernels/ops/onnx/families.h"

namespace opserve::onnx_ops {
namespace {

using enum Opcode;
using prim::Reduction;

Expr Sum(Expr x, const Dims& axes) { return x.Reduce(Reduction::kSum, axes); }

Expr AsFloat(Expr x) { return IsFloat(x.dtype()) ? x.Widen() : x.Cast(DType::kFloat64); }

Expr Mean(Expr x, const Dims& axes) {
  if (IsFloat(x.dtype())) return x.Reduce(Reduction::kMean, axes);
  const Expr sum = Sum(x.Cast(IsSignedInteger(x.dtype()) ? DType::kInt64 : DType::kUint64), axes);
  return sum / (x.count() / std::max<int64_t>(sum.count(), 1));
}

Expr SumOfSquares(Expr x, const Dims& axes) {
  x = x.Widen();
  return Sum(x * x, axes);
}

Expr LogSumExp(Expr x, const Dims& axes) {
  x = AsFloat(x);
  const Expr largest = x.Reduce(Reduction::kMax, axes);
  const Expr shift = largest.Apply(kKeep, Less(largest.Apply(kAbs), INFINITY));
  return Sum((x - shift).Apply(kExp), axes).Apply(kLog) + shift;
}

// Of no elements, it is the opposite end of the dtype's range.
template <Reduction kExtreme>
Expr Extreme(Expr x, const Dims& axes) {
  x = AsNumber(x);
  const Expr result = x.Reduce(kExtreme, axes);
  if (x.count() > 0) return result;
  const DType dtype = x.dtype();
  const double lowest_integer = IsSignedInteger(dtype) ? -std::exp2(8 * ByteSize(dtype) - 1) : 0;
  const Expr lowest = x.Scalar(IsFloat(dtype) ? -INFINITY : lowest_integer);
  const Expr highest = IsFloat(dtype) ? -lowest : lowest - 1;
  return (kExtreme == Reduction::kMax ? lowest : highest).Broadcast(result.shape());
}

// Keeps the axes, and may give any dtype.
using Formula = Expr (*)(Expr x, const Dims& axes);

struct Reduce {
  Formula formula;
  bool keepdims = true, noop_with_empty_axes = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("keepdims", keepdims, Flag(), "Whether the axes stay, with size 1.");
    v.Optional("noop_with_empty_axes", noop_with_empty_axes, Flag(),
               "Whether no axes means none, and not all.");
  }
  absl::StatusOr<Expr> Lower(Expr data, std::optional<Expr> axes) const {
    ASSIGN_OR_RETURN(
        Dims along, axes ? KnownInts("axes", *axes) : Iota(noop_with_empty_axes ? 0 : data.rank()));
    ASSIGN_OR_RETURN(along, ResolveAxes("axes", along, data.rank()));
    const Expr result = formula(data, along).Cast(data.dtype());
    Dims shape;
    for (int axis = 0; axis < data.rank(); ++axis) {
      if (keepdims || std::ranges::count(along, axis) == 0) shape.push_back(result.dim(axis));
    }
    return result.Reshape(std::move(shape));
  }
};

struct CumSum {
  bool exclusive = false, reverse = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("exclusive", exclusive, Flag(), "Whether each sum leaves out its own element.");
    v.Optional("reverse", reverse, Flag(), "Whether the sums run from the end.");
  }
  absl::StatusOr<Expr> Lower(Expr x, Expr axis) const {
    ASSIGN_OR_RETURN(const int64_t named, KnownInt("axis", axis));
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", named, x.rank()));
    const int64_t size = x.dim(along);
    const auto in_order = [&](Expr y) { return reverse ? y.Every(along, size - 1, -1, size) : y; };
    x = in_order(x);
    if (exclusive) {
      const Expr zeros = x.Scalar(0).Broadcast(x.type().WithDim(along, 1).shape);
      x = Concat(std::array{zeros, x}, along).Slice(along, 0, size);
    }
    return in_order(x.Beside(x.lowering().Add(prim::CumSum{along}, {x.value()}, x.type())));
  }
};

OpDef Define(std::string_view name, std::string_view doc, Formula formula,
             std::vector<DType> dtypes = NumberDTypes()) {
  return DefineOp({name, {"data", "[axes: index]"}, std::move(dtypes), doc}, Reduce{formula});
}

}  // namespace

std::vector<OpDef> ReduceOps() {
  return {
      Define("onnx.ReduceSum", "The sum along axes.", Sum),
      Define("onnx.ReduceMean", "The mean along axes.", Mean),
      Define("onnx.ReduceProd", "The product along axes.",
             [](Expr x, const Dims& axes) { return x.Reduce(Reduction::kProd, axes); }),
      Define("onnx.ReduceMax", "The largest value along axes. NaN wins.", Extreme<Reduction::kMax>,
             AnyDTypes()),
      Define("onnx.ReduceMin", "The smallest value along axes. NaN wins.", Extreme<Reduction::kMin>,
             AnyDTypes()),
      Define("onnx.ReduceL1", "The sum of absolute values along axes.",
             [](Expr x, const Dims& axes) { return Sum(x.Apply(kAbs), axes); }),
      Define("onnx.ReduceL2", "The Euclidean norm along axes.",
             [](Expr x, const Dims& axes) { return SumOfSquares(AsFloat(x), axes).Apply(kSqrt); }),
      Define("onnx.ReduceSumSquare", "The sum of squares along axes.", SumOfSquares),
      Define("onnx.ReduceLogSumExp", "The logarithm of the sum of exponentials along axes.",
             LogSumExp),
      DefineOp({"onnx.CumSum", {"x", "axis: index"}, NumberDTypes(), "Running sums along an axis."},
               CumSum()),
  };
}

}  // namespace opserve::onnx_ops
