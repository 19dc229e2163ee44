#include "kernels/cuda/walk.h"

#include "kernels/backend/layout.h"

namespace opserve::cuda {

std::optional<Walk> WalkTable::Add(std::span<const int64_t> sizes, std::span<const int64_t> strides,
                                   std::span<const int64_t> order) {
  LoopNest nest{{}, {{}}};
  for (const int64_t axis : order) {
    nest.sizes.push_back(sizes[axis]);
    nest.strides[0].push_back(strides[axis]);
  }
  nest = nest.Collapsed();
  if (size_ + nest.sizes.size() > kCapacity) return std::nullopt;
  const uint8_t begin = size_;
  for (size_t i = nest.sizes.size(); i-- > 0;) {
    loops_[size_++] = {Divisor(nest.sizes[i]), static_cast<uint32_t>(nest.strides[0][i])};
  }
  return Walk{begin, size_};
}

}  // namespace opserve::cuda
