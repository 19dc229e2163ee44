// The softmaxes and the norms along the innermost axes, each in one launch.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/backend/row_problem.h"

namespace opserve::cuda {

struct RowsArgs {
  static constexpr int kAlignment = 16;  // Of a vector, in bytes.
  static constexpr int kMaxTeam = 1024;

  // A team of more than a warp is a block by itself. Smaller ones share one.
  __host__ __device__ static constexpr uint32_t BlockFor(uint32_t team) {
    return team > 32 ? team : 128;
  }

  RowProblem problem;
  RowOperands operands;
  float inverse_size;  // Divisions would be half of a short row's instructions.
  bool uses_vectors;   // Each row is then whole vectors, and the operands are aligned to one.
  uint32_t team;       // The threads that share a row: a power of two.
};

[[nodiscard]] cudaError_t LaunchRows(const RowsArgs& args, cudaStream_t stream,
                                     cudaKernel_t generated);

}  // namespace opserve::cuda
