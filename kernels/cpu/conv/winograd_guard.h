// Where Winograd's method gives what the direct one does, up to rounding.
//
// Its transforms mix all the pixels of a tile, so each output rounds in proportion to the tile's
// largest term and not its own, and a NaN reaches them all. The guard admits a tile only if every
// output has terms of nearly that size, and nothing can overflow or underflow.
//
// Even trained weights hold single taps that are next to 0, so one large pixel proves nothing. Each
// row of a window must have one, and a pixel counts for as much as its channel's weights.
//
// Each place in a tile also rounds in its own way. So a flat tile is rejected too: a norm would
// make full-size noise of the differences between outputs that should be equal.
#pragma once

#include <cstdint>

#include "kernels/backend/backend.h"

namespace opserve::cpu {

// A peak is the largest magnitude among some floats, as its bits. Those compare as integers, with
// NaN above infinity, and adding to them scales the float by a power of two.
struct WinogradGuard {
  // Discounts: what to subtract from each input channel's peaks, for how much smaller its weights
  // are than the strongest channel's. They follow the guard in memory.
  const int32_t* discounts() const { return reinterpret_cast<const int32_t*>(this + 1); }

  // Of a tile's peak, unless that is 0.
  int32_t least, most;
  // How far the peak of a window's row may be below the tile's.
  int32_t spread;
  // A flat tile is admitted up to this peak.
  int32_t most_flat = 0;
};

// Whether a row of the input needs no peak: it is padding, in windows that have two other rows.
constexpr bool IsExcusedRow(int64_t row, int64_t height) {
  return row == -1 || (row == height && height > 1);
}

// Makes the guard for row-major float32 weights. It admits no tile if they are not finite, if a
// caller may expect their sums to be exact, or if a filter all but ignores pixels that would count.
Packing GuardPacking(const TensorType& weight);

// For tests of the diagnosis tools: weights packed from now on admit every tile.
void SetWinogradUnguarded(bool is_unguarded);

}  // namespace opserve::cpu
