#include "kernels/cuda/rows/prepare.h"

#include <algorithm>
#include <bit>

#include "kernels/backend/rows.h"
#include "kernels/cuda/error.h"
#include "kernels/cuda/rows/kernels.h"

namespace opserve::cuda {
namespace {

// A row has at most one block. The body's reductions spread a longer one over the whole GPU, which
// pays sooner where there are too few rows to fill it.
constexpr int64_t kMaxSize = int64_t{1} << 20;
constexpr int64_t kMaxSizeOfFewRows = int64_t{1} << 16;

constexpr int64_t kWarpThreads = 32;
constexpr int64_t kLoadsPerThread = 8;

// Up to a warp, threads take a load each, so that neighbours read neighbours.
uint32_t TeamFor(int64_t loads) {
  const int64_t threads = std::max(std::min(loads, kWarpThreads), CeilDiv(loads, kLoadsPerThread));
  return std::bit_ceil<uint32_t>(std::min<int64_t>(threads, RowsArgs::kMaxTeam));
}

}  // namespace

KernelOr PrepareRows(const KernelRequest& request, const CudaDevice& device) {
  ASSIGN_OR_RETURN(const RowProblem problem, RowProblemOf(request));
  const bool are_few = problem.rows < device.properties().multiProcessorCount;
  if (problem.size > (are_few ? kMaxSizeOfFewRows : kMaxSize)) {
    return Error(Reason::kUnsupported, "a row of {} is too long for one block", problem.size);
  }
  const int64_t per_vector = RowsArgs::kAlignment / ByteSize(problem.dtype);
  const bool uses_vectors = problem.size % per_vector == 0;
  const RowsArgs prepared{.problem = problem,
                          .uses_vectors = uses_vectors,
                          .team = TeamFor(uses_vectors ? problem.size / per_vector : problem.size)};
  KernelSpec spec = KernelSpec::RowMajor("fused rows", request);
  if (uses_vectors) {
    for (InputSpec& input : spec.inputs) input.alignment = RowsArgs::kAlignment;
  }
  return MakeCudaKernel(std::move(spec), [prepared](const KernelArgs& args, CudaStream& stream) {
    RowsArgs launch = prepared;
    launch.operands = RowOperandsOf(args);
    return ToStatus(LaunchRows(launch, stream.handle()), "launching rows");
  });
}

}  // namespace opserve::cuda
