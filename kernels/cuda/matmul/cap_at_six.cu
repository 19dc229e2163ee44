#include "kernels/cuda/elements.h"
#include "kernels/cuda/matmul/epilogue_args.h"

namespace opserve::cuda {
namespace {

constexpr int kThreads = 256;

template <typename T>
__global__ void __launch_bounds__(kThreads) CapAtSixKernel(T* values, uint32_t count) {
  const uint32_t index = blockIdx.x * kThreads + threadIdx.x;
  if (index < count && Widen(values[index]) > 6) values[index] = Narrow<T>(6);
}

}  // namespace

cudaError_t LaunchCapAtSix(DType dtype, void* values, int64_t count, cudaStream_t stream) {
  return VisitFloat(dtype, [&]<typename T>(std::type_identity<T>) {
    return Launch(CapAtSixKernel<T>, {{BlocksFor(count, kThreads)}, {kThreads}, 0, stream},
                  static_cast<T*>(values), count);
  });
}

}  // namespace opserve::cuda
