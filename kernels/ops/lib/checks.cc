#include "kernels/ops/lib/checks.h"

#include <algorithm>

#include "kernels/ops/attributes.h"

namespace opserve {

absl::Status CheckRank(std::string_view name, const TensorType& type, int lowest, int highest) {
  if (type.rank() >= lowest && type.rank() <= highest) return absl::OkStatus();
  const std::string more = highest == lowest     ? ""
                           : highest == kMaxRank ? " or more"
                                                 : fmt::format(" to {}", highest);
  return BadShape("{} must have rank {}{}, got {}", name, lowest, more, type);
}

absl::Status CheckShape(std::string_view name, const TensorType& type, const Dims& shape,
                        std::string_view why) {
  if (MayEqual(type.shape, shape)) return absl::OkStatus();
  return BadShape("{} must have the shape [{}], {}, got {}", name, fmt::join(shape, ","), why,
                  type);
}

absl::Status CheckNotEmpty(std::string_view name, const TensorType& type) {
  if (std::ranges::count(type.shape, 0) == 0) return absl::OkStatus();
  return BadShape("{} must not be empty, got {}", name, type);
}

absl::Status CheckAxis(std::string_view name, int64_t axis, const TensorType& type) {
  if (axis >= -type.rank() && axis < type.rank()) return absl::OkStatus();
  return BadAttribute(name, "must be in [{}, {}) for {}, got {}", -type.rank(), type.rank(), type,
                      axis);
}

int64_t Narrow(WideSize size) { return static_cast<int64_t>(std::min<WideSize>(size, INT64_MAX)); }

int64_t ProductOrDynamic(const Dims& sizes) {
  if (std::ranges::count(sizes, 0) > 0) return 0;
  if (std::ranges::count(sizes, kDynamic) > 0) return kDynamic;
  int64_t product = 1;
  for (const int64_t size : sizes) product = Narrow(WideSize{product} * size);
  return product;
}

}  // namespace opserve
