// All steps of an RNN, a GRU or an LSTM in one launch.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/backend/recurrent_problem.h"
#include "kernels/cuda/bad_index.h"

namespace opserve::cuda {

template <typename T>
struct RecurrentArgs {
  RecurrentProblem problem;
  RecurrentOperands<T> operands;  // The weights are transposed: [D,H,G*H].
  T* sums;                        // Scratch, [D,B,G*H].
  T* factors;                     // Scratch, [D,B,H].
  BadIndex* bad_length;
};

// For float and double.
template <typename T>
[[nodiscard]] cudaError_t LaunchRecurrent(const RecurrentArgs<T>& args, cudaStream_t stream);

}  // namespace opserve::cuda
