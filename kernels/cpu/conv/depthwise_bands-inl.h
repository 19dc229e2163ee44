// The loops of the depthwise kernel. Each covers a band: some whole rows of one plane. Loads stray
// beyond a row, where masks clear them, and stores are whole vectors, so a row that is narrower
// than one overhangs into the next.
//
// Like Highway's headers, it is read once per target.
#if defined(OPSERVE_CPU_CONV_DEPTHWISE_BANDS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CPU_CONV_DEPTHWISE_BANDS_INL_H_
#undef OPSERVE_CPU_CONV_DEPTHWISE_BANDS_INL_H_
#else
#define OPSERVE_CPU_CONV_DEPTHWISE_BANDS_INL_H_
#endif

#include <array>
#include <vector>

#include "kernels/cpu/conv/depthwise.h"
#include "kernels/cpu/conv/output-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE::depthwise {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;

struct Band {
  const float* x;  // Its first row that is not padding.
  int64_t x_rows;
  int64_t top;  // The row under the first tap, counted from `x`. It is not positive.
  float* y;
  int64_t y_rows;
  const float* weights;
  float bias;
  const uint32_t* masks;  // From PixelMasks.
  // Where the next band reads and writes, for prefetching.
  const std::byte *next_x, *next_y;
};

// A row's last vector moves back to overlap the one before.
HWY_INLINE int64_t StripColumn(int64_t start, const ConvAxis& columns) {
  return std::max<int64_t>(0, std::min(start, columns.out - kLanes<D>));
}

// What the three taps of a window's row read, for a vector of outputs.
struct Taps {
  V left, middle, right;
};

template <int kStride>
HWY_INLINE Taps LoadTaps(const float* from) {
  const D d;
  if constexpr (kStride == 1) {
    return {hn::LoadU(d, from), hn::LoadU(d, from + 1), hn::LoadU(d, from + 2)};
  } else {
    Taps taps;
    V unused;
    hn::LoadInterleaved2(d, from, taps.left, taps.middle);
    hn::LoadInterleaved2(d, from + 2, taps.right, unused);
    return taps;
  }
}

HWY_INLINE V FirstRow(const Taps& x, const Taps& weights) {
  const V sum = hn::MulAdd(x.middle, weights.middle, hn::Mul(x.left, weights.left));
  return hn::MulAdd(x.right, weights.right, sum);
}

HWY_INLINE V AddRow(const Taps& x, const Taps& weights, V sum) {
  sum = hn::MulAdd(x.left, weights.left, sum);
  sum = hn::MulAdd(x.middle, weights.middle, sum);
  return hn::MulAdd(x.right, weights.right, sum);
}

// For 3x3 windows. A strip, one vector wide, rolls down the rows with the weights and the
// unfinished sums in registers, so it loads each row once.
template <int kStride, bool kClamps>
HWY_NOINLINE void RollBand(Band band, const ConvGeometry& g, const ConvOutput<float> output) {
  constexpr int kTaps = 3;
  const ConvAxis columns = g.width;
  const D d;
  Taps weights[kTaps];
  OPSERVE_UNROLL
  for (int64_t row = 0; row < kTaps; ++row) {
    const float* const w = band.weights + row * kTaps;
    weights[row] = {hn::Set(d, w[0]), hn::Set(d, w[1]), hn::Set(d, w[2])};
  }
  const V bias = hn::Set(d, band.bias);
  const int64_t step_bytes = kLanes<D> * output.element_bytes();

  for (int64_t start = 0; start < columns.out; start += kLanes<D>) {
    const int64_t column = StripColumn(start, columns), left = column * kStride - columns.pad;
    const V has_left = InsideRow<kStride>(d, left, columns.in);
    const V has_right = InsideRow<kStride>(d, left + 2, columns.in);

    int64_t row = band.top;
    const float* from = band.x + (row * columns.in + left);
    const auto next_row = [&]() HWY_ATTR {
      Taps taps{hn::Zero(d), hn::Zero(d), hn::Zero(d)};
      if (static_cast<uint64_t>(row) < static_cast<uint64_t>(band.x_rows)) [[likely]] {
        taps = LoadTaps<kStride>(from);
        taps.left = hn::And(taps.left, has_left);
        taps.right = hn::And(taps.right, has_right);
      }
      ++row;
      from += columns.in;
      return taps;
    };

    V sum = FirstRow(next_row(), weights[0]);
    [[maybe_unused]] V next_sum = sum;
    if constexpr (kStride == 1) {
      const Taps x = next_row();
      sum = AddRow(x, weights[1], sum);
      next_sum = FirstRow(x, weights[0]);
    }
    float* to = band.y + column;
    for (int64_t i = 0; i < band.y_rows; ++i, to += columns.out) {
      Prefetch<sizeof(V) * kStride * kStride>(band.next_x);
      Prefetch<sizeof(V)>(band.next_y);
      band.next_x += step_bytes * kStride * kStride;
      band.next_y += step_bytes;

      if constexpr (kStride == 2) sum = AddRow(next_row(), weights[1], sum);
      const Taps x = next_row();
      const V y = hn::Add(AddRow(x, weights[2], sum), bias);
      hn::StoreU(kClamps ? output.activator().Clamped(y) : y, d, to);
      if constexpr (kStride == 1) {
        sum = AddRow(x, weights[1], next_sum);
        next_sum = FirstRow(x, weights[0]);
      } else {
        sum = FirstRow(x, weights[0]);
      }
    }
  }
}

