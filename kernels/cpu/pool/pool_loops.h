// The Highway loops of pooling. A 2-D pool is a 3-D one of depth 1.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "kernels/core/dtype.h"

namespace opserve::cpu {

// The input pixels under one output pixel's window, along one axis.
struct PoolSpan {
  int64_t begin, size;
  int64_t divisor;  // An average divides by the product of these over the axes.
};

// The defaults describe the depth of a 2-D pool.
struct PoolAxis {
  int64_t input_size = 1, output_size = 1;
  int64_t window = 1, stride = 1, pad_before = 0;
  // An average counts a window's pixels in [counted_begin, counted_end), unless the divisor is
  // fixed.
  int64_t counted_begin = 0, counted_end = 1;
  int64_t fixed_divisor = 0;

  PoolSpan SpanOf(int64_t pixel) const {
    const int64_t start = pixel * stride - pad_before;
    const int64_t begin = std::max<int64_t>(start, 0);
    const int64_t counted =
        start + std::min(window, counted_end - start) - std::max(start, counted_begin);
    return {begin, start + std::min(window, input_size - start) - begin,
            fixed_divisor != 0 ? fixed_divisor : counted};
  }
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
  int64_t line_count, line_pitch, line_padding;
  // If not 0, the planes under a window are first folded into a sheet of this size, which serves
  // all the rows of an output plane.
  int64_t sheet_size;

  // Lines and what follows them may be read and written this far past their ends.
  static constexpr int64_t kSlack = 32;

  // Per worker: the lines, a divisor per output column, and the sheet.
  int64_t scratch_elements() const {
    return line_count * line_pitch + width.output_size + kSlack + sheet_size;
  }
};

// Computes output rows [begin, end) if row-major, and those output pixels if channels-last.
using PoolLoop = void (*)(const PoolPlan& plan, const std::byte* input, std::byte* output,
                          int64_t begin, int64_t end, std::byte* scratch);

PoolLoop PoolLoopFor(const PoolPlan& plan, bool channels_last);

}  // namespace opserve::cpu
