// What the precompiled and the generated kernels of rows share. The formulas follow the composites'
// bodies, so that they agree on NaN, infinities and overflow. For .cu files.
#pragma once

#include "kernels/cuda/rows/row.h"

namespace opserve::cuda {

template <typename Row>
__device__ __forceinline__ void Softmax(const Row& row, bool is_logarithm) {
  const auto write = [&](const auto& values, uint32_t index) { row.part.Write(index, values); };
  const auto shifted = row.Map([max = Fold<Max>(row)](float x) { return x - max; });
  const auto powers = shifted.Map([](float x) { return expf(x); });
  const float sum = Fold<Sum>(powers);
  if (is_logarithm) {
    shifted.Map([log_sum = logf(sum)](float x) { return x - log_sum; }).ForEach(write);
  } else {
    powers.Map([inverse = 1 / sum](float x) { return x * inverse; }).ForEach(write);
  }
}

// Values are measured from a pivot, which makes equal ones exactly 0: the first value, held to the
// least magnitude.
template <typename Row>
__device__ __forceinline__ void Normalize(const RowsArgs& args, const Row& row, bool centres) {
  const RowOperands& operands = args.operands;
  const float pivot =
      centres ? copysignf(Fold<Min>(row.Map([](float x) { return fabsf(x); })), row.part.First())
              : 0;
  const auto shifted = row.Map([pivot](float x) { return x - pivot; });
  const float offset = centres ? Fold<Sum>(shifted) * args.inverse_size : 0;
  const auto centred = shifted.Map([offset](float x) { return x - offset; });
  const float squares = Fold<Sum>(centred.Map([](float x) { return x * x; }));
  const float inverse = rsqrtf(squares * args.inverse_size + args.problem.epsilon);
  if (operands.mean != nullptr) {
    row.part.WriteStatistic(offset + pivot, operands.mean);
    row.part.WriteStatistic(inverse, operands.inverse_deviation);
  }
  centred.ForEach([&](auto y, uint32_t index) {
    constexpr int kSize = sizeof y / sizeof(float);
    const auto scale = row.part.Load(operands.scale, index);
#pragma unroll
    for (int i = 0; i < kSize; ++i) y[i] = y[i] * inverse * scale[i];
    if (operands.bias != nullptr) {
      const auto bias = row.part.Load(operands.bias, index);
#pragma unroll
      for (int i = 0; i < kSize; ++i) y[i] += bias[i];
    }
    row.part.Write(index, y);
  });
}

template <typename Row>
__device__ __forceinline__ void ApplyToRow(RowProblem::Function function, const RowsArgs& args,
                                           const Row& row) {
  using enum RowProblem::Function;
  if (function == kSoftmax || function == kLogSoftmax) {
    Softmax(row, function == kLogSoftmax);
  } else {
    Normalize(args, row, function == kLayerNorm);
  }
}

// The body of a generated kernel.
template <RowProblem::Function kFunction, typename T, int kSize, int kTeam, int kLoads>
__device__ __forceinline__ void ApplyInRegisters(const RowsArgs& args) {
  using Part = RowPart<T, kSize>;
  ApplyToRow(kFunction, args, HeldRow<Part, kLoads>(Part(args, kTeam)));
}

}  // namespace opserve::cuda
