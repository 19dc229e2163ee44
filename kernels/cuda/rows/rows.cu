// A team of threads takes a row and passes over it three or four times, all but the first in the
// cache. The formulas follow the composites' bodies, so that they agree on NaN, infinities and
// overflow.
#include "kernels/cuda/elements.h"
#include "kernels/cuda/rows/kernels.h"

namespace opserve::cuda {
namespace {

static_assert(RowsArgs::kAlignment == kVectorBytes);

// A team of more than a warp is a block by itself. Smaller ones share a block of this size.
constexpr uint32_t kSharedBlock = 128;

struct Sum {
  __device__ static float Identity() { return 0; }
  __device__ static float Of(float a, float b) { return a + b; }
};

// These two drop a NaN. Every formula also sums its row, which spreads it.
struct Max {
  __device__ static float Identity() { return -INFINITY; }
  __device__ static float Of(float a, float b) { return fmaxf(a, b); }
};

struct Min {
  __device__ static float Identity() { return INFINITY; }
  __device__ static float Of(float a, float b) { return fminf(a, b); }
};

// Gives every member the total of its team. The whole block calls it.
template <typename Op>
__device__ __forceinline__ float FoldTeam(uint32_t team, float total) {
  for (uint32_t half = (team < kWarpSize ? team : kWarpSize) / 2; half > 0; half /= 2) {
    total = Op::Of(total, __shfl_xor_sync(kWholeWarp, total, half));
  }
  if (team <= kWarpSize) return total;
  float* of_warps = DynamicShared<float>();
  if (threadIdx.x % kWarpSize == 0) of_warps[threadIdx.x / kWarpSize] = total;
  __syncthreads();
  total = of_warps[0];
  for (uint32_t warp = 1; warp < team / kWarpSize; ++warp) total = Op::Of(total, of_warps[warp]);
  __syncthreads();  // The next fold writes there again.
  return total;
}

// A thread's part of its team's row. Teams beyond the last row get an empty one.
template <typename T, int kSize>
class Row {
 public:
  using Floats = Vector<float, kSize>;

  __device__ explicit Row(const RowsArgs& args)
      : team_(args.team), number_(blockIdx.x * (blockDim.x / team_) + threadIdx.x / team_) {
    if (number_ >= args.problem.rows) return;
    size_ = args.problem.size;
    x_ = static_cast<const T*>(args.operands.x) + number_ * size_;
    y_ = static_cast<T*>(args.operands.y) + number_ * size_;
  }

  __device__ static Floats Load(const void* vector, uint32_t index) {
    return Transform(LoadVector<kSize>(static_cast<const T*>(vector) + index),
                     [](T value) { return Widen(value); });
  }

  __device__ float First() const { return size_ > 0 ? Widen(*x_) : 0; }

  // Combines `term(x)` over the row.
  template <typename Op, typename Term>
  __device__ __forceinline__ float Fold(const Term& term) const {
    float total = Op::Identity();
    for (uint32_t index = start(); index < size_; index += team_ * kSize) {
      const Floats x = Load(x_, index);
#pragma unroll
      for (int i = 0; i < kSize; ++i) total = Op::Of(total, term(x[i]));
    }
    return FoldTeam<Op>(team_, total);
  }

  // Writes `result(x, index)` for each vector of the row.
  template <typename Result>
  __device__ __forceinline__ void Write(const Result& result) const {
    for (uint32_t index = start(); index < size_; index += team_ * kSize) {
      StoreVector(y_ + index,
                  Transform(result(Load(x_, index), index), [](float y) { return Narrow<T>(y); }));
    }
  }

  // Writes a value of the whole row to its place in a vector.
  __device__ void Store(float value, float* to) const {
    if (size_ > 0 && start() == 0) to[number_] = value;
  }

 private:
  __device__ uint32_t start() const { return (threadIdx.x & (team_ - 1)) * kSize; }

  uint32_t team_, number_, size_ = 0;
  const T* x_ = nullptr;
  T* y_ = nullptr;
};

template <typename T, int kSize>
__global__ void __launch_bounds__(RowsArgs::kMaxTeam) SoftmaxKernel(const RowsArgs args) {
  using Floats = Vector<float, kSize>;
  const Row<T, kSize> row(args);
  const float max = row.template Fold<Max>([](float x) { return x; });
  const float sum = row.template Fold<Sum>([=](float x) { return expf(x - max); });
  if (args.problem.function == RowProblem::Function::kLogSoftmax) {
    const float log_sum = logf(sum);
    row.Write([=](const Floats& xs, uint32_t) {
      return Transform(xs, [=](float x) { return x - max - log_sum; });
    });
  } else {
    const float inverse = 1 / sum;
    row.Write([=](const Floats& xs, uint32_t) {
      return Transform(xs, [=](float x) { return expf(x - max) * inverse; });
    });
  }
}

// Values are measured from a pivot, which makes equal ones exactly 0: the first value, held to the
// least magnitude.
template <typename T, int kSize>
__global__ void __launch_bounds__(RowsArgs::kMaxTeam) LayerNormKernel(const RowsArgs args) {
  using Floats = Vector<float, kSize>;
  const Row<T, kSize> row(args);
  const auto size = static_cast<float>(args.problem.size);
  const float pivot =
      copysignf(row.template Fold<Min>([](float x) { return fabsf(x); }), row.First());
  const float offset = row.template Fold<Sum>([=](float x) { return x - pivot; }) / size;
  const auto centred = [=](float x) { return x - pivot - offset; };
  const float squares = row.template Fold<Sum>([=](float x) { return centred(x) * centred(x); });
  const float inverse = 1 / sqrtf(squares / size + args.problem.epsilon);
  if (args.operands.mean != nullptr) {
    row.Store(offset + pivot, args.operands.mean);
    row.Store(inverse, args.operands.inverse_deviation);
  }
  const void *scales = args.operands.scale, *biases = args.operands.bias;
  row.Write([=](const Floats& x, uint32_t index) {
    Floats y = Row<T, kSize>::Load(scales, index);
#pragma unroll
    for (int i = 0; i < kSize; ++i) y[i] *= centred(x[i]) * inverse;
    if (biases == nullptr) return y;
    const Floats bias = Row<T, kSize>::Load(biases, index);
#pragma unroll
    for (int i = 0; i < kSize; ++i) y[i] += bias[i];
    return y;
  });
}

template <typename T, int kSize>
cudaError_t LaunchWith(const RowsArgs& args, cudaStream_t stream) {
  const bool is_norm = args.problem.function == RowProblem::Function::kLayerNorm;
  const uint32_t threads = args.team > kWarpSize ? args.team : kSharedBlock;
  return Launch(is_norm ? LayerNormKernel<T, kSize> : SoftmaxKernel<T, kSize>,
                {.grid = {BlocksFor(args.problem.rows, threads / args.team)},
                 .block = {threads},
                 .shared_bytes = threads / kWarpSize * sizeof(float),
                 .stream = stream},
                args);
}

template <typename T>
cudaError_t LaunchFor(const RowsArgs& args, cudaStream_t stream) {
  return args.uses_vectors ? LaunchWith<T, kVectorSize<T>>(args, stream)
                           : LaunchWith<T, 1>(args, stream);
}

}  // namespace

cudaError_t LaunchRows(const RowsArgs& args, cudaStream_t stream) {
  switch (args.problem.dtype) {
    case DType::kFloat16: return LaunchFor<__half>(args, stream);
    case DType::kBFloat16: return LaunchFor<__nv_bfloat16>(args, stream);
    default: return LaunchFor<float>(args, stream);
  }
}

}  // namespace opserve::cuda
