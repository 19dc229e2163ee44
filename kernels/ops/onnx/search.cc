// Ops that find positions.

#include "kernels/ops/lib/search.h"

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/onnx/families.h"

namespace opserve::ops::onnx {
namespace {

using prim::Reduction;

struct ArgExtreme {
  Reduction extreme;
  int64_t axis = 0;
  bool keepdims = true, select_last_index = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(), "The axis to search.");
    v.Optional("keepdims", keepdims, Flag(), "Whether it stays, with size 1.");
    v.Optional("select_last_index", select_last_index, Flag(), "Whether the last of equals wins.");
  }
  absl::StatusOr<Expr> Lower(Expr data) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, data));
    if (data.dim(along) == 0)
      return BadShape("data is empty along axis {}: {}", along, data.type());
    const Expr found = ops::ArgExtreme(extreme, data, along, select_last_index);
    return keepdims ? found : found.Squeeze({along});
  }
};

struct TopK {
  int64_t axis = -1;
  bool largest = true, sorted = true;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(), "The axis to search.");
    v.Optional("largest", largest, Flag(), "Whether to find the largest, or the smallest.");
    v.Optional("sorted", sorted, Flag(), "With 0 any order would do, and it is still sorted.");
  }
  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr x, Expr k) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, x));
    ASSIGN_OR_RETURN(const int64_t count, KnownInt(lowering, "K", k));
    const int64_t size = x.dim(along);
    if (count < 0 || count > size) return BadShape("K must be in [0, {}], got {}", size, count);
    const auto [values, positions] = ops::TopK(x, along, count, largest);
    return Exprs{values, positions};
  }
};

struct NonZero {
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x) const {
    ASSIGN_OR_RETURN(const Expr positions, FindNonZero(lowering, x));
    return Unravel(positions, x.shape());
  }
};

}  // namespace

std::vector<OpDef> SearchOps() {
  const std::vector<DType> numbers = NumberDTypes();
  return {
      DefineOp({"onnx.ArgMax", {"data"}, numbers, "The index of the largest value. NaN wins."},
               ArgExtreme{Reduction::kMax}),
      DefineOp({"onnx.ArgMin", {"data"}, numbers, "The index of the smallest value. NaN wins."},
               ArgExtreme{Reduction::kMin}),
      DefineOp({.name = "onnx.TopK",
                .inputs = {"X", Index("K")},
                .dtypes = numbers,
                .doc = "The K most extreme values along an axis. Equal ones keep their order.",
                .outputs = {{"Values"}, {"Indices"}}},
               TopK()),
      DefineOp({"onnx.NonZero",
                {"X"},
                AnyDTypes(),
                "The coordinates of the elements that are not 0, with a row for each axis."},
               NonZero()),
  };
}

}  // namespace opserve::ops::onnx
