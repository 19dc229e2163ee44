#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "kernels/backend/combiner.h"
#include "kernels/cuda/error.h"
#include "kernels/cuda/program/assemble.h"
#include "kernels/cuda/program/kernels.h"
#include "kernels/cuda/program/prepare.h"
#include "kernels/cuda/program/source.h"

namespace opserve::cuda {
namespace {

using Shape = ReduceArgs::Shape;

constexpr int64_t kThreads = Code::kThreads;
constexpr int64_t kWarpThreads = 32;
// With this many blocks on each multiprocessor, enough loads are in flight to fill the memory bus.
constexpr int64_t kBlocksPerMultiprocessor = 8;
// Work is not spread so thin that a thread has fewer vectors than this.
constexpr int64_t kMinVectorsPerThread = 4;
// Four threads side by side read a whole cache line of float32 columns.
constexpr int64_t kMaxColumnTeam = kThreads / 4;

int64_t StoredElements(const Layout& layout) {
  int64_t count = 1;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.strides[axis] != 0) count *= layout.shape[axis];
  }
  return count;
}

// The domain's axes in the largest input's memory order, outermost first. Its broadcast axes lead.
Dims MemoryOrder(const Dims& domain, std::span<const Layout> inputs) {
  Dims order(domain.size());
  std::iota(order.begin(), order.end(), 0);
  if (inputs.empty()) return order;
  const Dims strides = std::ranges::max_element(inputs, {}, StoredElements)->BroadcastStrides();
  std::ranges::stable_sort(order, std::greater(), [&](int64_t axis) {
    return domain[axis] == 1 ? INT64_MAX : strides[axis] == 0 ? INT64_MAX - 1 : strides[axis];
  });
  return order;
}

// Sets the team and the splits: as few threads per result as keep `blocks` blocks busy.
void ShareWork(int64_t blocks, bool may_split, ReduceArgs& args) {
  const bool rows = args.shape == Shape::kRows;
  const int lanes = LaneCount(args.code.machine);
  const int64_t vectors = rows ? CeilDiv(args.length, lanes) : args.length;
  const int64_t teams = rows ? args.outputs : CeilDiv(args.outputs, lanes);
  const int64_t useful_threads = CeilDiv(vectors, kMinVectorsPerThread);
  const auto blocks_with = [&](int64_t team) { return CeilDiv(teams * team, kThreads); };

  int64_t team = 1;
  if (rows) {
    // Threads that are neighbours must read neighbours, however many rows there are.
    team = std::min<int64_t>(std::bit_ceil<uint64_t>(vectors), kWarpThreads);
    if (useful_threads > team && blocks_with(team) < blocks) team = kThreads;
  } else {
    const int64_t max_team = std::max(kMaxColumnTeam, kThreads / teams);
    while (2 * team <= max_team && team < useful_threads && blocks_with(team) < blocks) team *= 2;
  }
  args.team = team;
  args.splits =
      may_split ? std::max(1L, std::min(blocks / blocks_with(team), useful_threads / team)) : 1;
}

uint64_t IdentityOf(Opcode combiner, Machine machine, DType dtype) {
  if (combiner == Opcode::kAdd) return LaneBits(machine, dtype, 0);
  if (combiner == Opcode::kMul) return LaneBits(machine, dtype, 1);
  const bool highest = combiner == Opcode::kMinimum;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (IsFloat(dtype)) return LaneBits(machine, dtype, highest ? kInfinity : -kInfinity);
  if (IsSignedInteger(dtype)) return highest ? INT64_MAX : INT64_MIN;
  return highest ? UINT64_MAX : 0;
}

// The dtype that holds a lane with no loss.
DType LaneDType(Machine machine, DType dtype) {
  if (machine == Machine::kFloat) return DType::kFloat32;
  if (IsFloat(dtype)) return DType::kFloat64;
  return IsSignedInteger(dtype) ? DType::kInt64 : DType::kUint64;
}

