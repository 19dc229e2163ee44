// The axis is cut into chunks. Their totals are summed in the same way, and each chunk then starts
// from the total of those before it.
#include "kernels/cuda/launch.h"
#include "kernels/cuda/ordered/kernels.h"
#include "kernels/cuda/ordered/numbers.h"

namespace opserve::cuda {
namespace {

constexpr int kThreads = 256;
constexpr uint32_t kChunk = CumSumArgs::kChunk;

struct Chunks {
  uint32_t count;  // In all, numbered [outer][per_axis][inner].
  uint32_t size;
  Divisor per_axis, inner;
};

// A thread per chunk. With no `output`, it only writes its total. Otherwise the totals are already
// running sums, and `output` may be `input`.
template <typename T>
__global__ void __launch_bounds__(kThreads)
    SumChunksKernel(const Chunks chunks, const T* input, Accumulator<T>* totals, T* output) {
  const uint32_t number = blockIdx.x * kThreads + threadIdx.x, inner = chunks.inner.value();
  if (number >= chunks.count) return;
  const auto [row, column] = chunks.inner.Divide(number);
  const auto [outer, chunk] = chunks.per_axis.Divide(row);
  // Adding to -0 keeps the sign of a zero.
  auto sum =
      output != nullptr && chunk > 0 ? totals[number - inner] : static_cast<Accumulator<T>>(-0.0f);
  for (uint32_t i = chunk * kChunk; i < (chunk + 1) * kChunk && i < chunks.size; ++i) {
    const uint32_t offset = (outer * chunks.size + i) * inner + column;
    sum += Widen(input[offset]);
    if (output != nullptr) output[offset] = Narrow<T>(sum);
  }
  if (output == nullptr) totals[number] = sum;
}

template <typename T>
cudaError_t Scan(const CumSumArgs& args, cudaStream_t stream) {
  const uint32_t per_axis = BlocksFor(args.size, kChunk);
  const Chunks chunks{args.outer * per_axis * args.inner, args.size, Divisor(per_axis),
                      Divisor(args.inner)};
  auto* totals = static_cast<Accumulator<T>*>(args.scratch);
  const auto sum_chunks = [&](void* output) {
    return Launch(SumChunksKernel<T>, {{BlocksFor(chunks.count, kThreads)}, {kThreads}, 0, stream},
                  chunks, static_cast<const T*>(args.input), per_axis > 1 ? totals : nullptr,
                  static_cast<T*>(output));
  };
  if (per_axis > 1) {
    const CumSumArgs of_totals{
        AccumulatorOf(args.dtype), args.outer, per_axis, args.inner, totals, totals,
        totals + chunks.count};
    cudaError_t error = sum_chunks(nullptr);
    if (error == cudaSuccess) error = Scan<Accumulator<T>>(of_totals, stream);
    if (error != cudaSuccess) return error;
  }
  return sum_chunks(args.output);
}

}  // namespace

cudaError_t LaunchCumSum(const CumSumArgs& args, cudaStream_t stream) {
  return VisitNumber(args.dtype,
                     [&]<typename T>(std::type_identity<T>) { return Scan<T>(args, stream); });
}

}  // namespace opserve::cuda
