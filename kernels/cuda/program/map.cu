#include "kernels/cuda/launch.h"
#include "kernels/cuda/program/map_body.h"

namespace opserve::cuda {
namespace {

template <typename M>
__global__ void __launch_bounds__(Code::kThreads, M::kMinBlocks)
    MapKernel(const __grid_constant__ MapArgs args) {
  MapElements<Interpreter<M>>(args);
}

}  // namespace

cudaError_t LaunchMap(const MapArgs& args, cudaStream_t stream, cudaKernel_t generated) {
  return VisitMachine(args.code.machine, [&]<typename M>(std::type_identity<M>) {
    return Launch(
        MapKernel<M>,
        {.grid = {BlocksFor(args.count, Code::kThreads * M::kLanes)},
         .block = {Code::kThreads},
         .shared_bytes = generated != nullptr ? 0 : Slots<M>::BytesFor(args.code.slot_count),
         .stream = stream,
         .generated = generated},
        args);
  });
}

}  // namespace opserve::cuda
