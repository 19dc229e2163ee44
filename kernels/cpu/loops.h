// The loops that programs are run with: one per opcode and dtype, each over a flat array.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "kernels/ir/program.h"

namespace opserve::cpu {

// Loops work in blocks of this many elements. The last block overlaps the one before it, so no loop
// has a tail; in return, no array is shorter than a block and no result overlaps an operand.
inline constexpr int64_t kBlock = 32;

// Where the block starts that covers the elements from `index` on.
inline int64_t BlockStart(int64_t index, int64_t count) { return std::min(index, count - kBlock); }

struct Operand {
  const std::byte* data;
  bool is_uniform = false;  // If so, `data` is one block of equal elements.

  template <typename T>
  const T* block(int64_t start) const {
    return reinterpret_cast<const T*>(data) + (is_uniform ? 0 : start);
  }
};

// A loop with one operand is given it twice. Each result is rounded to its dtype.
using Loop = void (*)(Operand a, Operand b, std::byte* result, int64_t count);

// Combines the values of a dense matrix along one direction, which may have any size. `result` has
// room for whole blocks.
using Fold = void (*)(const std::byte* values, int64_t rows, int64_t columns, std::byte* result);

struct Folds {
  Fold each_row = nullptr;
  Fold each_column = nullptr;
};

// For the opcodes after kCast.
Loop LoopFor(Opcode opcode, DType dtype);
Loop CastLoopFor(DType from, DType to);
// For kAdd, kMul, kMaximum and kMinimum, on integers, float32 and float64.
Folds FoldsFor(Opcode opcode, DType dtype);

}  // namespace opserve::cpu
