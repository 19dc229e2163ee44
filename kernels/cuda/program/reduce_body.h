// What the precompiled and the generated kernels of a Reduce share. For .cu files.
#pragma once

#include "kernels/cuda/program/interpreter.h"
#include "kernels/cuda/program/kernels.h"

namespace opserve::cuda {

// Leaves in each of the first `width` threads the total of every `width`th thread from it on. The
// whole block calls it, once its slots are free.
template <typename M>
__device__ __forceinline__ void FoldBlock(const ReduceArgs& args, uint32_t width,
                                          typename M::Lanes& total) {
  for (uint32_t half = Code::kThreads / 2; half >= width; half /= 2) {
    // Each thread writes only in the round that retires it, so one barrier a round is enough.
    if (threadIdx.x >= half && threadIdx.x < 2 * half) Slots<M>::Save(0, total);
    __syncthreads();
    if (threadIdx.x < half) {
      M::Combine(args.combiner, args.format, total, Slots<M>::Recall(0, threadIdx.x + half));
    }
  }
}

// The total of all lanes of `team` neighbouring threads of a warp. The whole warp calls it.
template <typename M>
__device__ __forceinline__ typename M::Lane FoldWarp(const ReduceArgs& args, uint32_t team,
                                                     const typename M::Lanes& lanes) {
  Vector<typename M::Lane, 1> total{{lanes[0]}};
#pragma unroll
  for (int i = 1; i < M::kLanes; ++i) M::Combine(args.combiner, args.format, total, {{lanes[i]}});
  for (uint32_t half = team / 2; half > 0; half /= 2) {
    M::Combine(args.combiner, args.format, total, {{__shfl_xor_sync(kWholeWarp, total[0], half)}});
  }
  return total[0];
}

template <typename M>
__device__ __forceinline__ void WriteResults(const ReduceArgs& args, uint32_t first, uint32_t count,
                                             typename M::Lanes totals) {
  if (args.divisor != 1) {
    totals = Transform(totals, [&](typename M::Lane sum) { return M::Divide(sum, args.divisor); });
  }
  M::Write(args.output, args.format, blockIdx.y * args.outputs + first, count, totals);
}

// A team strides along its row. It starts at the aligned vector that holds the row's first element,
// so that loads are wide whatever the length, and blanks the lanes of the neighbouring rows.
template <typename Evaluator>
__device__ __forceinline__ void ReduceRows(const ReduceArgs& args) {
  using M = Evaluator::Machine;
  const uint32_t row = blockIdx.x * (Code::kThreads / args.team) + threadIdx.x / args.team;
  const uint32_t member = threadIdx.x % args.team;
  typename M::Lanes total = Splat<M>(args.identity);
  if (row < args.outputs) {
    const uint32_t begin = row * args.length, end = begin + args.length;
    for (uint32_t first = (begin / M::kLanes + blockIdx.y * args.team + member) * M::kLanes;
         first < end; first += args.splits * args.team * M::kLanes) {
      typename M::Lanes values = EvaluateAt<Evaluator>(args.code, first);
      if (first < begin || first + M::kLanes > end) {
#pragma unroll
        for (int i = 0; i < M::kLanes; ++i) {
          if (first + i < begin || first + i >= end) values[i] = M::FromBits(args.identity);
        }
      }
      M::Combine(args.combiner, args.format, total, values);
    }
  }
  if (args.team > kWarpSize) {
    FoldBlock<M>(args, kWarpSize, total);
    if (threadIdx.x >= kWarpSize) return;
  }
  total[0] = FoldWarp<M>(args, args.team > kWarpSize ? kWarpSize : args.team, total);
  if (row < args.outputs && member == 0) WriteResults<M>(args, row, 1, total);
}

// Each lane keeps a column. Neighbouring threads take neighbouring columns, and a team takes turns
// at the rows.
template <typename Evaluator>
__device__ __forceinline__ void ReduceColumns(const ReduceArgs& args) {
  using M = Evaluator::Machine;
  const uint32_t width = Code::kThreads / args.team;
  const uint32_t column = (blockIdx.x * width + threadIdx.x % width) * M::kLanes;
  const uint32_t member = threadIdx.x / width;
  typename M::Lanes total = Splat<M>(args.identity);
  if (column < args.outputs) {
    for (uint32_t row = blockIdx.y * args.team + member; row < args.length;
         row += args.splits * args.team) {
      M::Combine(args.combiner, args.format, total,
                 EvaluateAt<Evaluator>(args.code, row * args.outputs + column));
    }
  }
  FoldBlock<M>(args, width, total);
  if (column < args.outputs && member == 0) {
    WriteResults<M>(args, column, args.outputs - column, total);
  }
}

}  // namespace opserve::cuda
