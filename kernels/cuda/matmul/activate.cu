#include "kernels/cuda/matmul/finish.h"

namespace opserve::cuda {
namespace {

constexpr int kThreads = 256;

template <typename T>
__global__ void __launch_bounds__(kThreads)
    ActivateKernel(EpilogueArgs epilogue, T* values, uint32_t count) {
  const uint32_t index = blockIdx.x * kThreads + threadIdx.x;
  if (index >= count) return;
  const SumOf<T> sums[] = {Widen(values[index])};
  values[index] = Activate<T>(epilogue, sums)[0];
}

}  // namespace

cudaError_t LaunchActivate(const EpilogueArgs& epilogue, DType dtype, void* values, int64_t count,
                           cudaStream_t stream) {
  return VisitFloat(dtype, [&]<typename T>(std::type_identity<T>) {
    return Launch(ActivateKernel<T>, {{BlocksFor(count, kThreads)}, {kThreads}, 0, stream},
                  epilogue, static_cast<T*>(values), count);
  });
}

}  // namespace opserve::cuda
