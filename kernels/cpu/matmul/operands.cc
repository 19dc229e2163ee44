#include "kernels/cpu/matmul/operands.h"

#include <algorithm>

namespace opserve::cpu {

void MatrixReader::Copy(const float* matrix, Range rows, Range columns, float* to,
                        int64_t pitch) const {
  const float* const from = matrix + rows.first * strides_.row + columns.first * strides_.column;
  copy_(reinterpret_cast<const std::byte*>(from), strides_, reinterpret_cast<std::byte*>(to),
        {pitch, 1}, {rows.count, columns.count});
}

Rows MatrixReader::Left(const float* matrix, Range rows, Range depth, int64_t columns,
                        float* spare) const {
  const bool is_crowded = IsAwkwardPitch(strides_.row) && columns > 2 * panel_width_;
  if ((strides_.column == 1 || depth.count == 1) && !is_crowded) {
    return {matrix + rows.first * strides_.row + depth.first * strides_.column, strides_.row};
  }
  Copy(matrix, rows, depth, spare, kSparePitch);
  return {spare, kSparePitch};
}

void MatrixReader::Right(const float* matrix, Range depth, Range columns, float* panel) const {
  if (columns.count < panel_width_) std::fill_n(panel, depth.count * panel_width_, 0.0f);
  Copy(matrix, depth, columns, panel, panel_width_);
}

Packing PanelPacking(int64_t taps, int64_t tap_stride, int64_t run, int64_t columns,
                     TileStrides strides) {
  const MatrixReader reader(strides);
  const int64_t width = reader.panel_width();
  const auto pack = [=](const std::byte* source, std::byte* packed, Stream&) {
    auto* panel = reinterpret_cast<float*>(packed);
    for (int64_t column = 0; column < columns; column += width) {
      for (int64_t tap = 0; tap < taps; ++tap, panel += run * width) {
        reader.Right(reinterpret_cast<const float*>(source) + tap * tap_stride, {0, run},
                     {column, std::min(width, columns - column)}, panel);
      }
    }
    return absl::OkStatus();
  };
  const auto unpack = [=](const std::byte* panel, std::byte* source, Stream&) {
    constexpr int64_t kBytes = sizeof(float);
    for (int64_t column = 0; column < columns; column += width) {
      for (int64_t tap = 0; tap < taps; ++tap, panel += run * width * kBytes) {
        TileCopyFor(kBytes)(panel, {width, 1},
                            source + (tap * tap_stride + column * strides.column) * kBytes, strides,
                            {run, std::min(width, columns - column)});
      }
    }
    return absl::OkStatus();
  };
  return {.format = fmt::format("panels of {}: {} runs of {} by {}, strides {},{},{}", width, taps,
                                run, columns, tap_stride, strides.row, strides.column),
          .bytes = taps * run * RoundUp(columns, width) * int64_t{sizeof(float)},
          .pack = pack,
          .unpack = unpack};
}

}  // namespace opserve::cpu
