// A thread's part of a row that a team of threads shares, in two forms that give the same bits.
// For .cu files.
#pragma once

#include <cmath>

#include "kernels/cuda/elements.h"
#include "kernels/cuda/rows/kernels.h"

namespace opserve::cuda {

static_assert(RowsArgs::kAlignment == kVectorBytes);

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

// Which vectors of kSize elements are this thread's. Teams beyond the last row have none.
template <typename T, int kSize>
struct RowPart {
  using Floats = Vector<float, kSize>;

  __device__ RowPart(const RowsArgs& args, uint32_t team)
      : team(team),
        number(blockIdx.x * (RowsArgs::BlockFor(team) / team) + threadIdx.x / team),
        start((threadIdx.x & (team - 1)) * kSize) {
    if (number >= args.problem.rows) return;
    size = args.problem.size;
    x = static_cast<const T*>(args.operands.x) + number * size;
    y = static_cast<T*>(args.operands.y) + number * size;
  }

  __device__ static Floats Load(const void* vector, uint32_t index) {
    return Transform(LoadVector<kSize>(static_cast<const T*>(vector) + index),
                     [](T value) { return Widen(value); });
  }

  __device__ void Write(uint32_t index, const Floats& values) const {
    StoreVector(y + index, Transform(values, [](float value) { return Narrow<T>(value); }));
  }

  __device__ float First() const { return size > 0 ? Widen(*x) : 0; }

  // Writes a value of the whole row to its place in a vector.
  __device__ void WriteStatistic(float value, float* to) const {
    if (size > 0 && start == 0) to[number] = value;
  }

  uint32_t team, number, start, size = 0;
  const T* x = nullptr;
  T* y = nullptr;
};

struct Unchanged {
  __device__ float operator()(float x) const { return x; }
};

// Of any length. Each pass reads the row again, and computes `term` of each element.
template <typename Part, typename Term = Unchanged>
struct StreamedRow {
  template <typename Function>
  __device__ __forceinline__ auto Map(Function function) const {
    const auto composed = [inner = term, function](float x) { return function(inner(x)); };
    return StreamedRow<Part, decltype(composed)>{part, composed};
  }

  // Calls `visit(values, index)` for each vector.
  template <typename Visitor>
  __device__ __forceinline__ void ForEach(const Visitor& visit) const {
    constexpr int kSize = sizeof(typename Part::Floats) / sizeof(float);
    for (uint32_t index = part.start; index < part.size; index += part.team * kSize) {
      visit(Transform(Part::Load(part.x, index), term), index);
    }
  }

  Part part;
  Term term;
};

// Of up to kLoads vectors to a thread, which are read once and stay in registers.
template <typename Part, int kLoads>
struct HeldRow {
  static constexpr int kSize = sizeof(typename Part::Floats) / sizeof(float);

  __device__ __forceinline__ explicit HeldRow(const Part& part) : part(part) {
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      if (IndexOf(i) < part.size) values[i] = Part::Load(part.x, IndexOf(i));
    }
  }

  template <typename Function>
  __device__ __forceinline__ HeldRow Map(Function function) const {
    HeldRow mapped = *this;
#pragma unroll
    for (int i = 0; i < kLoads; ++i) mapped.values[i] = Transform(values[i], function);
    return mapped;
  }

  template <typename Visitor>
  __device__ __forceinline__ void ForEach(const Visitor& visit) const {
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      if (IndexOf(i) < part.size) visit(values[i], IndexOf(i));
    }
  }

  __device__ uint32_t IndexOf(int load) const { return part.start + load * part.team * kSize; }

  Part part;
  typename Part::Floats values[kLoads] = {};
};

// Combines all of a row. The whole block calls it.
template <typename Op, typename Row>
__device__ __forceinline__ float Fold(const Row& row) {
  float total = Op::Identity();
  row.ForEach([&](const auto& values, uint32_t) {
#pragma unroll
    for (const float value : values.elements) total = Op::Of(total, value);
  });
  return FoldTeam<Op>(row.part.team, total);
}

}  // namespace opserve::cuda