// One launch, whose results are laid out with the kept axes in `order`.
absl::StatusOr<ReduceArgs> PlanStage(Machine machine, const prim::Reduce& reduce,
                                     std::span<const Layout> inputs, Dims order, int64_t blocks,
                                     bool may_split) {
  const auto is_reduced = [&](int64_t axis) {
    return std::ranges::binary_search(reduce.axes, axis);
  };
  // Lanes run along the axis that is innermost in memory.
  const bool rows = is_reduced(order.back());
  std::ranges::stable_partition(order, [&](int64_t axis) { return is_reduced(axis) != rows; });

  const DType dtype = reduce.producer.result_dtype();
  ReduceArgs args{.shape = rows ? Shape::kRows : Shape::kColumns,
                  .outputs = 1,
                  .length = 1,
                  .combiner = CombinerOf(reduce.reduction),
                  .format = FormatOf(dtype)};
  for (const int64_t axis : order) {
    (is_reduced(axis) ? args.length : args.outputs) *= reduce.domain[axis];
  }
  ASSIGN_OR_RETURN(args.code, Assemble(machine, reduce.producer, inputs, reduce.domain, order));
  args.identity = IdentityOf(args.combiner, machine, dtype);
  args.divisor = reduce.reduction == prim::Reduction::kMean ? args.length : 1;
  ShareWork(blocks, may_split, args);
  return args;
}

absl::Status RunStage(ReduceArgs args, std::span<const std::byte* const> inputs, std::byte* output,
                      CudaStream& stream, cudaKernel_t generated = nullptr) {
  Bind(inputs, args.code);
  args.output = output;
  return ToStatus(LaunchReduce(args, stream.handle(), generated), "launching reduce");
}

Specialization SpecializeStage(const KernelRequest& request, const ReduceArgs& stage) {
  const auto& reduce = std::get<prim::Reduce>(request.primitive);
  const bool rows = stage.shape == Shape::kRows;
  const bool has_whole_vectors =
      (rows ? stage.length : 1) * stage.outputs % LaneCount(stage.code.machine) == 0;
  const SampleInputs sample(request.inputs, stage.code, has_whole_vectors);
  const int axis = rows ? 1 : 0;
  return {KernelSource("program/reduce_body.h", "ReduceArgs", kThreads,
                       rows ? "ReduceRows<Evaluator>" : "ReduceColumns<Evaluator>",
                       EvaluatorSource(reduce.producer, stage.code, has_whole_vectors)),
          {prim::Reduce{reduce.reduction, {axis}, sample.domain, reduce.producer}, sample.inputs,
           Layout::RowMajor(TensorType{request.output.dtype, sample.domain}.WithDim(axis, 1))}};
}

}  // namespace

SpecializableOr PrepareReduce(const KernelRequest& request, Machine machine,
                              const CudaDevice& device) {
  const auto& reduce = std::get<prim::Reduce>(request.primitive);
  if (machine == Machine::kFloat && !IsFloat(request.output.dtype)) {
    return Error(Reason::kUnsupported, "float32 lanes would round a total of integers");
  }
  const int64_t blocks = device.properties().multiProcessorCount * kBlocksPerMultiprocessor;
  const Dims order = MemoryOrder(reduce.domain, request.inputs);
  ASSIGN_OR_RETURN(ReduceArgs first,
                   PlanStage(machine, reduce, request.inputs, order, blocks, /*may_split=*/true));
  KernelSpec spec = KernelSpec::AsOffered(
      first.shape == Shape::kRows ? "reduce rows" : "reduce columns", request);
  spec.output = Layout::InOrder(request.output, order);
  const auto specialize = [&request, first] { return SpecializeStage(request, first); };
  if (first.splits == 1) {
    const auto run = [first](const KernelArgs& args, CudaStream& stream, cudaKernel_t generated) {
      return RunStage(first, args.inputs, args.output, stream, generated);
    };
    return Specializable{std::move(spec), run, Product(reduce.domain), specialize};
  }

  // A second launch combines the blocks' parts. Atomics would add them in a different order each
  // run.
  const DType lane = LaneDType(machine, request.output.dtype);
  const Layout parts = Layout::RowMajor({lane, {first.splits, first.outputs}});
  const prim::Reduce of_parts{reduce.reduction, {0}, parts.shape, Program::Copy(lane, lane)};
  ASSIGN_OR_RETURN(ReduceArgs second, PlanStage(machine, of_parts, {&parts, 1},
                                                MemoryOrder(parts.shape, {&parts, 1}), blocks,
                                                /*may_split=*/false));
  second.format = std::exchange(first.format, FormatOf(lane));
  second.divisor = std::exchange(first.divisor, 1);
  spec.name += " in two stages";
  spec.scratch_bytes = parts.byte_size();
  const auto run = [first, second](const KernelArgs& args, CudaStream& stream,
                                   cudaKernel_t generated) {
    RETURN_IF_ERROR(RunStage(first, args.inputs, args.scratch, stream, generated));
    return RunStage(second, {&args.scratch, 1}, args.output, stream);
  };
  return Specializable{std::move(spec), run, Product(reduce.domain), specialize};
}

}  // namespace opserve::cuda
