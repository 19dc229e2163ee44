#include "kernels/ops/lib/pad.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/ops/lib/operands.h"

namespace opserve::ops {
namespace {

absl::StatusOr<Expr> Extend(Expr x, int axis, int64_t before, int64_t after, std::string_view mode,
                            Expr fill) {
  if (mode == "constant") {
    const auto border = [&](int64_t size) {
      return fill.Broadcast(x.type().WithDim(axis, size).shape);
    };
    return Concat(std::array{border(before), x, border(after)}, axis);
  }
  const int64_t size = x.dim(axis);
  if (size == 0) return BadShape("mode {} cannot pad axis {}, which is empty", mode, axis);
  return x.Gather(PadSources(x.builder(), mode, before, size, after), axis);
}

}  // namespace

Expr PadSources(Builder& builder, std::string_view mode, int64_t before, int64_t size,
                int64_t after) {
  const Expr positions = Arange(builder, before + size + after) - before;
  const int64_t last = size - 1;
  if (mode == "edge" || size == 1) return Clamp(positions, 0, last);
  const int64_t period = mode == "wrap" ? size : 2 * (mode == "reflect" ? last : size);
  const Expr phase =
      (positions + RoundUp(std::max<int64_t>(before, 0), period)).Apply(Opcode::kRemainder, period);
  if (mode == "wrap") return phase;
  return Min(phase, (mode == "reflect" ? period : period - 1) - phase);
}

absl::StatusOr<Expr> Pad(Expr x, const PadAmounts& amounts, std::string_view mode, Expr fill) {
  TensorType result = x.type();
  Dims before(x.rank()), after(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t first = amounts.before[axis], second = amounts.after[axis];
    before[axis] = std::max<int64_t>(first, 0);
    after[axis] = std::max<int64_t>(second, 0);
    const WideSize kept = WideSize{x.dim(axis)} + (first - before[axis]) + (second - after[axis]);
    if (kept < 0) {
      return BadShape("the pads {} and {} remove more than axis {} of {} has", first, second, axis,
                      x.type());
    }
    x = x.Slice(axis, before[axis] - first, Narrow(kept));
    result.shape[axis] = Narrow(kept + before[axis] + after[axis]);
  }
  RETURN_IF_ERROR(ValidateType(result));

  if (mode == "constant" && Literal(fill) == 0 && !std::signbit(*Literal(fill))) {
    return x.Pad(std::move(before), std::move(after));
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (before[axis] + after[axis] == 0) continue;
    ASSIGN_OR_RETURN(x, Extend(x, axis, before[axis], after[axis], mode, fill));
  }
  return x;
}

}  // namespace opserve::ops
