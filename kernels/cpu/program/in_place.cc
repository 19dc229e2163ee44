#include "kernels/cpu/program/in_place.h"

#include <algorithm>

namespace opserve::cpu {

InPlaceProgram::InPlaceProgram(const Program& program)
    : tile_size_(TileProgram::Capacity(program)),
      program_(program, {1, tile_size_}),
      element_bytes_(ByteSize(program.result_dtype())),
      copy_(TileCopyFor(element_bytes_)) {}

void InPlaceProgram::Run(std::byte* values, TileSize size, int64_t pitch,
                         std::byte* scratch) const {
  if (size.columns == pitch) size = {1, size.count()};
  std::byte *const gathered = scratch, *const results = scratch + program_.buffer_bytes();
  Evaluator evaluator(program_, {}, results + program_.buffer_bytes());
  const auto at = [&](int64_t row, int64_t column) {
    return values + (row * pitch + column) * element_bytes_;
  };

  const int64_t rest = size.columns % kInPlaceMultiple, whole = size.columns - rest;
  for (int64_t row = 0; row < size.rows; ++row) {
    for (int64_t column = 0; column < whole; column += tile_size_) {
      evaluator.EvaluateArray(at(row, column), at(row, column),
                              std::min(tile_size_, whole - column));
    }
  }
  if (rest == 0) return;
  // The rows' tails go through buffers, several at a time.
  for (int64_t row = 0; row < size.rows; row += tile_size_ / rest) {
    const TileSize tails{std::min(tile_size_ / rest, size.rows - row), rest};
    copy_(at(row, whole), {pitch, 1}, gathered, TileStrides::Dense(tails), tails);
    evaluator.EvaluateArray(gathered, results, std::max(tails.count(), kBlock));
    copy_(results, TileStrides::Dense(tails), at(row, whole), {pitch, 1}, tails);
  }
}

}  // namespace opserve::cpu
