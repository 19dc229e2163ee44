#include "kernels/cuda/program/interpreter.h"
#include "kernels/cuda/program/kernels.h"

namespace opserve::cuda {
namespace {

template <typename M>
__global__ void __launch_bounds__(Code::kThreads, M::kMinBlocks)
    MapKernel(const __grid_constant__ MapArgs args) {
  const uint32_t first = (blockIdx.x * Code::kThreads + threadIdx.x) * M::kLanes;
  if (first >= args.count) return;
  M::Write(args.output, args.format, first, args.count - first, Evaluate<M>(args.code, first));
}

}  // namespace

cudaError_t LaunchMap(const MapArgs& args, cudaStream_t stream) {
  return VisitMachine(args.code.machine, [&]<typename M>(std::type_identity<M>) {
    return Launch(MapKernel<M>,
                  {.grid = {BlocksFor(args.count, Code::kThreads * M::kLanes)},
                   .block = {Code::kThreads},
                   .shared_bytes = Slots<M>::BytesFor(args.code.slot_count),
                   .stream = stream},
                  args);
  });
}

}  // namespace opserve::cuda
