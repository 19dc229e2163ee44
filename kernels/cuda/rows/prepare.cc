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

// A block has 65,536 registers, and a softmax keeps two for each element.
constexpr int64_t kMaxSizeInRegisters = int64_t{1} << 14;
constexpr int64_t kWarpThreads = 32;
constexpr int64_t kLoadsPerThread = 8;

// Up to a warp, threads take a load each, so that neighbours read neighbours.
uint32_t TeamFor(int64_t loads) {
  const int64_t threads = std::max(std::min(loads, kWarpThreads), CeilDiv(loads, kLoadsPerThread));
  return std::bit_ceil<uint32_t>(std::min<int64_t>(threads, RowsArgs::kMaxTeam));
}

// The kernel that keeps `loads` vectors in each thread's registers.
Specialization InRegisters(const KernelRequest& request, const RowsArgs& args, int64_t per_load,
                           int64_t loads) {
  constexpr int64_t kSampleRows = 5;
  const RowProblem& problem = args.problem;
  prim::Composite composite = std::get<prim::Composite>(request.primitive);
  composite.attributes[0] = -1;
  const Layout x = Layout::RowMajor({problem.dtype, {kSampleRows, problem.size}});
  KernelRequest sample{composite,
                       std::vector(request.inputs.size(), Layout::RowMajor(x.WithDim(0, 1))), x};
  sample.inputs[0] = x;
  sample.extra_outputs.assign(request.extra_outputs.size(),
                              Layout::RowMajor({DType::kFloat32, {kSampleRows, 1}}));
  const std::string body = fmt::format("ApplyInRegisters<RowProblem::Function({}), {}, {}, {}, {}>",
                                       fmt::underlying(problem.function),
                                       DeviceTypeOf(problem.dtype), per_load, args.team, loads);
  return {KernelSource("rows/formulas.h", "RowsArgs", RowsArgs::BlockFor(args.team), body), sample};
}

}  // namespace

SpecializableOr PrepareRows(const KernelRequest& request, const CudaDevice& device) {
  ASSIGN_OR_RETURN(const RowProblem problem, RowProblemOf(request));
  if (problem.function == RowProblem::Function::kStatistics) {
    return Error(Reason::kUnsupported, "no kernel gives the statistics alone");
  }
  const bool are_few = problem.rows < device.properties().multiProcessorCount;
  if (problem.size > (are_few ? kMaxSizeOfFewRows : kMaxSize)) {
    return Error(Reason::kUnsupported, "a row of {} is too long for one block", problem.size);
  }
  const int64_t per_vector = RowsArgs::kAlignment / ByteSize(problem.dtype);
  const bool uses_vectors = problem.size % per_vector == 0;
  const int64_t per_load = uses_vectors ? per_vector : 1;
  const RowsArgs prepared{.problem = problem,
                          .inverse_size = 1 / static_cast<float>(problem.size),
                          .uses_vectors = uses_vectors,
                          .team = TeamFor(problem.size / per_load)};
  KernelSpec spec = KernelSpec::RowMajor("fused rows", request);
  if (uses_vectors) {
    for (InputSpec& input : spec.inputs) input.alignment = RowsArgs::kAlignment;
  }
  const auto run = [prepared](const KernelArgs& args, CudaStream& stream, cudaKernel_t generated) {
    RowsArgs launch = prepared;
    launch.operands = RowOperandsOf(args);
    return ToStatus(LaunchRows(launch, stream.handle(), generated), "launching rows");
  };
  Specializable kernel{std::move(spec), run, problem.rows * problem.size};
  const int64_t loads = CeilDiv(problem.size / per_load, prepared.team);
  if (loads <= kLoadsPerThread && loads * per_load * prepared.team <= kMaxSizeInRegisters) {
    kernel.specialize = [&request, prepared, per_load, loads] {
      return InRegisters(request, prepared, per_load, loads);
    };
  }
  return kernel;
}

}  // namespace opserve::cuda
