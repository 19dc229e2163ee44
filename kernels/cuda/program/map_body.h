// What the precompiled and the generated kernels of a Map share. For .cu files.
#pragma once

#include "kernels/cuda/program/interpreter.h"
#include "kernels/cuda/program/kernels.h"

namespace opserve::cuda {

template <typename Evaluator>
__device__ __forceinline__ void MapElements(const MapArgs& args) {
  using M = Evaluator::Machine;
  const uint32_t first = (blockIdx.x * Code::kThreads + threadIdx.x) * M::kLanes;
  if (first >= args.count) return;
  M::Write(args.output, Evaluator::ResultFormat(args.format), first, args.count - first,
           EvaluateAt<Evaluator>(args.code, first));
}

}  // namespace opserve::cuda
