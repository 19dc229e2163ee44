#include "kernels/cuda/launch.h"
#include "kernels/cuda/matmul/finish.h"

namespace opserve::cuda {
namespace {

constexpr int kThreads = 256;

template <typename T>
__global__ void __launch_bounds__(kThreads)
    ActivateKernel(EpilogueArgs epilogue, T* values, uint32_t count) {
  constexpr int kSize = kVectorSize<T>;
  const uint32_t first = (blockIdx.x * kThreads + threadIdx.x) * kSize;
  if (first >= count) return;
  SumOf<T> sums[kSize] = {};
  if (count - first >= kSize) {
    const Vector<T> vector = LoadVector<kSize>(values + first);
#pragma unroll
    for (int i = 0; i < kSize; ++i) sums[i] = Widen(vector[i]);
  } else {
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      if (first + i < count) sums[i] = Widen(values[first + i]);
    }
  }
  epilogue.residual = nullptr;
  FinishRun(sums, count - first, epilogue, first, values);
}

}  // namespace

cudaError_t LaunchActivate(const EpilogueArgs& epilogue, DType dtype, void* values, int64_t count,
                           cudaStream_t stream) {
  return VisitFloat(dtype, [&]<typename T>(std::type_identity<T>) {
    return Launch(ActivateKernel<T>,
                  {{BlocksFor(count, kThreads * kVectorSize<T>)}, {kThreads}, 0, stream}, epilogue,
                  static_cast<T*>(values), count);
  });
}

}  // namespace opserve::cuda
