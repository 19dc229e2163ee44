// The Highway loops of pooling. A 2-D pool is a 3-D one of depth 1.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/core/dtype.h"

namespace opserve::cpu {

// The input cells under one output cell's window, along one axis.
struct PoolSpan {
  int64_t begin, size;
  double divisor;  // An average divides by the product of these over the axes.
};

struct PoolAxis {
  int64_t input_size;
  std::vector<PoolSpan> spans;  // Per output cell.

  int64_t output_size() const { return static_cast<int64_t>(spans.size()); }
};

struct PoolPlan {
  DType dtype;
  bool is_max;
  int64_t batch, channels;
  PoolAxis depth, height, width;

  // For the row-major loop. It folds the rows under a window into a line, and then pools the line.
  // If `slides`, the line is padded and each tap is one vector load, which needs a stride of 1
  // or 2.
  bool slides;
  int64_t window_width, stride, pad_before;
  int64_t line_count, line_pitch;

  // Lines and what follows them may be read and written this far past their ends.
  static constexpr int64_t kSlack = 32;

  // Per worker: the lines, then a divisor per output column.
  int64_t scratch_elements() const {
    return line_count * line_pitch + width.output_size() + kSlack;
  }
};

// Computes output rows [begin, end) if row-major, and those output pixels if channels-last.
using PoolLoop = void (*)(const PoolPlan& plan, const std::byte* input, std::byte* output,
                          int64_t begin, int64_t end, std::byte* scratch);

PoolLoop PoolLoopFor(const PoolPlan& plan, bool channels_last);

}  // namespace opserve::cpu
