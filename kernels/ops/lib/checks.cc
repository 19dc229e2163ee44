#include "kernels/ops/lib/checks.h"

#include <algorithm>
#include <utility>

namespace opserve::ops {

absl::Status CheckRank(std::string_view name, Expr x, int lowest, int highest) {
  if (x.rank() >= lowest && x.rank() <= highest) return absl::OkStatus();
  const std::string more = highest == lowest     ? ""
                           : highest == kMaxRank ? " or more"
                                                 : fmt::format(" to {}", highest);
  return BadShape("{} must have rank {}{}, got {}", name, lowest, more, x.type());
}

absl::Status CheckShape(std::string_view name, Expr x, const Dims& shape, std::string_view why) {
  if (MayEqual(x.shape(), shape)) return absl::OkStatus();
  return BadShape("{} must have the shape [{}], {}, got {}", name, fmt::join(shape, ","), why,
                  x.type());
}

absl::Status CheckNotEmpty(std::string_view name, Expr x) {
  if (!x.is_empty()) return absl::OkStatus();
  return BadShape("{} must not be empty, got {}", name, x.type());
}

absl::StatusOr<int> ResolveAxis(std::string_view name, int64_t axis, Expr x) {
  const int rank = x.rank();
  if (axis >= -rank && axis < rank) return FromFront(axis, rank);
  return BadAttribute(name, "must be in [{}, {}) for {}, got {}", -rank, rank, x.type(), axis);
}

absl::StatusOr<Dims> ResolveAxes(std::string_view name, Dims axes, int rank) {
  absl::InlinedVector<bool, kMaxRank> seen(rank);
  for (int64_t& axis : axes) {
    if (axis < -rank || axis >= rank) {
      return BadAttribute(name, "must be in [{}, {}), got {}", -rank, rank, axis);
    }
    axis = FromFront(axis, rank);
    if (std::exchange(seen[axis], true)) return BadAttribute(name, "names axis {} twice", axis);
  }
  return axes;
}

absl::Status CheckJoinable(std::span<const Expr> inputs, int axis) {
  const TensorType joined = inputs[0].type().WithDim(axis, kDynamic);
  WideSize total = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!MayEqual(inputs[i].shape(), joined.shape)) {
      return BadShape("the shapes may differ only on axis {}, but input 0 is {} and input {} is {}",
                      axis, inputs[0].type(), i, inputs[i].type());
    }
    total += std::max<int64_t>(inputs[i].dim(axis), 0);
  }
  return CheckSizeFits(joined.WithDim(axis, Narrow(total)));
}

int64_t Narrow(WideSize size) { return static_cast<int64_t>(std::min<WideSize>(size, INT64_MAX)); }

int64_t ProductOrDynamic(const Dims& sizes) {
  if (std::ranges::count(sizes, 0) > 0) return 0;
  if (std::ranges::count(sizes, kDynamic) > 0) return kDynamic;
  int64_t product = 1;
  for (const int64_t size : sizes) product = Narrow(WideSize{product} * size);
  return product;
}

}  // namespace opserve::ops
