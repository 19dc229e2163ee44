// Applies an epilogue to a sum. For .cu files.
#pragma once

#include "kernels/cuda/elements.h"
#include "kernels/cuda/matmul/epilogue_args.h"

namespace opserve::cuda {

// The type of a sum of products. For integers it is unsigned, so that it may wrap.
template <typename T>
using SumOf = std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                 std::type_identity<Accumulator<T>>>::type;

template <typename T>
__device__ SumOf<T> BiasOf(const EpilogueArgs& epilogue, int channel) {
  return epilogue.bias == nullptr ? 0 : Widen(static_cast<const T*>(epilogue.bias)[channel]);
}

// `index` is a multiple of kSize, and the residual is aligned to that many.
template <typename T, int kSize>
__device__ void AddResidual(const EpilogueArgs& epilogue, int index, SumOf<T> (&sums)[kSize]) {
  if (epilogue.residual == nullptr) return;
  const auto residual = LoadVector<kSize>(static_cast<const T*>(epilogue.residual) + index);
#pragma unroll
  for (int i = 0; i < kSize; ++i) sums[i] += Widen(residual[i]);
}

// Activates and rounds sums that have their bias and residual.
template <typename T, int kSize>
__device__ Vector<T, kSize> Activate(const EpilogueArgs& epilogue, const SumOf<T> (&sums)[kSize]) {
  Vector<T, kSize> result;
#pragma unroll
  for (int i = 0; i < kSize; ++i) {
    auto value = static_cast<Accumulator<T>>(sums[i]);
    if (value < epilogue.lower) value = epilogue.lower;
    if (value > epilogue.upper) value = epilogue.upper;
    if (epilogue.hard_swish && value < 3) value *= value > -3 ? (value + 3) / 6 : 0;
    result[i] = Narrow<T>(value);
  }
  return result;
}

// Finishes and stores the output at `index`, whose sum has its bias.
template <typename T>
__device__ void Finish(SumOf<T> sum, const EpilogueArgs& epilogue, int index, T* y) {
  SumOf<T> sums[] = {sum};
  AddResidual<T>(epilogue, index, sums);
  y[index] = Activate<T>(epilogue, sums)[0];
}

// The same for the first `count` of a run of neighbours: all in one access if there are that many
// and they are aligned.
template <typename T, int kRun>
__device__ void FinishRun(SumOf<T> (&sums)[kRun], int count, const EpilogueArgs& epilogue,
                          int index, T* y) {
  if (count >= kRun && index % kRun == 0) {
    AddResidual<T>(epilogue, index, sums);
    StoreVector(y + index, Activate<T>(epilogue, sums));
    return;
  }
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    if (i < count) Finish(sums[i], epilogue, index + i, y);
  }
}

}  // namespace opserve::cuda
