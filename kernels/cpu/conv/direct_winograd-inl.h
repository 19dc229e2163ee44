// Tile::kWinograd: the direct convolution with half the multiplies, by Winograd's method down the
// columns alone. Vectors still lie along the width, so no lane moves.
//
// Like Highway's headers, it is read once per target.
#if defined(OPSERVE_CPU_CONV_DIRECT_WINOGRAD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CPU_CONV_DIRECT_WINOGRAD_INL_H_
#undef OPSERVE_CPU_CONV_DIRECT_WINOGRAD_INL_H_
#else
#define OPSERVE_CPU_CONV_DIRECT_WINOGRAD_INL_H_
#endif

#include "kernels/cpu/conv/direct_tiles-inl.h"
#include "kernels/cpu/conv/winograd_guard-inl.h"
#include "kernels/cpu/conv/winograd_transforms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {

// Turns each tile's six staged rows into a row for each point. Planes of padding are not staged,
// and what this makes of them is never read.
HWY_NOINLINE inline void TransformRows(const DirectPlan& plan, const float* staged, float* to) {
  const int64_t pitch = plan.row_pitch(), tiles = plan.box.height / kWinogradRows;
  for (const float* const end = staged + plan.staged_pixels(); staged < end;
       staged += plan.run_pitch()) {
    for (int64_t tile = 0; tile < tiles; ++tile, to += kWinogradPoints * pitch) {
      const float* const from = staged + tile * kWinogradRows * pitch;
      for (int64_t pixel = 0; pixel < pitch; pixel += kFloatLanes) {
        FloatVector rows[kWinogradPoints], points[kWinogradPoints];
        OPSERVE_UNROLL
        for (int i = 0; i < kWinogradPoints; ++i)
          rows[i] = hn::Load(Floats(), from + i * pitch + pixel);
        ToPoints(rows, points);
        OPSERVE_UNROLL
        for (int i = 0; i < kWinogradPoints; ++i)
          hn::Store(points[i], Floats(), to + i * pitch + pixel);
      }
    }
  }
}

// For each staged pixel, over the channels. They have the layout of one channel.
HWY_NOINLINE inline void FindPeaks(const DirectPlan& plan, const WinogradGuard& guard,
                                   const float* staged, int32_t* peaks) {
  const Peaks d;
  const int64_t pitch = plan.channel_pitch(), channels = plan.geometry.in_channels;
  for (int64_t pixel = 0; pixel < pitch; pixel += kFloatLanes) {
    PeakVector plain = hn::Zero(d), discounted = plain;
    for (int64_t i = 0; i < channels; ++i) {
      const PeakVector peak = LoadPeaks(staged + i * pitch + pixel);
      plain = hn::Max(plain, peak);
      discounted = hn::Max(discounted, hn::Sub(peak, hn::Set(d, guard.discounts()[i])));
    }
    hn::Store(PixelPeak(d, guard, plain, discounted), d, peaks + pixel);
  }
}

// Whether the guard rejects any of `lanes` tiles side by side, whose outputs start at `first_row`.
// `peaks` is at their first pixel.
HWY_INLINE bool RejectsAny(const WinogradGuard& guard, const int32_t* peaks,
                           std::span<const int64_t> offsets, int64_t pitch, const ConvAxis& height,
                           int64_t first_row, int64_t lanes) {
  const Peaks d;
  PeakVector of_row[kWinogradPoints];
  OPSERVE_UNROLL
  for (PeakVector& peak : of_row) peak = hn::Zero(d);
  for (const int64_t offset : offsets) {
    OPSERVE_UNROLL
    for (int i = 0; i < kWinogradPoints; ++i)
      of_row[i] = hn::Max(of_row[i], hn::LoadU(d, peaks + offset + i * pitch));
  }
  PeakVector highest = hn::Zero(d), lowest = hn::Set(d, INT32_MAX);
  OPSERVE_UNROLL
  for (int i = 0; i < kWinogradPoints; ++i) {
    highest = hn::Max(highest, of_row[i]);
    const bool is_read = first_row + i < height.out + 2;
    if (is_read && !IsExcusedRow(height.origin(first_row) + i, height.in)) {
      lowest = hn::Min(lowest, of_row[i]);
    }
  }
  return !hn::AllFalse(d, hn::And(hn::FirstN(d, lanes), Rejects(d, guard, highest, lowest)));
}

// Slots are of tiles, and the weights hold each point's taps in turn.
HWY_NOINLINE HWY_FLATTEN inline void ConvolvePoints(const PlaneWork<float>& work,
                                                    const ConvOutput<float>& output) {
  constexpr int kVectors = kChannelTileVectors, kSums = kTileChannels * kVectors;
  const int64_t slot_count = work.slot_count;
  const int64_t row_pitch = work.output_row_pitch, channel_pitch = work.output_channel_pitch;
  for (int64_t first = 0; first < slot_count; first += kVectors) {
    FloatVector at_points[kSums][kWinogradPoints];
    for (int point = 0; point < kWinogradPoints; ++point) {
      // Tiles store down the columns, which no hardware prefetcher follows.
      for (int64_t i = 0; point < kWinogradRows && i < kVectors && first + i < slot_count; ++i) {
        const int64_t place = work.output + work.slots[first + i].output + point * row_pitch;
        OPSERVE_UNROLL
        for (int channel = 0; channel < kTileChannels; ++channel) {
          Prefetch<1>(output.address(place + channel * channel_pitch));
        }
      }
      FloatVector sums[kSums];
      OPSERVE_UNROLL
      for (FloatVector& sum : sums) sum = hn::Zero(Floats());
      AddTaps<kTileChannels, kVectors>(work, work.staged + point * work.row_pitch,
                                       work.weights + point * work.point_weights, first, slot_count,
                                       sums);
      OPSERVE_UNROLL
      for (int i = 0; i < kSums; ++i) at_points[i][point] = sums[i];
    }

    for (int64_t i = 0; i < kVectors && first + i < slot_count; ++i) {
      const int64_t pixel = work.slots[first + i].output;
      const int64_t rows = std::min<int64_t>(kWinogradRows, work.rows - work.slots[first + i].row);
      FloatVector sums[kWinogradRows * kTileChannels];
      OPSERVE_UNROLL
      for (int channel = 0; channel < kTileChannels; ++channel) {
        FloatVector column[kWinogradRows];
        FromPoints(at_points[int64_t{channel} * kVectors + i], column);
        OPSERVE_UNROLL
        for (int row = 0; row < kWinogradRows; ++row) {
          sums[channel * kWinogradRows + row] =
              hn::Add(column[row], hn::Set(Floats(), work.bias[channel]));
        }
      }
      const auto place = [&](int n) {
        return work.output + pixel + n / kWinogradRows * channel_pitch +
               n % kWinogradRows * row_pitch;
      };
      if (rows == kWinogradRows) {
        output.Write(sums, work.channels * kWinogradRows, work.lanes, place);
        continue;
      }
      OPSERVE_UNROLL
      for (int n = 0; n < kWinogradRows * kTileChannels; n += kWinogradRows) {
        FloatVector column[] = {sums[n], sums[n + 1], sums[n + 2]};
        if (n < work.channels * kWinogradRows) {
          output.Write(column, rows, work.lanes, [&](int row) { return place(n + row); });
        }
      }
    }
  }
}

}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CPU_CONV_DIRECT_WINOGRAD_INL_H_
