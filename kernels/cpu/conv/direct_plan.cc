#include "kernels/cpu/conv/direct_plan.h"

#include <algorithm>

#include "kernels/cpu/conv/winograd_points.h"

namespace opserve::cpu {
namespace {

// A box whose pixels are each read only a few times must stay in L1. One with more work per pixel
// can live in L2, where its halo is a smaller fraction.
constexpr int64_t kLightBoxBytes = 20 << 10;
constexpr int64_t kHeavyBoxBytes = 128 << 10;

// Threads even out their work if each has several boxes, but a box should take a few microseconds.
constexpr int kBoxesPerThread = 4;
constexpr double kMinBoxCost = 10'000;

// Rows are not cut shorter than this.
constexpr int64_t kMinRowVectors = 8;

// Where the width is trivial or the window is a point, rows join into one long row.
ConvGeometry WithLongRows(ConvGeometry geometry) {
  for (int axis = 0; axis < 2 && geometry.width.is_pointwise(); ++axis) {
    if (geometry.width.in == 1) {
      geometry.width = geometry.height;
    } else if (geometry.height.is_pointwise()) {
      geometry.width.in = geometry.width.out = geometry.width.in * geometry.height.in;
    } else {
      break;
    }
    geometry.height = std::exchange(geometry.depth, {});
  }
  return geometry;
}

Tile ChooseTile(const ConvGeometry& geometry) {
  if (geometry.out_channels > kTileChannels / 2) return Tile::kChannels;
  const ConvAxis& rows = geometry.height;
  const bool rows_share_loads = rows.stride == 1 && rows.dilation == 1 && rows.taps > 1 &&
                                rows.taps <= kMaxRowTileTaps && rows.out > kTileRows / 2;
  return rows_share_loads ? Tile::kRows : Tile::kVectors;
}

// The transforms must be small beside the multiplies that are left, and few rows of tiles idle.
bool SuitsWinograd(const ConvGeometry& g) {
  return g.height.suits_winograd() && g.height.out >= int64_t{3} * kWinogradRows &&
         g.out_channels >= int64_t{2} * kTileChannels && g.in_channels * g.taps() >= 27 &&
         g.multiplies_per_image() >= kMinWinogradMultiplies;
}

int64_t Halved(int64_t size, int64_t multiple) { return RoundUp(CeilDiv(size, 2), multiple); }

// Worth it where a tenth of the lanes would idle, and each staged pixel feeds many multiplies.
bool JoinsRows(const ConvGeometry& geometry, int lanes) {
  const int64_t width = geometry.width.out;
  return geometry.out_channels >= int64_t{2} * kTileChannels && geometry.height.out > 1 &&
         width <= kMinRowVectors * lanes && 10 * width < 9 * RoundUp(width, lanes);
}

StagedAxis RunPerTap(const ConvAxis& axis, int64_t length) {
  StagedAxis staged{.length = length};
  for (int64_t tap = 0; tap < axis.taps; ++tap) {
    staged.run_starts.push_back(tap * axis.dilation);
    staged.tap_pixels.push_back(tap * length);
  }
  return staged;
}

}  // namespace

StagedAxis StagedAxis::For(const ConvAxis& axis, int64_t outputs, int64_t length_multiple) {
  StagedAxis apart = RunPerTap(axis, RoundUp(outputs, length_multiple));
  const Dims& taps = apart.run_starts;
  StagedAxis shared{.length = RoundUp(outputs + taps.back() / axis.stride, length_multiple)};
  for (const int64_t pixel : taps) shared.phases = std::max(shared.phases, pixel % axis.stride + 1);
  if (shared.phases > apart.pixels() / shared.length) return apart;

  for (int64_t phase = 0; phase < shared.phases; ++phase) shared.run_starts.push_back(phase);
  for (const int64_t pixel : taps) {
    shared.tap_pixels.push_back(pixel % axis.stride * shared.length + pixel / axis.stride);
  }
  return shared;
}

StagedAxis StagedAxis::WithoutHalo(const ConvAxis& axis, int64_t outputs) {
  StagedAxis staged = For(axis, outputs);
  return staged.length == outputs ? staged : RunPerTap(axis, outputs);
}

DirectPlan::DirectPlan(const ConvGeometry& geometry, DType dtype, Epilogue epilogue, int lanes,
                       int thread_count, bool may_use_winograd)
    : geometry(WithLongRows(geometry)),
      dtype(dtype),
      epilogue(std::move(epilogue)),
      lanes(lanes),
      tile(may_use_winograd && SuitsWinograd(this->geometry) ? Tile::kWinograd
                                                             : ChooseTile(this->geometry)),
      joins_rows(tile != Tile::kWinograd && JoinsRows(this->geometry, lanes)),
      input_size(geometry.batch * geometry.groups * geometry.in_channels * geometry.in_pixels()) {
  ChooseBox(thread_count);
  ListTaps();
  LayOutScratch();
}

double DirectPlan::box_cost() const {
  const double products = static_cast<double>(box.count()) *
                          static_cast<double>(geometry.out_channels * geometry.in_channels) *
                          static_cast<double>(geometry.taps());
  return (0.2 * products + static_cast<double>(staged_pixels())) / lanes;
}

void DirectPlan::SetBox(Extent extent) {
  box = extent;
  boxes = {CeilDiv(geometry.depth.out, box.depth), CeilDiv(geometry.height.out, box.height),
           CeilDiv(geometry.width.out, box.width)};
  depth = StagedAxis::For(geometry.depth, box.depth);
  height = StagedAxis::For(geometry.height, box.height);
  width = joins_rows ? StagedAxis::WithoutHalo(geometry.width, box.width)
                     : StagedAxis::For(geometry.width, box.width, lanes);
}

// Halves the box until it fits. The width goes last, since long rows stream best.
void DirectPlan::ChooseBox(int thread_count) {
  const bool is_light = geometry.in_channels * geometry.depth.taps == 1 && tile_channels() == 1;
  const int64_t budget =
      (is_light ? kLightBoxBytes : kHeavyBoxBytes) / ByteSize(AccumulatorOf(dtype));
  const int64_t row_multiple = tile == Tile::kRows       ? kTileRows
                               : tile == Tile::kWinograd ? kWinogradRows
                                                         : 1;
  const int64_t min_width = kMinRowVectors * lanes;

  // No larger box can fit, and starting here keeps the products below from overflowing.
  SetBox({std::min(geometry.depth.out, budget),
          RoundUp(std::min(geometry.height.out, budget), row_multiple),
          std::min(geometry.width.out, budget)});
  const auto is_too_large = [&] {
    return read_channel_pitch() > budget / geometry.in_channels ||
           (thread_count > 1 && box_count() < int64_t{kBoxesPerThread} * thread_count &&
            box_cost() > 2 * kMinBoxCost);
  };
  while (is_too_large()) {
    Extent smaller = box;
    if (box.depth > 1 && (2 * box.depth > box.height || box.height <= kTileRows)) {
      smaller.depth = Halved(box.depth, 1);
    } else if (box.height > kTileRows || (box.height > row_multiple && box.width >= 2 * min_width &&
                                          geometry.height.taps <= geometry.height.stride)) {
      smaller.height = Halved(box.height, row_multiple);
    } else if (box.width > min_width) {
      smaller.width = Halved(box.width, lanes);
    } else {
      break;
    }
    SetBox(smaller);
  }
}

void DirectPlan::ListTaps() {
  for (const int64_t plane : depth.tap_pixels) {
    for (int64_t channel = 0; channel < geometry.in_channels; ++channel) {
      for (const int64_t column : width.tap_pixels) {
        const int64_t run = column / width.length, pixel = column % width.length;
        const int64_t top =
            channel * channel_pitch() + plane * plane_pitch() + run * run_pitch() + pixel;
        for (const int64_t row : height.tap_pixels) tap_offsets.push_back(top + row * row_pitch());
        if (tile != Tile::kWinograd) continue;
        if (channel == 0) peak_offsets.push_back(top);
        point_offsets.push_back(channel * read_channel_pitch() + plane * read_plane_pitch() +
                                run * read_run_pitch() + pixel);
      }
    }
  }
}

void DirectPlan::LayOutScratch() {
  // The spare lanes of a box that is narrower than a vector read past the last row.
  const auto bytes = [&](int64_t pixels) {
    return RoundUp((pixels + lanes) * ByteSize(AccumulatorOf(dtype)), Device::kAlignment);
  };
  const bool is_winograd = tile == Tile::kWinograd;
  const int64_t slots = box.height * CeilDiv(box.width, lanes);
  const int64_t list = RoundUp(slots * int64_t{sizeof(Slot)}, Device::kAlignment);
  scratch.transformed = is_winograd ? bytes(staged_pixels()) : 0;
  scratch.peaks = scratch.transformed + bytes(geometry.in_channels * read_channel_pitch());
  scratch.slots = scratch.peaks + (is_winograd ? bytes(channel_pitch()) : 0);
  scratch.admitted = scratch.slots + list;
  scratch.rejected = scratch.admitted + (is_winograd ? list : 0);
  scratch.end = scratch.rejected + (is_winograd ? list : 0);
}

}  // namespace opserve::cpu
