#include <algorithm>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/program/reduce_body.h"

namespace opserve::cuda {
namespace {

constexpr int kThreads = Code::kThreads;

template <typename M>
__global__ void __launch_bounds__(kThreads, M::kMinBlocks)
    ReduceRowsKernel(const __grid_constant__ ReduceArgs args) {
  ReduceRows<Interpreter<M>>(args);
}

template <typename M>
__global__ void __launch_bounds__(kThreads, M::kMinBlocks)
    ReduceColumnsKernel(const __grid_constant__ ReduceArgs args) {
  ReduceColumns<Interpreter<M>>(args);
}

}  // namespace

cudaError_t LaunchReduce(const ReduceArgs& args, cudaStream_t stream, cudaKernel_t generated) {
  return VisitMachine(args.code.machine, [&]<typename M>(std::type_identity<M>) {
    const bool rows = args.shape == ReduceArgs::Shape::kRows;
    const int64_t outputs_per_block = kThreads / args.team * (rows ? 1 : M::kLanes);
    return Launch(rows ? ReduceRowsKernel<M> : ReduceColumnsKernel<M>,
                  {.grid = {BlocksFor(args.outputs, outputs_per_block), args.splits},
                   .block = {kThreads},
                   .shared_bytes = Slots<M>::BytesFor(std::max(args.code.slot_count, 1)),
                   .stream = stream,
                   .generated = generated},
                  args);
  });
}

}  // namespace opserve::cuda
