#include "kernels/cuda/launch.h"
#include "kernels/cuda/ordered/kernels.h"
#include "kernels/cuda/ordered/numbers.h"
#include "kernels/cuda/program/real.h"

namespace opserve::cuda {
namespace {

constexpr int kThreads = 256;

// With `sign_bit` flipped, signed integers compare as unsigned ones.
template <typename T>
__device__ T Combine(Opcode combiner, uint64_t sign_bit, T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    VisitCombiner<uint64_t>(combiner,
                            [&](auto f) { a = f(a ^ sign_bit, b ^ sign_bit) ^ sign_bit; });
  } else {
    VisitCombiner<Accumulator<T>>(combiner, [&](auto f) { a = Narrow<T>(f(Widen(a), Widen(b))); });
  }
  return a;
}

// A thread per element of the sorted updates, in which those of one row are neighbours. The last
// of them replaces, or else the first applies them all in turn. So each element has one writer.
template <typename T>
__global__ void __launch_bounds__(kThreads)
    ScatterKernel(const __grid_constant__ ScatterArgs args, uint64_t sign_bit) {
  const uint32_t number = blockIdx.x * kThreads + threadIdx.x, columns = args.columns.value();
  if (number >= args.update_count * columns) return;
  const auto [sorted, column] = args.columns.Divide(number);
  const int64_t row = args.indices[args.order[sorted]];
  // Kernels run on after a Gather has found a bad index, and may be handed what follows from it.
  if (row < 0 || row >= args.rows) return;
  const auto updates_row = [&](uint32_t i) {
    return i < args.update_count && args.indices[args.order[i]] == row;
  };
  const T* updates = static_cast<const T*>(args.updates) + column;
  T& target = static_cast<T*>(args.output)[row * columns + column];

  if (args.combiner == Opcode::kInput) {
    if (!updates_row(sorted + 1)) target = updates[args.order[sorted] * columns];
  } else if (sorted == 0 || !updates_row(sorted - 1)) {
    T value = target;
    for (uint32_t i = sorted; updates_row(i); ++i) {
      value = Combine(args.combiner, sign_bit, value, updates[args.order[i] * columns]);
    }
    target = value;
  }
}

}  // namespace

cudaError_t LaunchScatter(const ScatterArgs& args, cudaStream_t stream) {
  const bool compares = args.combiner == Opcode::kMinimum || args.combiner == Opcode::kMaximum;
  const uint64_t sign_bit = uint64_t{compares && IsSignedInteger(args.dtype)}
                            << (8 * ByteSize(args.dtype) - 1);
  return VisitNumber(args.dtype, [&]<typename T>(std::type_identity<T>) {
    const int64_t blocks = BlocksFor(int64_t{args.update_count} * args.columns.value(), kThreads);
    return Launch(ScatterKernel<T>, {{blocks}, {kThreads}, 0, stream}, args, sign_bit);
  });
}

}  // namespace opserve::cuda
