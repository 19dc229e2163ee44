// The float32 GEMM, for MatMul and for convolutions.
//
// A task is a band of rows by a block of columns. It goes through the depth a chunk at a time. The
// band's chunk of the left matrix stays in L2, and one narrow panel of the right matrix in L1,
// while register tiles run down the rows.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// The output is dense, as [matrix][row][column].
struct GemmShape {
  int64_t matrices, rows, columns, depth;
};

struct Range {
  int64_t first, count;

  // At most `size` from `first` on, and nothing from `end` on.
  static Range Within(int64_t first, int64_t size, int64_t end) {
    return {first, std::min(size, end - first)};
  }

  int64_t end() const { return first + count; }
};

struct Rows {
  const float* first;
  int64_t pitch;
};

// A chunk is at most this deep, and a spare buffer has this pitch.
inline constexpr int64_t kMaxChunkDepth = 256, kSparePitch = kMaxChunkDepth + 16;

// The rows of a register tile, and the fewest columns that are worth a panel.
inline constexpr int kMaxGemmRows = 6;
inline constexpr int64_t kMinGemmColumns = 6;

// How a prepacked right matrix holds its values. With kPairs, each float of both matrices stands
// for two bfloat16 that are neighbours in depth, and the depth counts those pairs.
enum class PanelFormat : uint8_t { kFloat32, kFloat16, kBFloat16, kPairs };

class Tail;

// How a GEMM finds its operands. Each function may copy them to `spare`.
struct GemmOperands {
  std::function<Rows(const KernelArgs& args, int64_t matrix, Range rows, Range depth, float* spare)>
      left;
  // Gives a panel: [depth][PanelWidth()], in which surplus columns are 0. Unset where the second
  // input is one matrix, packed by PanelPacking.
  std::function<void(const KernelArgs& args, int64_t matrix, Range depth, Range columns,
                     float* panel)>
      right;
  // If set, gives a bias for each row of a matrix.
  std::function<const float*(const KernelArgs& args, int64_t matrix)> row_bias;
  PanelFormat format = PanelFormat::kFloat32;
};

// For the instruction set in use.
int64_t PanelWidth();
bool MultipliesPairs();

// Whether rows that far apart would crowd into a few sets of a cache, and are better copied.
inline bool IsAwkwardPitch(int64_t pitch) { return pitch % 512 == 0; }

// Adds the scratch to `spec`, whose bias, residual and output are float32. The kernel applies any
// activation, and then a copy of `tail`, whose result is float32 too.
std::unique_ptr<Kernel> MakeGemmKernel(KernelSpec spec, const GemmShape& shape,
                                       GemmOperands operands, const Epilogue& epilogue,
                                       ThreadPool& pool, const Tail* tail = nullptr);

}  // namespace opserve::cpu
