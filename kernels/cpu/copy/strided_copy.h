// Copies a tensor from one layout to another, in pieces that threads can share.
#pragma once

#include "kernels/cpu/copy/copy_tile.h"

namespace opserve::cpu {

class StridedCopy {
 public:
  // The layouts have one dtype and rank, and sizes of 1 in `from` broadcast. `to` may have gaps.
  StridedCopy(const Layout& from, const Layout& to);

  int64_t piece_count() const { return tiling_.tile_count(); }
  // In nanoseconds, roughly.
  double piece_cost() const;

  void Run(const std::byte* from, std::byte* to, int64_t begin_piece, int64_t end_piece) const;

 private:
  int64_t element_bytes_;
  Tiling tiling_;
  TileCopy copy_;
};

}  // namespace opserve::cpu
