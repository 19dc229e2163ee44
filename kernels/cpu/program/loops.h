// The loops that programs are run with: one per opcode and dtype, each over a flat array.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/ir/program.h"

namespace opserve::cpu {

// Loops work in blocks of this many elements. The last block overlaps the one before it, so no loop
// has a tail; in return, no array is shorter than a block and no result overlaps an operand.
inline constexpr int64_t kBlock = 32;
// Over a multiple of this many elements nothing is computed twice, so a result may replace an
// operand.
inline constexpr int64_t kInPlaceMultiple = 128;

struct Operand {
  const std::byte* data;
  int64_t stride = 1;  // Or 0, where `data` is one block of equal elements.

  bool is_uniform() const { return stride == 0; }
};

// A loop with one operand is given it twice. Each result is rounded to its dtype.
using Loop = void (*)(Operand a, Operand b, std::byte* result, int64_t count);
using TernaryLoop = void (*)(Operand a, Operand b, Operand c, std::byte* result, int64_t count);

// The loop of a scalar function. Which of the two it has depends on its operand count.
struct FunctionLoop {
  Loop loop = nullptr;
  TernaryLoop ternary = nullptr;
  bool is_vectorized = false;  // By hand.
};

// Steps through the blocks of a loop, starting at the first.
template <typename From, typename To>
class Blocks {
 public:
  Blocks(Operand a, Operand b, std::byte* result, int64_t count)
      : a_(reinterpret_cast<const From*>(a.data)),
        b_(reinterpret_cast<const From*>(b.data)),
        result_(reinterpret_cast<To*>(result)),
        a_stride_(a.stride),
        b_stride_(b.stride),
        remaining_(count - kBlock) {}

  const From* a() const { return a_; }
  const From* b() const { return b_; }
  To* result() const { return result_; }

  // False after the last block.
  bool Next() {
    if (remaining_ >= kBlock) [[likely]] {
      Advance(kBlock);
      return true;
    }
    if (remaining_ == 0) return false;
    Advance(remaining_);
    return true;
  }

 private:
  void Advance(int64_t count) {
    a_ += count * a_stride_;
    b_ += count * b_stride_;
    result_ += count;
    remaining_ -= count;
  }

  const From *a_, *b_;
  To* result_;
  int64_t a_stride_, b_stride_;
  int64_t remaining_;  // After this block.
};

// Combines the values of a dense matrix along one direction, which may have any size. `result` has
// room for whole blocks.
using Fold = void (*)(const std::byte* values, int64_t rows, int64_t columns, std::byte* result);

struct Folds {
  Fold each_row = nullptr;
  Fold each_column = nullptr;
};

// Has no loop unless the function takes the dtype.
FunctionLoop FunctionLoopFor(Opcode opcode, DType dtype);
inline Loop LoopFor(Opcode opcode, DType dtype) { return FunctionLoopFor(opcode, dtype).loop; }
Loop CastLoopFor(DType from, DType to);
// For kAdd, kMul, kMaximum and kMinimum, on integers, float32 and float64.
Folds FoldsFor(Opcode opcode, DType dtype);

}  // namespace opserve::cpu
