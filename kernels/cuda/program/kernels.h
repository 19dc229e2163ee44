// The kernels that run Code.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/program/code.h"

namespace opserve::cuda {

// Writes the code's value at each element, in the order of their numbers.
struct MapArgs {
  Code code;
  uint32_t count;
  Format format;
  void* output;
};

[[nodiscard]] cudaError_t LaunchMap(const MapArgs& args, cudaStream_t stream,
                                    cudaKernel_t generated);

// Combines `length` of the code's values into each of `outputs` results, always in one order.
struct ReduceArgs {
  enum class Shape : uint8_t {
    kRows,     // The elements are numbered [outputs][length].
    kColumns,  // They are numbered [length][outputs].
  };

  Code code;
  Shape shape;
  uint32_t outputs, length;
  // How many of a block's threads share each result: a power of two, and for rows either a whole
  // block or at most a warp.
  uint32_t team;
  // How many blocks share each result. Each writes its own part, so the output is
  // [splits][outputs].
  uint32_t splits;
  Opcode combiner;    // kAdd, kMul, kMinimum or kMaximum.
  uint64_t identity;  // A lane's bits.
  uint32_t divisor;   // Of each result, for a mean.
  Format format;
  void* output;
};

[[nodiscard]] cudaError_t LaunchReduce(const ReduceArgs& args, cudaStream_t stream,
                                       cudaKernel_t generated);

}  // namespace opserve::cuda
