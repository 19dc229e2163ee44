// A plugin that adds an op, with a CUDA kernel and a reference to test it against.
//
//   nvcc -O2 -shared -Xcompiler -fPIC -I TREE/include swish.cu -o swish.so

#include <math.h>
#include <opserve/plugin.h>

namespace {

double BetaOf(const OpserveCall* call) { return OpserveFindAttr(call, "beta")->numbers[0]; }

__global__ void Swish(const float* x, float* y, int64_t count, float beta) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) y[i] = x[i] / (1 + expf(-beta * x[i]));
}

const char* RunOnGpu(const OpserveCall* call) {
  constexpr int kThreads = 256;
  const int64_t count = OpserveElementCount(&call->output);
  cudaLaunchConfig_t launch = {};
  launch.gridDim = dim3((count + kThreads - 1) / kThreads);
  launch.blockDim = dim3(kThreads);
  launch.stream = static_cast<cudaStream_t>(call->stream);
  const cudaError_t error = cudaLaunchKernelEx(
      &launch, Swish, static_cast<const float*>(call->inputs[0].data),
      static_cast<float*>(call->output.data), count, static_cast<float>(BetaOf(call)));
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

const char* RunReference(const OpserveCall* call) {
  const auto* x = static_cast<const float*>(call->inputs[0].data);
  auto* y = static_cast<float*>(call->output.data);
  const double beta = BetaOf(call);
  const int64_t count = OpserveElementCount(&call->output);
  for (int64_t i = 0; i < count; ++i) y[i] = static_cast<float>(x[i] / (1 + exp(-beta * x[i])));
  return nullptr;
}

const OpserveAttrDef kBeta = {"beta", OPSERVE_NUMBER, "1", "How sharply it bends."};

// With no `infer`, the output has the type of the first input.
const OpserveOp kOp = {"Swish", "x * sigmoid(beta * x).", "x", "float32", &kBeta, 1};

const OpserveKernel kKernels[] = {
    {"Swish", OPSERVE_CUDA, "elementwise", nullptr, RunOnGpu},
    {"Swish", OPSERVE_REFERENCE, "loop", nullptr, RunReference},
};

}  // namespace

const OpservePlugin opserve_plugin = {OPSERVE_PLUGIN_VERSION, "swish", kKernels, 2, &kOp, 1};
