#include "kernels/cpu/tiling.h"

#include <bit>
#include <optional>

namespace opserve::cpu {
namespace {

// With fewer elements than this, stepping to a tile costs more than its work.
constexpr int64_t kWorthwhileTile = 96;
// Any other tile of a transpose takes one element from each cache line.
constexpr int64_t kWorthwhileTranspose = 32;

// The size of the fewest equal pieces of at most `limit`, in whole vectors if that fits.
int64_t PieceSize(int64_t total, int64_t limit) {
  if (total <= limit) return total;
  const int64_t even = CeilDiv(total, CeilDiv(total, limit));
  return RoundUp(even, 32) <= limit ? RoundUp(even, 32) : even;
}

// The outer loop in which some tensor is contiguous although the innermost loop jumps through it.
std::optional<size_t> TransposedLoop(const LoopNest& nest) {
  for (const Dims& strides : nest.strides) {
    const auto unit = std::ranges::find(strides, 1);
    if (strides.back() > 1 && unit != strides.end()) return unit - strides.begin();
  }
  return std::nullopt;
}

Dims InOrder(const Dims& by_axis, const Dims& order) {
  Dims result(order.size());
  std::ranges::transform(order, result.begin(), [&](int64_t axis) { return by_axis[axis]; });
  return result;
}

}  // namespace

LoopNest LoopsOver(const Dims& shape, const Dims& order, std::span<const Layout> tensors) {
  return LoopsOver(shape, order, tensors.first(tensors.size() - 1), tensors.back());
}

LoopNest LoopsOver(const Dims& shape, const Dims& order, std::span<const Layout> inputs,
                   const Layout& output) {
  LoopNest nest{InOrder(shape, order)};
  nest.strides.reserve(inputs.size() + 1);
  for (const Layout& input : inputs)
    nest.strides.push_back(InOrder(input.BroadcastStrides(), order));
  nest.strides.push_back(InOrder(output.BroadcastStrides(), order));
  return nest;
}

Walker::Walker(const LoopNest& nest, int64_t position) : nest_(nest) {
  for (size_t loop = nest.sizes.size(); loop-- > 0;) {
    indices_[loop] = position % nest.sizes[loop];
    position /= nest.sizes[loop];
    for (size_t i = 0; i < nest.strides.size(); ++i) {
      offsets_[i] += indices_[loop] * nest.strides[i][loop];
    }
  }
}

Tiling::Tiling(const LoopNest& loops, int64_t capacity, int64_t growth) {
  LoopNest nest = loops.Collapsed();
  if (nest.sizes.size() == 1) {
    nest.sizes.insert(nest.sizes.begin(), 1);
    for (Dims& tensor : nest.strides) tensor.insert(tensor.begin(), 0);
  }
  const size_t column_loop = nest.sizes.size() - 1;
  const std::optional<size_t> transposed = TransposedLoop(nest);
  size_t row_loop = transposed.value_or(column_loop - 1);
  if (nest.sizes[row_loop] * nest.sizes[column_loop] <
      (transposed ? kWorthwhileTranspose : kWorthwhileTile)) {
    row_loop = std::max_element(nest.sizes.begin(), nest.sizes.end() - 1) - nest.sizes.begin();
  }
  whole = {nest.sizes[row_loop], nest.sizes[column_loop]};

  if (row_loop == transposed) {
    const int64_t side = int64_t{1} << (std::bit_width(static_cast<uint64_t>(capacity)) / 2);
    tile.columns = PieceSize(whole.columns, std::max(side, capacity / whole.rows));
    tile.rows = PieceSize(whole.rows, capacity / tile.columns);
  } else {
    // A long row stays alone, so that a tensor that is broadcast along it needs no expanding.
    tile.columns = PieceSize(whole.columns, growth * capacity);
    tile.rows =
        4 * tile.columns >= capacity ? 1 : PieceSize(whole.rows, growth * capacity / tile.columns);
  }

  strides.reserve(nest.strides.size());
  for (const Dims& tensor : nest.strides) {
    strides.push_back({tensor[row_loop], tensor[column_loop]});
  }
  for (const size_t loop : {row_loop, column_loop}) {
    nest.strides.emplace_back(nest.sizes.size())[loop] = 1;
  }
  for (const auto& [loop, step] : {std::pair{row_loop, tile.rows}, {column_loop, tile.columns}}) {
    nest.sizes[loop] = CeilDiv(nest.sizes[loop], step);
    for (Dims& tensor : nest.strides) tensor[loop] *= step;
  }
  tiles = nest.Collapsed();
}

}  // namespace opserve::cpu
