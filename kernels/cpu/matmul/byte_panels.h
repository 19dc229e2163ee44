// The prepacked right matrix of the integer GEMM.
//
// Without VNNI, the quickest instruction adds two products of bytes in 16 bits, and saturates. The
// weights alone tell where that cannot happen, whatever the other operand holds. So each step of a
// panel, which is four quads of rows, has a headroom, and the kernel picks its instructions by
// that.
#pragma once

#include "kernels/cpu/matmul/narrow_panels.h"

namespace opserve::cpu {

struct BytePanels {
  static constexpr int64_t kQuad = 4, kStepQuads = 4, kStepDepth = kStepQuads * kQuad;
  // The headroom of a step in which 16 bits hold the sums of all its pairs. In any other, bit `q`
  // is set if they may not even hold a pair of quad `q`.
  static constexpr uint8_t kWholeStep = 1 << kStepQuads;

  explicit BytePanels(const RightMatrix& right)
      : width(PanelWidth()),
        columns(RoundUp(right.columns, width)),
        depth(RoundUp(right.depth(), kStepDepth)) {}

  // The three parts, for the panel at `column`. The weights are int8 [quad][column][kQuad], less
  // 128 if they were uint8. Then come the int32 sum of each column, and the headroom of each step.
  int64_t WeightsAt(int64_t column) const { return column * depth; }
  int64_t SumsAt(int64_t column) const { return WeightsAt(columns) + column * sizeof(int32_t); }
  int64_t HeadroomsAt(int64_t column) const {
    return SumsAt(columns) + column / width * (depth / kStepDepth);
  }

  int64_t width, columns, depth;  // The last two are padded with zeros.
};

Packing BytePanelPacking(const RightMatrix& right);

}  // namespace opserve::cpu
