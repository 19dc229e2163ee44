#include "kernels/backend/special_functions-inl.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/special/kernels.h"

namespace opserve::cuda {
namespace {

constexpr int kThreads = 128;

__global__ void __launch_bounds__(kThreads)
    SpecialKernel(SpecialFunction function, const double* a, const double* b, const double* c,
                  int64_t count, double* output) {
  const int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i < count) output[i] = special::Evaluate(function, a[i], b[i], c[i]);
}

}  // namespace

cudaError_t LaunchSpecial(SpecialFunction function, const double* a, const double* b,
                          const double* c, int64_t count, double* output, cudaStream_t stream) {
  return Launch(SpecialKernel, {{BlocksFor(count, kThreads)}, {kThreads}, 0, stream}, function, a,
                b, c, count, output);
}

}  // namespace opserve::cuda
