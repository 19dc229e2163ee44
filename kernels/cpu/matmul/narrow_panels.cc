#include "kernels/cpu/matmul/narrow_panels.h"

#include <algorithm>

#include "kernels/backend/widening.h"
#include "kernels/cpu/caches.h"
#include "kernels/cpu/matmul/operands.h"
#include "kernels/cpu/program/loops.h"

namespace opserve::cpu {
namespace {

// Moves a few rows of a panel at a time, through a buffer in which they are [row][column].
class PanelMover {
 public:
  PanelMover(const RightMatrix& right, DType dtype, int64_t group, int64_t depth)
      : right_(right), dtype_(dtype), group_(group), depth_(depth) {}

  int64_t bytes() const { return depth_ * RoundUp(right_.columns, width_) * ByteSize(dtype_); }

  void Pack(const std::byte* source, std::byte* panels) const {
    std::fill_n(panels, bytes(), std::byte{0});
    Buffer plain{}, converted{};
    const Loop cast = CastLoopFor(right_.dtype, dtype_);
    ForEachPiece([&](int64_t from, int64_t k, int64_t column, TileSize size) {
      TileCopyFor(ByteSize(right_.dtype))(source + from, right_.strides, plain.data(), {width_, 1},
                                          size);
      if (right_.dtype != dtype_) {
        cast({plain.data()}, {plain.data()}, converted.data(),
             std::max(size.rows * width_, kBlock));
      }
      const std::byte* const rows = right_.dtype != dtype_ ? converted.data() : plain.data();
      ForEachPlaceInGroup(k, column, size,
                          [&](int64_t in_buffer, int64_t in_panels, TileSize part) {
                            copy_(rows + in_buffer, {group_ * width_, 1}, panels + in_panels,
                                  {group_ * width_, group_}, part);
                          });
    });
  }

  // Where the dtypes are equal.
  void Unpack(const std::byte* panels, std::byte* source) const {
    Buffer plain;
    ForEachPiece([&](int64_t to, int64_t k, int64_t column, TileSize size) {
      ForEachPlaceInGroup(k, column, size,
                          [&](int64_t in_buffer, int64_t in_panels, TileSize part) {
                            copy_(panels + in_panels, {group_ * width_, group_},
                                  plain.data() + in_buffer, {group_ * width_, 1}, part);
                          });
      copy_(plain.data(), {width_, 1}, source + to, right_.strides, size);
    });
  }

 private:
  static constexpr int64_t kBufferElements = 4096;
  struct alignas(float) Buffer : std::array<std::byte, kBufferElements * sizeof(float)> {};

  // Calls `visit(byte offset in the source, first row, first column, size)`.
  void ForEachPiece(const auto& visit) const {
    const int64_t most = kBufferElements / width_;
    for (int64_t column = 0; column < right_.columns; column += width_) {
      for (int64_t tap = 0; tap < right_.taps; ++tap) {
        for (int64_t row = 0; row < right_.run; row += most) {
          const int64_t offset =
              tap * right_.tap_stride + row * right_.strides.row + column * right_.strides.column;
          visit(offset * ByteSize(right_.dtype), tap * right_.run + row, column,
                TileSize{std::min(most, right_.run - row),
                         std::min(width_, right_.columns - column)});
        }
      }
    }
  }

  // Calls `visit(byte offset in the buffer, that in the panels, size)` for every `group_`th row.
  void ForEachPlaceInGroup(int64_t first, int64_t column, TileSize size, const auto& visit) const {
    for (int64_t row = 0; row < std::min(group_, size.rows); ++row) {
      const int64_t k = first + row, place = k % group_;
      visit(row * width_ * ByteSize(dtype_),
            (column * depth_ + (k - place) * width_ + place) * ByteSize(dtype_),
            TileSize{CeilDiv(size.rows - row, group_), size.columns});
    }
  }

  RightMatrix right_;
  DType dtype_;
  int64_t group_, depth_, width_ = PanelWidth();
  TileCopy copy_ = TileCopyFor(ByteSize(dtype_));
};

}  // namespace

Packing GroupedPanelPacking(const RightMatrix& right, DType dtype, int64_t group, int64_t depth) {
  const PanelMover mover(right, dtype, group, depth);
  Packing packing{.format = fmt::format(
                      "{} panels of {} in groups of {}: {} runs of {} by {}, strides {},{},{}",
                      dtype, PanelWidth(), group, right.taps, right.run, right.columns,
                      right.tap_stride, right.strides.row, right.strides.column),
                  .bytes = mover.bytes(),
                  .pack = [mover](const std::byte* source, std::byte* panels, Stream&) {
                    mover.Pack(source, panels);
                    return absl::OkStatus();
                  }};
  if (dtype != right.dtype) {
    packing.rounds_to = dtype;
    return packing;
  }
  packing.unpack = [mover](const std::byte* panels, std::byte* source, Stream&) {
    mover.Unpack(panels, source);
    return absl::OkStatus();
  };
  return packing;
}

PanelFormat ChoosePanelFormat(const KernelRequest& request, int64_t run) {
  const DType left = OperandDTypeOf(request, 0), right = OperandDTypeOf(request, 1);
  if (left == DType::kBFloat16 && right == left && request.output.dtype == DType::kFloat32 &&
      run % 2 == 0 && MultipliesPairs()) {
    return PanelFormat::kPairs;
  }
  // Weights that stay in cache would not repay widening them again and again.
  const bool is_large = request.inputs[1].element_count() * int64_t{sizeof(float)} > L2CacheBytes();
  if (!IsFloat16Bit(right) || !is_large) return PanelFormat::kFloat32;
  return right == DType::kFloat16 ? PanelFormat::kFloat16 : PanelFormat::kBFloat16;
}

void UsePanels(PanelFormat format, const RightMatrix& right, KernelSpec& spec) {
  InputSpec& weights = spec.inputs[1];
  if (format == PanelFormat::kFloat32) {
    weights.packing =
        PanelPacking(right.taps, right.tap_stride, right.run, right.columns, right.strides);
    return;
  }
  const DType dtype = format == PanelFormat::kFloat16 ? DType::kFloat16 : DType::kBFloat16;
  const bool has_pairs = format == PanelFormat::kPairs;
  weights.layout.dtype = right.dtype;
  weights.packing = GroupedPanelPacking(right, dtype, has_pairs ? 2 : 1, right.depth());
  spec.name += fmt::format(" {} {}", has_pairs ? "of" : "by", dtype);
  if (!has_pairs) return;
  spec.inputs[0].layout.dtype = dtype;
  spec.inputs[0].alignment = sizeof(float);
}

}  // namespace opserve::cpu
