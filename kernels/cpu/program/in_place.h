// Runs a program of one input over values that it replaces: an epilogue's activation.
#pragma once

#include "kernels/cpu/program/evaluator.h"

namespace opserve::cpu {

// Thread-safe.
class InPlaceProgram {
 public:
  // `program` computes something, and its result has the dtype of its input.
  explicit InPlaceProgram(const Program& program);

  // For each thread. A multiple of 64.
  int64_t scratch_bytes() const { return 2 * program_.buffer_bytes() + program_.scratch_bytes(); }
  // How many elements it computes at a time, and in roughly how many nanoseconds.
  int64_t tile_size() const { return tile_size_; }
  double tile_cost() const { return program_.tile_cost(); }

  // On a matrix whose rows are `pitch` elements apart.
  void Run(std::byte* values, TileSize size, int64_t pitch, std::byte* scratch) const;

 private:
  int64_t tile_size_;
  TileProgram program_;
  int64_t element_bytes_;
  TileCopy copy_;
};

}  // namespace opserve::cpu
