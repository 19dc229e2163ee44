// The kernels of TopK, Scatter, Suppress and CumSum. All their tensors are dense.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/divisor.h"
#include "kernels/ir/opcode.h"

namespace opserve::cuda {

// One pass of a stable merge sort of each row's positions, in the order of prim::TopK. A row's runs
// lie end to end, and all but its last are equally long.
struct MergeArgs {
  struct Runs {
    Divisor length;
    Divisor per_row;  // Positions, in all of a row's runs.
  };

  DType dtype;
  bool largest;
  uint32_t rows, size;
  Runs from, to;
  Divisor fan_in;  // So many runs become one, which drops what does not fit.
  const void* values;
  const uint32_t* input;  // Null in the first pass, where each position is a run.
  // One of these is null.
  uint32_t* output;
  int64_t* wide_output;
};

[[nodiscard]] cudaError_t LaunchMerge(const MergeArgs& args, cudaStream_t stream);

// Applies the updates to an output that already holds x.
struct ScatterArgs {
  DType dtype;
  Opcode combiner;  // kAdd, kMul, kMinimum or kMaximum. kInput replaces.
  uint32_t rows, update_count;
  Divisor columns;
  const int64_t* indices;
  const int64_t* order;  // The updates' numbers, sorted by their indices.
  const void* updates;
  void* output;
};

[[nodiscard]] cudaError_t LaunchScatter(const ScatterArgs& args, cudaStream_t stream);

struct SuppressArgs {
  uint32_t batch, classes, size, k;
  const float *boxes, *scores, *thresholds;
  const int64_t* order;  // Per row of scores, its positions from the largest on.
  int64_t* output;
};

[[nodiscard]] cudaError_t LaunchSuppress(const SuppressArgs& args, cudaStream_t stream);

// Along the middle axis of [outer][size][inner].
struct CumSumArgs {
  static constexpr uint32_t kChunk = 32;  // How many elements a thread adds.

  DType dtype;
  uint32_t outer, size, inner;
  const void* input;
  void* output;
  void* scratch;

  // For the totals of the chunks, then for those of their chunks, and so on.
  int64_t scratch_bytes() const {
    int64_t totals = 0;
    for (int64_t level = size; level > kChunk; totals += level) level = (level - 1) / kChunk + 1;
    return totals * outer * inner * ByteSize(AccumulatorOf(dtype));
  }
};

[[nodiscard]] cudaError_t LaunchCumSum(const CumSumArgs& args, cudaStream_t stream);

}  // namespace opserve::cuda
