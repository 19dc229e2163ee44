#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/mindspore/families.h"

namespace opserve {
namespace {

struct MatMul {
  int highest_rank;
  bool transpose_a = false, transpose_b = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("transpose_a", transpose_a, Boolean(), "Whether to swap the last two axes of x.");
    v.Optional("transpose_b", transpose_b, Boolean(), "Whether to swap the last two axes of y.");
  }

  absl::StatusOr<TensorType> Infer(const TensorType& x, const TensorType& y) const {
    RETURN_IF_ERROR(CheckRank("x", x, 2, highest_rank));
    RETURN_IF_ERROR(CheckRank("y", y, 2, highest_rank));
    const int64_t x_inner = x.dim(transpose_a ? -2 : -1), y_inner = y.dim(transpose_b ? -1 : -2);
    if (!MayEqual(x_inner, y_inner)) {
      return BadShape("the inner sizes of the shapes differ: {} in x {}, and {} in y {}", x_inner,
                      x, y_inner, y);
    }
    std::optional<Dims> shape =
        BroadcastShapes({x.shape.begin(), x.shape.end() - 2}, {y.shape.begin(), y.shape.end() - 2});
    if (!shape) return BadShape("the leading axes of x and y do not broadcast: {} and {}", x, y);
    shape->insert(shape->end(), {x.dim(transpose_a ? -1 : -2), y.dim(transpose_b ? -2 : -1)});
    return TensorType{x.dtype, *std::move(shape)};
  }
  Value Lower(Builder& b, Value x, Value y) const {
    const auto transposed = [&](Value matrix) {
      const int last = b.type(matrix).rank() - 1;
      return b.MoveAxis(matrix, last, last - 1);
    };
    if (transpose_a) x = transposed(x);
    if (transpose_b) y = transposed(y);
    return b.MatMul(x, y);
  }
};

}  // namespace

std::vector<OpDef> MatMulOps() {
  std::vector<DType> dtypes = FloatDTypes();
  dtypes.insert(dtypes.begin(), {DType::kInt32, DType::kInt64});
  return {
      DefineOp({"MatMul", {"x", "y"}, dtypes, "The product of two matrices."}, MatMul{2}),
      DefineOp({"BatchMatMul",
                {"x", "y"},
                dtypes,
                "Products of the matrices on the last two axes. The other axes broadcast."},
               MatMul{kMaxRank}),
  };
}

}  // namespace opserve
