// A composite that normalises each row of a dense matrix. CUDA kernels include this too.
#pragma once

#include <cstdint>

#include "kernels/core/dtype.h"

namespace opserve {

struct RowProblem {
  enum class Function : uint8_t { kSoftmax, kLogSoftmax, kLayerNorm, kRmsNorm, kStatistics };

  Function function;
  DType dtype;  // float32, or a 16-bit float.
  int64_t rows, size;
  float epsilon = 0;

  constexpr bool is_norm() const { return function >= Function::kLayerNorm; }
};

// Row-major, and of the problem's dtype unless they say otherwise.
struct RowOperands {
  const void* x;
  void* y;  // For kStatistics, the float32 pivots, from which `mean` then counts.
  // For the norms. The bias may be null, and so may the two statistics together.
  const void *scale = nullptr, *bias = nullptr;
  float *mean = nullptr, *inverse_deviation = nullptr;
};

}  // namespace opserve
