// Attention in one launch, which never stores its scores.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

#include "kernels/cuda/program/code.h"

namespace opserve::cuda {

struct AttentionArgs {
  // A block takes this many queries of one head, and this many columns of its values.
  static constexpr int kQueries = 64, kColumns = 64;
  // It stages as many keys at a time as fill this many 32-bit words, one element each.
  static constexpr int kStageWords = 32;
  // Four neighbouring threads read this many words of a staged row at once.
  static constexpr int kGroupWords = 16;

  // How it multiplies, which also gives the dtype of all matrices.
  enum class Arithmetic : uint8_t { kFloat32, kTf32, kFloat16, kBFloat16 };

  // A matrix for each head, with a row for each query or key.
  struct Matrices {
    const void* data;
    Walk heads;  // In the code's table.
    uint32_t row_stride, column_stride;
    float scale = 1;  // Of a query or a key.
  };

  // Of staged rows. Two neighbours then start in different halves of the banks.
  __host__ __device__ static constexpr int PitchFor(int words) {
    return (words + kGroupWords - 1) / (2 * kGroupWords) * (2 * kGroupWords) + kGroupWords;
  }

  // Adjusts the scores, which are its input 0. The walk of any other input is over the rows.
  Code code;
  uint32_t key_strides[Code::kMaxInputs];

  Matrices query, key, value, output;
  uint32_t heads, queries, keys, depth, width;
  int depth_words;       // Rounded up to whole groups.
  Divisor query_blocks;  // Of each head.
  Arithmetic arithmetic;
  bool zeroes_nan;  // Whether weights that are NaN count as 0.
};

bool FitsSharedMemory(const AttentionArgs& args);

[[nodiscard]] cudaError_t LaunchAttention(const AttentionArgs& args, cudaStream_t stream,
                                          cudaKernel_t generated);

}  // namespace opserve::cuda
