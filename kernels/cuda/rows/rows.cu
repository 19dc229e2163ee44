// A team of threads takes a row and passes over it three or four times, all but the first in the
// cache.

#include "kernels/cuda/launch.h"
#include "kernels/cuda/rows/formulas.h"

namespace opserve::cuda {
namespace {

template <typename T, int kSize>
__global__ void __launch_bounds__(RowsArgs::kMaxTeam)
    RowsKernel(const __grid_constant__ RowsArgs args) {
  using Part = RowPart<T, kSize>;
  ApplyToRow(args.problem.function, args, StreamedRow<Part>{Part(args, args.team)});
}

template <typename T>
cudaError_t LaunchFor(const RowsArgs& args, cudaStream_t stream, cudaKernel_t generated) {
  const uint32_t threads = RowsArgs::BlockFor(args.team);
  return Launch(args.uses_vectors ? RowsKernel<T, kVectorSize<T>> : RowsKernel<T, 1>,
                {.grid = {BlocksFor(args.problem.rows, threads / args.team)},
                 .block = {threads},
                 .shared_bytes = threads / kWarpSize * sizeof(float),
                 .stream = stream,
                 .generated = generated},
                args);
}

}  // namespace

cudaError_t LaunchRows(const RowsArgs& args, cudaStream_t stream, cudaKernel_t generated) {
  switch (args.problem.dtype) {
    case DType::kFloat16: return LaunchFor<__half>(args, stream, generated);
    case DType::kBFloat16: return LaunchFor<__nv_bfloat16>(args, stream, generated);
    default: return LaunchFor<float>(args, stream, generated);
  }
}

}  // namespace opserve::cuda
