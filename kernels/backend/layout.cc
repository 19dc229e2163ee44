#include "kernels/backend/layout.h"

#include <algorithm>

namespace opserve {

Layout Layout::RowMajor(TensorType type) {
  Dims strides(type.rank(), 1);
  for (int axis = type.rank() - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * type.shape[axis];
  }
  return {std::move(type), std::move(strides)};
}

Layout Layout::ChannelsLast(TensorType type) {
  Dims order = Iota(type.rank());
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return InOrder(std::move(type), order);
}

Layout Layout::InOrder(TensorType type, const Dims& order) {
  Dims strides(order.size());
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = stride;
    stride *= type.shape[*axis];
  }
  return {std::move(type), std::move(strides)};
}

Dims Layout::AxisOrder() const {
  Dims order = Iota(rank());
  Dims moving = order;
  EraseIf(moving, [&](int64_t axis) { return shape[axis] == 1; });
  // Stable, without the allocation of stable_sort.
  std::ranges::sort(moving, {}, [&](int64_t axis) { return std::pair(-strides[axis], axis); });
  auto next = moving.begin();
  for (int64_t& axis : order) {
    if (shape[axis] != 1) axis = *next++;
  }
  return order;
}

bool Layout::SameAs(const Layout& other) const {
  if (dtype != other.dtype || shape != other.shape) return false;
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != other.strides[axis]) return false;
  }
  return true;
}

Dims Layout::BroadcastStrides() const {
  Dims result = strides;
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == 1) result[axis] = 0;
  }
  return result;
}

// Each new axis, from the innermost, must be cut from one evenly spaced run of the old elements.
std::optional<Layout> Layout::Reshaped(const Dims& new_shape) const {
  const LoopNest runs = LoopNest{shape, {strides}}.Collapsed();
  Layout result{{dtype, new_shape}, Dims(new_shape.size())};
  size_t run = runs.sizes.size() - 1;
  int64_t taken = 1;
  for (int axis = result.rank() - 1; axis >= 0; --axis) {
    if (taken == runs.sizes[run] && run > 0) {
      --run;
      taken = 1;
    }
    result.strides[axis] = runs.strides[0][run] * taken;
    taken *= new_shape[axis];
    if (runs.sizes[run] % taken != 0) return std::nullopt;
  }
  return result;
}

std::string format_as(const Layout& layout) {
  std::string type = format_as(static_cast<const TensorType&>(layout));
  if (layout.is_row_major()) return type;
  if (layout.is_channels_last()) return type + " channels-last";
  return fmt::format("{} strides {}", type, fmt::join(layout.BroadcastStrides(), ","));
}

LoopNest LoopNest::Collapsed() const {
  LoopNest result{{}, std::vector<Dims>(strides.size())};
  for (size_t loop = 0; loop < sizes.size(); ++loop) {
    if (sizes[loop] == 1) continue;
    bool merges = !result.sizes.empty();
    for (size_t i = 0; merges && i < strides.size(); ++i) {
      merges = result.strides[i].back() == strides[i][loop] * sizes[loop];
    }
    if (merges) {
      result.sizes.back() *= sizes[loop];
      for (size_t i = 0; i < strides.size(); ++i) result.strides[i].back() = strides[i][loop];
    } else {
      result.sizes.push_back(sizes[loop]);
      for (size_t i = 0; i < strides.size(); ++i) result.strides[i].push_back(strides[i][loop]);
    }
  }
  if (result.sizes.empty()) return {{1}, std::vector<Dims>(strides.size(), Dims{1})};
  return result;
}

}  // namespace opserve