// Which pixels under each strip of a row its windows hold: all ones for those, and else zeros.
inline std::vector<uint32_t> PixelMasks(const ConvAxis& columns) {
  std::vector<uint32_t> masks;
  for (int64_t start = 0; start < columns.out; start += kLanes<D>) {
    const int64_t left = columns.origin(StripColumn(start, columns));
    for (int64_t i = 0; i < columns.stride * kLanes<D>; ++i) {
      masks.push_back(i % columns.stride < columns.taps && columns.contains(left + i) ? ~0u : 0);
    }
  }
  return masks;
}

// Lane `i` of the result is the sum of the `i`th run of kStride lanes in `v`.
template <int kStride>
HWY_INLINE V SumRuns(const V (&v)[kStride]) {
  const D d;
  if constexpr (kStride == 3) {
    HWY_ALIGN float pixels[kStride * kLanes<D>];
    OPSERVE_UNROLL
    for (int i = 0; i < kStride; ++i) hn::Store(v[i], d, pixels + i * kLanes<D>);
    V phases[kStride];
    LoadPhases(d, pixels, phases);
    return hn::Add(hn::Add(phases[0], phases[1]), phases[2]);
  } else {
    // Sums within blocks of four lanes are the cheapest, and one shuffle puts them in order.
    static constexpr auto kOrder = [] {
      constexpr int kPerVector = kLanes<D> / kStride, kPerBlock = 4 / kStride;
      std::array<int32_t, kLanes<D>> order{};
      for (int i = 0; i < kLanes<D>; ++i) {
        order[i] = i % kPerVector / kPerBlock * 4 + i / kPerVector * kPerBlock + i % kPerBlock;
      }
      return order;
    }();
    V sums = hn::PairwiseAdd128(d, v[0], v[1]);
    if constexpr (kStride == 4)
      sums = hn::PairwiseAdd128(d, sums, hn::PairwiseAdd128(d, v[2], v[3]));
    return hn::TableLookupLanes(sums, hn::SetTableIndices(d, kOrder.data()));
  }
}

// For windows that are no wider than their stride, so that each pixel of a row is read at most
// once. It touches only the rows that windows hold. Pixels are multiplied in place, by weights that
// repeat along the vector, so the shuffles are paid once for a window and not for each of its rows.
template <int kStride, bool kClamps>
HWY_NOINLINE void SkipBand(Band band, const ConvGeometry& g, const ConvOutput<float> output) {
  const D d;
  const ConvAxis rows = g.height, columns = g.width;
  const V bias = hn::Set(d, band.bias);
  const int64_t element_bytes = output.element_bytes();

  constexpr int kPatterns = kLanes<D> % kStride == 0 ? 1 : kStride;
  static constexpr auto kPhases = [] {
    std::array<int32_t, kPatterns * kLanes<D>> phases{};
    for (size_t i = 0; i < phases.size(); ++i) phases[i] = i % kStride;
    return phases;
  }();
  V weights[kMaxDepthwiseRows][kPatterns];
  for (int64_t tap = 0; tap < rows.taps; ++tap) {
    const V row = hn::LoadN(d, band.weights + tap * columns.taps, columns.taps);
    OPSERVE_UNROLL
    for (int j = 0; j < kPatterns; ++j) {
      weights[tap][j] = hn::TableLookupLanes(row, hn::SetTableIndices(d, &kPhases[j * kLanes<D>]));
    }
  }

  for (int64_t i = 0; i < band.y_rows; ++i) {
    const int64_t top = band.top + i * rows.stride;
    const int64_t first_tap = std::max<int64_t>(0, -top);
    const int64_t end_tap = std::min(rows.taps, band.x_rows - top);
    const int64_t first_pixel = (top + first_tap) * columns.in - columns.pad;
    const uint32_t* masks = band.masks;
    // A window's rows are contiguous, and are fetched in order.
    const std::byte* next_x = band.next_x + first_pixel * element_bytes;
    for (int64_t start = 0; start < columns.out; start += kLanes<D>, masks += kStride * kLanes<D>) {
      const int64_t column = StripColumn(start, columns);
      const float* x = band.x + first_pixel + column * kStride;
      V sums[kStride];
      OPSERVE_UNROLL
      for (V& sum : sums) sum = hn::Zero(d);
      for (int64_t tap = first_tap; tap < end_tap; ++tap, x += columns.in) {
        Prefetch<kStride * sizeof(V)>(next_x);
        next_x += kStride * kLanes<D> * element_bytes;
        OPSERVE_UNROLL
        for (int j = 0; j < kStride; ++j) {
          sums[j] =
              hn::MulAdd(hn::LoadU(d, x + j * kLanes<D>), weights[tap][j % kPatterns], sums[j]);
        }
      }
      OPSERVE_UNROLL
      for (int j = 0; j < kStride; ++j) {
        const auto mask = hn::LoadU(hn::RebindToUnsigned<D>(), masks + j * kLanes<D>);
        sums[j] = hn::And(sums[j], hn::BitCast(d, mask));
      }
      const V y = hn::Add(SumRuns(sums), bias);
      const int64_t place = i * columns.out + column;
      Prefetch<sizeof(V)>(band.next_y + place * element_bytes);
      hn::StoreU(kClamps ? output.activator().Clamped(y) : y, d, band.y + place);
    }
  }
}

using BandFunction = void (*)(Band, const ConvGeometry&, ConvOutput<float>);

template <bool kClamps>
BandFunction BandFunctionFor(const ConvAxis& columns) {
  if (columns.taps > columns.stride) {
    return columns.stride == 1 ? RollBand<1, kClamps> : RollBand<2, kClamps>;
  }
  static constexpr BandFunction kByStride[] = {SkipBand<2, kClamps>, SkipBand<3, kClamps>,
                                               SkipBand<kMaxDepthwiseStride, kClamps>};
  return kByStride[columns.stride - 2];
}

}  // namespace opserve::cpu::HWY_NAMESPACE::depthwise
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CPU_CONV_DEPTHWISE_BANDS_INL_H_
