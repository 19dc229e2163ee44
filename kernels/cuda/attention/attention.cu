#include "kernels/cuda/attention/body.h"
#include "kernels/cuda/launch.h"

namespace opserve::cuda {
namespace {

using Arithmetic = AttentionArgs::Arithmetic;

constexpr int kMinBlocks = 2;  // Without this bound, ptxas spills to fit more blocks.

template <typename Units>
__global__ void __launch_bounds__(Code::kThreads, kMinBlocks)
    AttentionKernel(const __grid_constant__ AttentionArgs args) {
  Attend<Units, Interpreter<FloatMachine>>(args);
}

auto* KernelFor(Arithmetic arithmetic) {
  switch (arithmetic) {
    case Arithmetic::kFloat32: return AttentionKernel<FloatUnits>;
    case Arithmetic::kTf32: return AttentionKernel<TensorCores<float>>;
    case Arithmetic::kFloat16: return AttentionKernel<TensorCores<__half>>;
    default: return AttentionKernel<TensorCores<__nv_bfloat16>>;
  }
}

size_t SharedBytesOf(const AttentionArgs& args) {
  const int stage_keys =
      AttentionArgs::kStageWords * (args.arithmetic >= Arithmetic::kFloat16 ? 2 : 1);
  const size_t words =
      (AttentionArgs::kQueries + stage_keys) * size_t(AttentionArgs::PitchFor(args.depth_words)) +
      size_t{AttentionArgs::kColumns} * kValuePitch;
  return Slots<FloatMachine>::BytesFor(args.code.slot_count) + words * sizeof(uint32_t);
}

}  // namespace

bool FitsSharedMemory(const AttentionArgs& args) { return SharedBytesOf(args) <= kMaxSharedBytes; }

cudaError_t LaunchAttention(const AttentionArgs& args, cudaStream_t stream,
                            cudaKernel_t generated) {
  return Launch(KernelFor(args.arithmetic),
                {.grid = {int64_t{args.heads} * args.query_blocks.value(),
                          BlocksFor(args.width, AttentionArgs::kColumns)},
                 .block = {Code::kThreads},
                 .shared_bytes = SharedBytesOf(args),
                 .stream = stream,
                 .generated = generated},
                args);
}

}  // namespace opserve::cuda
