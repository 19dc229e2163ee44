#include "kernels/ops/lib/reduce.h"

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/scan.h"
#include "kernels/ops/onnx/families.h"

namespace opserve::ops::onnx {
namespace {

using enum Opcode;
using prim::Reduction;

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
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr data, std::optional<Expr> axes) const {
    ASSIGN_OR_RETURN(Dims along, axes ? KnownInts(lowering, "axes", *axes)
                                      : Iota(noop_with_empty_axes ? 0 : data.rank()));
    ASSIGN_OR_RETURN(along, ResolveAxes("axes", along, data.rank()));
    const Expr result = formula(data, along).Cast(data.dtype());
    return keepdims ? result : result.Squeeze(along);
  }
};

struct Scan {
  Expr (*formula)(Expr x, int axis, ScanOptions options);
  ScanOptions options;

  void Attrs(AttrVisitor& v) {
    v.Optional("exclusive", options.exclusive, Flag(),
               "Whether each result leaves out its own element.");
    v.Optional("reverse", options.reverse, Flag(), "Whether they run from the end.");
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x, Expr axis) const {
    ASSIGN_OR_RETURN(const int64_t named, KnownInt(lowering, "axis", axis));
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", named, x));
    return formula(x, along, options);
  }
};

Expr LogSum(Expr x, const Dims& axes) {
  return Sum(IsFloat(x.dtype()) ? x.Widen() : x.Cast(DType::kFloat64), axes).Apply(kLog);
}

OpDef Define(std::string_view name, std::string_view doc, Formula formula,
             std::vector<DType> dtypes = NumberDTypes(), Domain domain = kTerms) {
  return DefineOp(
      {name, {"data", Optional(Index("axes"))}, std::move(dtypes), doc, Family::kReduction, domain},
      Reduce{formula});
}

}  // namespace

std::vector<OpDef> ReduceOps() {
  return {
      Define("onnx.ReduceSum", "The sum along axes.", Sum),
      Define("onnx.ReduceMean", "The mean along axes.", Mean),
      Define("onnx.ReduceProd", "The product along axes.",
             [](Expr x, const Dims& axes) { return x.Reduce(Reduction::kProd, axes); }),
      Define(
          "onnx.ReduceMax", "The largest value along axes. NaN wins.",
          [](Expr x, const Dims& axes) { return Extreme(Reduction::kMax, x, axes); }, AnyDTypes(),
          Domain()),
      Define(
          "onnx.ReduceMin", "The smallest value along axes. NaN wins.",
          [](Expr x, const Dims& axes) { return Extreme(Reduction::kMin, x, axes); }, AnyDTypes(),
          Domain()),
      Define("onnx.ReduceL1", "The sum of absolute values along axes.",
             [](Expr x, const Dims& axes) { return Sum(x.Apply(kAbs), axes); }),
      Define("onnx.ReduceL2", "The Euclidean norm along axes.", L2Norm),
      Define("onnx.ReduceSumSquare", "The sum of squares along axes.", SumOfSquares),
      Define("onnx.ReduceLogSum", "The logarithm of the sum along axes.", LogSum, NumberDTypes(),
             kPositive),
      Define("onnx.ReduceLogSumExp", "The logarithm of the sum of exponentials along axes.",
             LogSumExp),
      DefineOp({"onnx.CumSum", {"x", Index("axis")}, NumberDTypes(), "Running sums along an axis."},
               Scan{CumSum}),
      DefineOp(
          {"onnx.CumProd", {"x", Index("axis")}, NumberDTypes(), "Running products along an axis."},
          Scan{CumProd}),
  };
}

}  // namespace opserve::ops::onnx
