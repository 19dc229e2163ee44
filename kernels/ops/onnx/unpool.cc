#include <algorithm>
#include <functional>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/search.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/onnx/families.h"
#include "kernels/ops/onnx/sliding.h"

namespace opserve::ops::onnx {
namespace {

struct MaxUnpool {
  SlidingAttrs sliding;

  void Attrs(AttrVisitor& v) {
    v.Required("kernel_shape", sliding.kernel_shape, Integers{{1}},
               "The size of the pool's window.");
    v.Optional("strides", sliding.strides, Integers{{1}}, "The pool's. 1 by default.");
    v.Optional("pads", sliding.pads, Integers{{0}},
               "The pool's: before each spatial axis, then after each.");
  }
  absl::Status Check() const {
    if (sliding.kernel_shape.empty()) return BadAttribute("kernel_shape", "must not be empty");
    return absl::OkStatus();
  }

  // The least shape that the pool's input can have had. Too much padding gives sizes of 0.
  Dims ImpliedShape(Expr x, const WindowAttrs& windows) const {
    Dims shape = x.shape();
    for (size_t axis = 0; axis < sliding.kernel_shape.size(); ++axis) {
      const WideSize size = WideSize{shape[2 + axis] - 1} * windows.stride[axis] +
                            sliding.kernel_shape[axis] - windows.padding[2 * axis] -
                            windows.padding[2 * axis + 1];
      shape[2 + axis] = Narrow(std::max<WideSize>(size, 0));
    }
    return shape;
  }

  // A mask of one element: whether each index, read in `shape`, lies in its own window.
  Expr FitWindows(Expr indices, const Dims& shape, const WindowAttrs& windows) const {
    Expr fits = AtMost(0, indices), rest = indices;
    for (int axis = indices.rank() - 1; axis >= 0; --axis) {
      const Expr place = axis == 0 ? rest : rest.Apply(Opcode::kRemainder, shape[axis]);
      const Expr window = Coordinate(indices, axis);
      rest = rest / shape[axis];
      if (axis < 2) {
        fits = fits * Equal(place, window);
        continue;
      }
      const size_t spatial = axis - 2;
      const Expr tap = place + windows.padding[2 * spatial] - window * windows.stride[spatial];
      fits = fits * AtMost(0, tap) * Less(tap, sliding.kernel_shape[spatial]);
    }
    return fits.Reduce(prim::Reduction::kMin, Iota(indices.rank()));
  }

  // MaxPool's indices count in its input, which has `shape`, and ONNX Runtime reads them so. ONNX's
  // reference reads them in the implied shape, and pads the result. That reading is taken only for
  // indices that MaxPool can have given for the implied shape and not for `shape`.
  Expr CountedIn(const Dims& shape, Expr indices, const WindowAttrs& windows) const {
    const Dims implied = ImpliedShape(indices, windows);
    if (implied == shape || std::ranges::count(implied, 0) > 0 ||
        !std::ranges::equal(implied, shape, std::less_equal())) {
      return indices;
    }
    const Expr coordinates = Unravel(indices.Flat(), implied);
    Expr padded = indices.Scalar(0);
    for (int axis = 0; axis < indices.rank(); ++axis) {
      padded = padded * shape[axis] + coordinates.Slice(0, axis, 1).Reshape(indices.shape());
    }
    return Where(Less(FitWindows(indices, shape, windows), FitWindows(indices, implied, windows)),
                 padded, indices);
  }

  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x, Expr indices,
                             std::optional<Expr> output_shape) const {
    RETURN_IF_ERROR(CheckImage("X", x));
    RETURN_IF_ERROR(CheckShape("I", indices, x.shape(), "that of X"));
    ASSIGN_OR_RETURN(const WindowAttrs windows, sliding.For(x.type()));
    ASSIGN_OR_RETURN(const Dims shape,
                     output_shape ? KnownShape(lowering, "output_shape", *output_shape, x.dtype())
                                  : ImpliedShape(x, windows));
    if (std::ssize(shape) != x.rank()) {
      return BadShape("output_shape must have {} sizes for X {}, got {}", x.rank(), x.type(),
                      shape);
    }
    RETURN_IF_ERROR(ValidateType({DType::kInt64, shape}));
    const Expr zeros = Full(lowering, {x.dtype(), shape}, 0);
    ASSIGN_OR_RETURN(
        const Expr positions,
        CheckedPositions(CountedIn(shape, indices.Cast(DType::kInt64), windows), zeros.count()));
    return Scatter(zeros, {zeros.Flat(), positions}, x, std::nullopt);
  }
};

}  // namespace

std::vector<OpDef> UnpoolOps() {
  return {
      DefineOp({.name = "onnx.MaxUnpool",
                .inputs = {Shaped("X", "NC23"), Indexing(Shaped(Index("I"), "NC23"), '9'),
                           Optional(Index("output_shape"))},
                .dtypes = FloatDTypes(),
                .doc = "Puts each of X among zeros, at its index in the flattened result. Of equal "
                       "indices the last stays.",
                .fails_on_data = true,
                .example = R"({"kernel_shape": [2, 2], "strides": [2, 2]})"},
               MaxUnpool()),
  };
}

}  // namespace opserve::ops::onnx
