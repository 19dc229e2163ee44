// The register tiles of the direct convolution. Each function covers one plane of a staged box.
//
// Like Highway's headers, it is read once per target.
#if defined(OPSERVE_CPU_CONV_DIRECT_TILES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CPU_CONV_DIRECT_TILES_INL_H_
#undef OPSERVE_CPU_CONV_DIRECT_TILES_INL_H_
#else
#define OPSERVE_CPU_CONV_DIRECT_TILES_INL_H_
#endif

#include "kernels/cpu/conv/direct_plan.h"
#include "kernels/cpu/conv/output-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {

// The work of one output plane of a box, for the output channels of one tile.
template <typename T>
struct PlaneWork {
  const T* staged = nullptr;
  int64_t row_pitch = 0;
  // The taps that are not in a plane of padding, and their packed weights.
  std::span<const int64_t> tap_offsets;
  const T* weights = nullptr;
  int64_t point_weights = 0;  // With Tile::kWinograd, from one point's to the next's.
  T bias[kTileChannels] = {};

  // The vectors of the box, row by row. Each has `lanes` outputs.
  const Slot* slots = nullptr;
  int64_t slot_count = 0, rows = 0, slots_per_row = 0, lanes = 0;

  int64_t channels = 0;  // Those of the tile that exist.
  // In elements of the output.
  int64_t output = 0, output_row_pitch = 0, output_channel_pitch = 0;
};

// With as many sums as leave a register for each vector of input, and one for a weight.
inline constexpr int kChannelTileVectors = HWY_TARGET <= HWY_AVX3 ? 6 : 3;
inline constexpr int kVectorTileVectors = 8;

// For the slots from `first` on. A last tile repeats the last slot.
template <int kChannels, int kVectors, typename T, typename V>
HWY_INLINE void AddTaps(const PlaneWork<T>& work, const T* staged, const T* weights, int64_t first,
                        int64_t slot_count, V (&sums)[kChannels * kVectors]) {
  const hn::ScalableTag<T> d;
  const T* pixels[kVectors];
  OPSERVE_UNROLL
  for (int i = 0; i < kVectors; ++i)
    pixels[i] = staged + work.slots[std::min(first + i, slot_count - 1)].staged;
  for (const int64_t offset : work.tap_offsets) {
    V x[kVectors];
    OPSERVE_UNROLL
    for (int i = 0; i < kVectors; ++i) x[i] = hn::LoadU(d, pixels[i] + offset);
    OPSERVE_UNROLL
    for (int channel = 0; channel < kChannels; ++channel) {
      const V weight = hn::Set(d, *weights++);
      OPSERVE_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        sums[channel * kVectors + i] = hn::MulAdd(x[i], weight, sums[channel * kVectors + i]);
      }
    }
  }
}

// Tile::kChannels and Tile::kVectors.
template <typename T, int kChannels, int kVectors>
HWY_NOINLINE void ConvolveSlots(const PlaneWork<T>& work, const ConvOutput<T>& output) {
  const hn::ScalableTag<T> d;
  const int64_t slot_count = work.slot_count;
  for (int64_t first = 0; first < slot_count; first += kVectors) {
    hn::Vec<decltype(d)> sums[kChannels * kVectors];
    OPSERVE_UNROLL
    for (auto& sum : sums) sum = hn::Zero(d);
    AddTaps<kChannels, kVectors>(work, work.staged, work.weights, first, slot_count, sums);
    OPSERVE_UNROLL
    for (int i = 0; i < kChannels * kVectors; ++i)
      sums[i] = hn::Add(sums[i], hn::Set(d, work.bias[i / kVectors]));

    int64_t places[kVectors];
    OPSERVE_UNROLL
    for (int i = 0; i < kVectors; ++i)
      places[i] = work.output + work.slots[std::min(first + i, slot_count - 1)].output;
    const int64_t channel_pitch = work.output_channel_pitch;
    output.Write(sums, work.channels * kVectors, work.lanes,
                 [&](int i) { return places[i % kVectors] + i / kVectors * channel_pitch; });
  }
}

// Adds one column of kTaps taps to a tile of rows. Each pass takes every kTaps-th input row, and
// so adds to each sum once: neighbouring rows would make the additions wait for one another.
template <int kTaps, typename T, typename V>
HWY_INLINE void AddColumn(const T* pixels, int64_t pitch, const T* column, V (&sums)[kTileRows]) {
  const hn::ScalableTag<T> d;
  V weights[kTaps];
  OPSERVE_UNROLL
  for (int tap = 0; tap < kTaps; ++tap) weights[tap] = hn::Set(d, column[tap]);
  OPSERVE_UNROLL
  for (int pass = 0; pass < kTaps; ++pass, pixels += pitch) {
    const T* from = pixels;
    OPSERVE_UNROLL
    for (int row = pass; row < kTileRows + kTaps - 1; row += kTaps, from += kTaps * pitch) {
      const V x = hn::LoadU(d, from);
      OPSERVE_UNROLL
      for (int tap = 0; tap < kTaps; ++tap) {
        const int i = row - tap;
        if (i >= 0 && i < kTileRows) sums[i] = hn::MulAdd(x, weights[tap], sums[i]);
      }
    }
  }
}

// Tile::kRows, for windows of kTaps rows. The box has staged rows for whole tiles.
template <typename T, int kTaps>
HWY_NOINLINE void ConvolveRows(const PlaneWork<T>& work, const ConvOutput<T>& output) {
  const hn::ScalableTag<T> d;
  using V = hn::Vec<decltype(d)>;
  const int64_t output_pitch = work.output_row_pitch;
  for (int64_t row = 0; row < work.rows; row += kTileRows) {
    // Tiles store down the columns, which no hardware prefetcher follows.
    const std::byte* next_output = output.address(work.output + (row + kTileRows) * output_pitch);
    for (const Slot& slot : std::span(work.slots + row * work.slots_per_row, work.slots_per_row)) {
      Prefetch<kTileRows * sizeof(V)>(next_output);
      next_output += output.element_bytes() * kTileRows * kLanes<decltype(d)>;

      V sums[kTileRows];
      OPSERVE_UNROLL
      for (V& sum : sums) sum = hn::Zero(d);
      for (size_t tap = 0; tap < work.tap_offsets.size(); tap += kTaps) {
        AddColumn<kTaps>(work.staged + slot.staged + work.tap_offsets[tap], work.row_pitch,
                         work.weights + tap, sums);
      }
      OPSERVE_UNROLL
      for (V& sum : sums) sum = hn::Add(sum, hn::Set(d, work.bias[0]));
      const int64_t place = work.output + slot.output;
      output.Write(sums, work.rows - row, work.lanes,
                   [&](int i) { return place + i * output_pitch; });
    }
  }
}

}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CPU_CONV_DIRECT_TILES_INL_H_
