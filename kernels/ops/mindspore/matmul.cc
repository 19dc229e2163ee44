#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/mindspore/families.h"

namespace opserve::ops::mindspore {
namespace {

struct MatMul {
  static constexpr bool kTakesDynamicSizes = true;

  int highest_rank;
  bool transpose_a = false, transpose_b = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("transpose_a", transpose_a, Boolean(), "Whether to swap the last two axes of x.");
    v.Optional("transpose_b", transpose_b, Boolean(), "Whether to swap the last two axes of y.");
  }

  absl::StatusOr<Expr> Lower(Expr x, Expr y) const {
    RETURN_IF_ERROR(CheckRank("x", x, 2, highest_rank));
    RETURN_IF_ERROR(CheckRank("y", y, 2, highest_rank));
    const Expr a = transpose_a ? x.MoveAxis(x.rank() - 1, x.rank() - 2) : x;
    const Expr b = transpose_b ? y.MoveAxis(y.rank() - 1, y.rank() - 2) : y;
    if (!MayEqual(a.dim(-1), b.dim(-2))) {
      return BadShape("the inner sizes of the shapes differ: {} in x {}, and {} in y {}", a.dim(-1),
                      x.type(), b.dim(-2), y.type());
    }
    if (!BroadcastShapes(a.type().WithDim(-1, 1).shape, b.type().WithDim(-2, 1).shape)) {
      return BadShape("the leading axes of x and y do not broadcast: {} and {}", x.type(),
                      y.type());
    }
    return ops::MatMul(a, b);
  }
};

}  // namespace

std::vector<OpDef> MatMulOps() {
  std::vector<DType> dtypes = FloatDTypes();
  dtypes.insert(dtypes.begin(), {DType::kInt32, DType::kInt64});
  return {
      DefineOp(
          {"MatMul", {"x", "y"}, dtypes, "The product of two matrices.", Family::kMatMul, kTerms},
          MatMul{2}),
      DefineOp({"BatchMatMul",
                {"x", "y"},
                dtypes,
                "Products of the matrices on the last two axes. The other axes broadcast.",
                Family::kMatMul,
                kTerms},
               MatMul{kMaxRank}),
  };
}

}  // namespace opserve::ops::mindspore
