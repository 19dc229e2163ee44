#include "kernels/ops/mindspore/argmax.h"

#include <algorithm>

#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/pool.h"
#include "kernels/ops/mindspore/pullback.h"

namespace opserve::ops::mindspore {
namespace {

absl::StatusOr<Selection> SelectInPlanes(Expr x, int leading, Expr argmax) {
  RETURN_IF_ERROR(CheckRank("argmax", argmax, x.rank()));
  Dims shape = argmax.shape();
  std::copy_n(x.shape().begin(), leading, shape.begin());
  RETURN_IF_ERROR(CheckShape("argmax", argmax, shape, "with the leading sizes of the image"));
  const int64_t planes = Product(Dims(shape.begin(), shape.begin() + leading));
  return Selection::OfElements(x.Reshape({planes, x.count() / planes}),
                               argmax.Reshape({planes, argmax.count() / planes}), 1);
}

}  // namespace

absl::StatusOr<Expr> ReadAt(Expr x, int leading, Expr argmax) {
  ASSIGN_OR_RETURN(const Selection chosen, SelectInPlanes(x, leading, argmax));
  return chosen.Read().Reshape(argmax.shape());
}

absl::StatusOr<Expr> WriteAt(const Dims& shape, int leading, Expr argmax, Expr values,
                             std::optional<prim::Reduction> reduction) {
  RETURN_IF_ERROR(CheckShape("argmax", argmax, values.shape(), "one for each value"));
  const Expr wide = reduction && IsFloat(values.dtype()) ? values.Widen() : values;
  ASSIGN_OR_RETURN(const Expr zeros, StandIn(wide, shape));
  ASSIGN_OR_RETURN(const Selection chosen, SelectInPlanes(zeros, leading, argmax));
  ASSIGN_OR_RETURN(const Expr y,
                   Scatter(zeros, chosen, wide.Reshape(chosen.positions.shape()), reduction));
  return y.Cast(values.dtype());
}

Expr ValuesAt(Expr x, Expr indices) {
  return Where(Less(indices, 0), LowestLike(x), x.Flat().Gather(indices, 0));
}

absl::StatusOr<Expr> ArgmaxOf(Expr x, int leading, Expr indices, DType dtype) {
  const Dims shape = x.shape();
  const int64_t plane = Product(Dims(shape.begin() + leading, shape.end()));
  if (dtype == DType::kInt32 && plane > INT32_MAX) {
    return BadShape("an int32 argmax cannot count the elements of x {}", x.type());
  }
  return indices.Apply(Opcode::kRemainder, static_cast<double>(plane)).Cast(dtype);
}

}  // namespace opserve::ops::mindspore
