// Cuts nested loops into two-dimensional tiles that fit a cache, and walks through them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/backend/layout.h"
#include "kernels/ir/program.h"

namespace opserve::cpu {

// The loops over `shape` with its axes in `order`, for tensors that broadcast to it.
LoopNest LoopsOver(const Dims& shape, const Dims& order, std::span<const Layout> tensors);
// The same for a kernel's inputs, and then its output.
LoopNest LoopsOver(const Dims& shape, const Dims& order, std::span<const Layout> inputs,
                   const Layout& output);

// Counts through a collapsed nest, which outlives it, like an odometer.
class Walker {
 public:
  // A program's inputs, its output, and a tile's two coordinates.
  static constexpr int kMaxTensors = Program::kMaxInputs + 3;

  // Starts after `position` steps.
  Walker(const LoopNest& nest, int64_t position);

  // Of the current element.
  int64_t offset(size_t tensor) const { return offsets_[tensor]; }

  // Starts again after the last element.
  void Next() {
    const size_t tensors = nest_.strides.size();
    for (size_t loop = nest_.sizes.size(); loop-- > 0;) {
      const bool wraps = ++indices_[loop] == nest_.sizes[loop];
      const int64_t steps = wraps ? 1 - nest_.sizes[loop] : 1;
      for (size_t i = 0; i < tensors; ++i) offsets_[i] += steps * nest_.strides[i][loop];
      if (!wraps) return;
      indices_[loop] = 0;
    }
  }

 private:
  const LoopNest& nest_;
  std::array<int64_t, 64> indices_;  // Each collapsed loop at least doubles the element count.
  std::array<int64_t, kMaxTensors> offsets_{};
};

struct TileSize {
  int64_t rows, columns;

  int64_t count() const { return rows * columns; }
};

// In elements.
struct TileStrides {
  int64_t row, column;

  static TileStrides Dense(TileSize size) { return {size.columns, 1}; }
  // Of the last two axes.
  static TileStrides OfMatrices(const Layout& layout) {
    return {layout.strides[layout.rank() - 2], layout.strides.back()};
  }

  bool is_dense(TileSize size) const {
    return (column == 1 || size.columns == 1) && (row == size.columns || size.rows == 1);
  }
  // Whether all of the tile is one element.
  bool is_uniform(TileSize size) const {
    return (column == 0 || size.columns == 1) && (row == 0 || size.rows == 1);
  }
};

// Columns run along the innermost loop. Rows run along the loop in which a transposed tensor is
// contiguous, or else along one that fills the tile.
struct Tiling {
  // A tile holds at most `capacity` elements, or `growth` times that unless it is transposed.
  Tiling(const LoopNest& loops, int64_t capacity, int64_t growth = 1);

  int64_t tile_count() const { return Product(tiles.sizes); }

  TileSize whole;                    // The sizes of the two loops.
  TileSize tile;                     // Tiles at their ends may be smaller.
  std::vector<TileStrides> strides;  // Per tensor.
  // From tile to tile. After the tensors come two more, whose offsets are the first row and column.
  LoopNest tiles;
};

class TileWalker : public Walker {
 public:
  TileWalker(const Tiling& tiling, int64_t position)
      : Walker(tiling.tiles, position), tiling_(tiling) {}

  TileSize size() const {
    const size_t tensors = tiling_.strides.size();
    return {std::min(tiling_.tile.rows, tiling_.whole.rows - offset(tensors)),
            std::min(tiling_.tile.columns, tiling_.whole.columns - offset(tensors + 1))};
  }
  TileStrides strides(size_t tensor) const { return tiling_.strides[tensor]; }

 private:
  const Tiling& tiling_;
};

}  // namespace opserve::cpu
