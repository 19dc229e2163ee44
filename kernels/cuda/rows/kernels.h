// Softmax, LogSoftmax and LayerNorm along the innermost axes, each in one launch.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/backend/row_problem.h"

namespace opserve::cuda {

struct RowsArgs {
  static constexpr int kAlignment = 16;  // Of a vector, in bytes.
  static constexpr int kMaxTeam = 1024;

  RowProblem problem;
  RowOperands operands;
  bool uses_vectors;  // Each row is then whole vectors, and the operands are aligned to one.
  uint32_t team;      // The threads that share a row: a power of two.
};

[[nodiscard]] cudaError_t LaunchRows(const RowsArgs& args, cudaStream_t stream);

}  // namespace opserve::cuda
