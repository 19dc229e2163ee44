#include "kernels/cpu/pool/pool_loops.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pool/pool_loops.cc"
#include <hwy/foreach_target.h>  // Must precede the per-target headers.

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

// Counts through the output's rows: [images, depth, height].
class RowCursor {
 public:
  RowCursor(const PoolPlan& plan, int64_t row)
      : plan_(plan),
        image_(row / plan.height.output_size / plan.depth.output_size),
        z_(row / plan.height.output_size % plan.depth.output_size),
        y_(row % plan.height.output_size),
        depth_(plan.depth.SpanOf(z_)),
        height_(plan.height.SpanOf(y_)) {}

  int64_t planes() const { return depth_.size; }
  int64_t rows() const { return height_.size; }
  int64_t top() const { return height_.begin; }
  bool starts_plane() const { return y_ == 0; }
  double divisor() const {
    return static_cast<double>(depth_.divisor) * static_cast<double>(height_.divisor);
  }
  // The number of the first input row under the window.
  int64_t input_row() const {
    return (image_ * plan_.depth.input_size + depth_.begin) * plan_.height.input_size +
           height_.begin;
  }

  HWY_INLINE void Next() {
    if (++y_ == plan_.height.output_size) {
      y_ = 0;
      if (++z_ == plan_.depth.output_size) {
        z_ = 0;
        ++image_;
      }
      depth_ = plan_.depth.SpanOf(z_);
    }
    height_ = plan_.height.SpanOf(y_);
  }

 private:
  const PoolPlan& plan_;
  int64_t image_, z_, y_;
  PoolSpan depth_, height_;
};

// Runs ahead of a pass through memory. The processor's own prefetching stops at every page, and
// rests while the lines are being pooled.
template <typename T>
class Prefetcher {
 public:
  Prefetcher(const T* data, int64_t size, int64_t lead_bytes)
      : data_(data), size_(size), lead_(lead_bytes / kElementBytes) {}

  // The pass is about to touch elements [begin, end).
  HWY_INLINE void Advance(int64_t begin, int64_t end) {
    const int64_t limit = std::min(std::min(end, begin + lead_) + lead_, size_);
    for (next_ = std::max(next_, begin + lead_); next_ < limit; next_ += 64 / kElementBytes) {
      hwy::Prefetch(data_ + next_);
    }
  }

 private:
  static constexpr int64_t kElementBytes = sizeof(T);

  const T* data_;
  int64_t size_, lead_;
  int64_t next_ = 0;
};

// x86's maximum gives its second operand for a NaN, so there one test serves all three.
template <typename V>
HWY_INLINE V MaxOfThree(V a, V b, V c) {
  if (HWY_TARGET > HWY_SSE2) return MaxOrNan(MaxOrNan(a, b), c);
  const V nan = hn::VecFromMask(hn::DFromV<V>(), hn::IsEitherNaN(a, b));
  return hn::Or(nan, hn::Max(hn::Max(a, b), c));
}

template <typename T, bool kIsMax>
struct Pooler {
  using Lane = Wide<T>;
  using D = hn::ScalableTag<Lane>;
  using V = hn::Vec<D>;
  static constexpr int64_t kN = kLanes<D>;
  static constexpr Lane kNeutral = kIsMax ? -std::numeric_limits<Lane>::infinity() : 0;
  static_assert(2 * kN <= PoolPlan::kSlack);

  static HWY_INLINE V Neutral() { return hn::Set(D(), kNeutral); }
  static HWY_INLINE V Combine(V a, V b) { return kIsMax ? MaxOrNan(a, b) : hn::Add(a, b); }
  static HWY_INLINE V Average(V total, V divisor) {
    return kIsMax ? total : hn::Div(total, divisor);
  }

  // Combines `count` vectors that lie `stride` apart.
  template <typename From>
  static HWY_INLINE V Fold(const From* from, int64_t stride, int64_t count) {
    V total = LoadWide(D(), from);
    int64_t i = 1;
    for (; kIsMax && i + 1 < count; i += 2) {
      total = MaxOfThree(total, LoadWide(D(), from + i * stride),
                         LoadWide(D(), from + (i + 1) * stride));
    }
    for (; i < count; ++i) total = Combine(total, LoadWide(D(), from + i * stride));
    return total;
  }

  // Row-major: vectors run along the width.

  // Combines `rows` rows into a line. The last vector overlaps the one before it.
  template <typename From>
  static HWY_INLINE void FoldRows(const From* from, int64_t width, int64_t rows, Lane* line) {
    const int64_t last = width - kN;
    for (int64_t x = 0; x < last; x += kN) hn::StoreU(Fold(from + x, width, rows), D(), line + x);
    hn::StoreU(Fold(from + last, width, rows), D(), line + last);
  }

  // The same for any depth and width. Lanes past the width become neutral.
  template <typename From>
  static void FoldAnyRows(const PoolPlan& plan, int64_t planes, int64_t rows, const From* from,
                          const From* input_end, Lane* line) {
    const int64_t width = plan.width.input_size, plane = plan.height.input_size * width;
    for (int64_t x = 0; x < width; x += kN) {
      V total = Neutral();
      for (int64_t z = 0; z < planes; ++z) {
        for (int64_t y = 0; y < rows; ++y) {
          total = Combine(total, LoadWideBefore(D(), from + z * plane + y * width + x, input_end));
        }
      }
      const auto inside = hn::FirstN(D(), std::min(kN, width - x));
      hn::StoreU(hn::IfThenElse(inside, total, Neutral()), D(), line + x);
    }
  }

  // One output row in the making.
  struct Row {
    const Lane* line;
    const Lane* column_divisors;
    Lane divisor;
    T* output;
    int64_t width;
    // From `output` to the end of this thread's rows. They are written in order, so a vector may
    // spill into the next.
    int64_t room;

    HWY_INLINE void Store(V total, int64_t x) const {
      const V result =
          Average(total, hn::Mul(hn::Set(D(), divisor), hn::LoadU(D(), column_divisors + x)));
      if (HWY_LIKELY(x + kN <= room)) {
        StoreNarrow(result, D(), output + x);
      } else {
        StoreNarrowN(result, D(), output + x, room - x);
      }
    }
  };

  template <int kStride>
  static HWY_INLINE void Slide(const Row& row, int64_t window) {
    for (int64_t x = 0; x < row.width; x += kN) {
      const Lane* from = row.line + kStride * x;
      V total = Fold(from, 1, window);
      if constexpr (kStride == 2) total = hn::ConcatEven(D(), Fold(from + kN, 1, window), total);
      row.Store(total, x);
    }
  }

  static HWY_INLINE Lane FoldSpan(const Lane* from, int64_t size) {
    Lane total = kNeutral;
    if (size >= 4) {
      const int64_t whole = (size - 1) / kN;
      const auto inside = hn::FirstN(D(), size - whole * kN);
      V v = hn::IfThenElse(inside, hn::LoadU(D(), from + whole * kN), Neutral());
      if (whole > 0) v = Combine(v, Fold(from, kN, whole));
      if (!kIsMax) return hn::ReduceSum(D(), v);
      return hn::AllFalse(D(), hn::IsNaN(v)) ? hn::ReduceMax(D(), v) : NAN;
    }
    for (int64_t i = 0; i < size; ++i) {
      total = kIsMax && !std::isnan(from[i]) ? std::max(total, from[i]) : total + from[i];
    }
    return total;
  }

  // For any window and stride.
  static void FoldSpans(const Row& row, const PoolAxis axis) {
    std::array<Lane, kN> totals{};
    for (int64_t x = 0; x < row.width; x += kN) {
      for (int64_t i = 0; i < std::min(kN, row.width - x); ++i) {
        const PoolSpan span = axis.SpanOf(x + i);
        totals[i] = FoldSpan(row.line + span.begin, span.size);
      }
      row.Store(hn::LoadU(D(), totals.data()), x);
    }
  }

  // Constant counts unroll the commonest windows.
  template <typename From>
  static HWY_INLINE void FoldWindowRows(const PoolPlan& plan, int64_t planes, int64_t rows,
                                        const From* from, const From* input_end, Lane* line) {
    const int64_t width = plan.width.input_size;
    if (width < kN || planes > 1) return FoldAnyRows(plan, planes, rows, from, input_end, line);
    if constexpr (std::is_same_v<T, float>) {
      if (rows == 2) return FoldRows(from, width, 2, line);
      if (rows == 3) return FoldRows(from, width, 3, line);
    }
    FoldRows(from, width, rows, line);
  }

  static HWY_INLINE void PoolLine(const PoolPlan& plan, const Row& row) {
    const int64_t window = plan.width.window;
    if (!plan.slides) return FoldSpans(row, plan.width);
    if constexpr (std::is_same_v<T, float>) {
      if (window == 2 && plan.width.stride == 2) return Slide<2>(row, 2);
      if (window == 3) return plan.width.stride == 2 ? Slide<2>(row, 3) : Slide<1>(row, 3);
      if (window == 5 && plan.width.stride == 1) return Slide<1>(row, 5);
    }
    plan.width.stride == 2 ? Slide<2>(row, window) : Slide<1>(row, window);
  }

  // Several lines are made before the first is read, because a load that straddles two recent
  // stores waits for both to reach the cache.
  template <bool kHasSheet>
  static void RowMajor(const PoolPlan& plan, const std::byte* input_bytes, std::byte* output,
                       int64_t begin, int64_t end, std::byte* scratch) {
    const T* input = reinterpret_cast<const T*>(input_bytes);
    const T* input_end = input + plan.batch * plan.channels * plan.depth.input_size *
                                     plan.height.input_size * plan.width.input_size;
    const int64_t width = plan.width.output_size, pitch = plan.line_pitch;
    Lane* lines = reinterpret_cast<Lane*>(scratch);
    Lane* column_divisors = std::fill_n(lines, plan.line_count * pitch, kNeutral);
    for (int64_t x = 0; !kIsMax && x < width + kN; ++x) {
      column_divisors[x] = x < width ? static_cast<Lane>(plan.width.SpanOf(x).divisor) : 1;
    }

    Lane* const sheet = column_divisors + width + PoolPlan::kSlack;

    Prefetcher reads(input, input_end - input, 6 << 10);
    Prefetcher writes(reinterpret_cast<const T*>(output), end * width, 2 << 10);
    RowCursor reader(plan, begin), writer(plan, begin);
    for (int64_t first = begin; first < end; first += plan.line_count) {
      const int64_t count = std::min(plan.line_count, end - first);
      for (int64_t i = 0; i < count; ++i, reader.Next()) {
        const int64_t row = reader.input_row(), input_width = plan.width.input_size;
        Lane* const line = lines + i * pitch + plan.line_padding;
        if (!kHasSheet) {
          reads.Advance(row * input_width, (row + reader.rows()) * input_width);
          FoldWindowRows(plan, reader.planes(), reader.rows(), input + row * input_width, input_end,
                         line);
          continue;
        }
        const int64_t top = reader.top() * input_width;
        if (first + i == begin || reader.starts_plane()) {
          FoldRows(input + row * input_width - top, plan.sheet_size, reader.planes(), sheet);
        }
        FoldWindowRows<Lane>(plan, 1, reader.rows(), sheet + top, sheet + plan.sheet_size, line);
      }
      for (int64_t i = 0; i < count; ++i) {
        writes.Advance((first + i) * width, (first + i + 1) * width);
        PoolLine(plan, {lines + i * pitch, column_divisors, static_cast<Lane>(writer.divisor()),
                        reinterpret_cast<T*>(output) + (first + i) * width, width,
                        (end - first - i) * width});
        if constexpr (!kIsMax) writer.Next();
      }
    }
  }

  // Channels-last: vectors run along the channels.

  struct Box {
    int64_t planes, rows, columns;
    int64_t plane_stride, row_stride, column_stride;
    Lane divisor;
  };

  // Each row is summed apart, which keeps the sum over a large window accurate.
  template <int kVectors, bool kIsPartial>
  static HWY_INLINE void PoolChannels(const Box& box, const T* from, T* to) {
    const int64_t channels = box.column_stride;
    V totals[kVectors];
#pragma GCC unroll 4
    for (V& total : totals) total = Neutral();
    for (int64_t z = 0; z < box.planes; ++z) {
      for (int64_t y = 0; y < box.rows; ++y) {
        const T* pixel = from + z * box.plane_stride + y * box.row_stride;
        V row[kVectors];
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) row[v] = kIsMax ? totals[v] : Neutral();
        for (int64_t x = 0; x < box.columns; ++x, pixel += channels) {
#pragma GCC unroll 4
          for (int v = 0; v < kVectors; ++v) {
            row[v] = Combine(row[v], kIsPartial ? LoadWideN(D(), pixel, channels)
                                                : LoadWide(D(), pixel + v * kN));
          }
        }
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) totals[v] = kIsMax ? row[v] : Combine(totals[v], row[v]);
      }
    }
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const V result = Average(totals[v], hn::Set(D(), box.divisor));
      kIsPartial ? StoreNarrowN(result, D(), to, channels) : StoreNarrow(result, D(), to + v * kN);
    }
  }

  static HWY_INLINE void PoolPixel(const Box& box, const T* from, T* to) {
    const int64_t channels = box.column_stride;
    if (channels < kN) return PoolChannels<1, true>(box, from, to);
    int64_t c = 0;
    for (; c + 4 * kN <= channels; c += 4 * kN) PoolChannels<4, false>(box, from + c, to + c);
    for (; c < channels; c += kN) {
      const int64_t start = std::min(c, channels - kN);
      PoolChannels<1, false>(box, from + start, to + start);
    }
  }

  static void ChannelsLast(const PoolPlan& plan, const std::byte* input, std::byte* output,
                           int64_t begin, int64_t end, std::byte* /*scratch*/) {
    const int64_t channels = plan.channels, width = plan.width.output_size;
    const int64_t row_stride = plan.width.input_size * channels;
    RowCursor cursor(plan, begin / width);
    for (int64_t pixel = begin, x = begin % width; pixel < end; ++pixel) {
      const PoolSpan span = plan.width.SpanOf(x);
      const Box box{cursor.planes(),
                    cursor.rows(),
                    span.size,
                    plan.height.input_size * row_stride,
                    row_stride,
                    channels,
                    static_cast<Lane>(cursor.divisor() * static_cast<double>(span.divisor))};
      const int64_t offset = cursor.input_row() * row_stride + span.begin * channels;
      PoolPixel(box, reinterpret_cast<const T*>(input) + offset,
                reinterpret_cast<T*>(output) + pixel * channels);
      if (++x == width) {
        x = 0;
        cursor.Next();
      }
    }
  }
};

template <typename T>
PoolLoop LoopOf(const PoolPlan& plan, bool channels_last) {
  const auto loop_of = [&]<typename P>(P) -> PoolLoop {
    if (channels_last) return P::ChannelsLast;
    return plan.sheet_size > 0 ? P::template RowMajor<true> : P::template RowMajor<false>;
  };
  return plan.is_max ? loop_of(Pooler<T, true>()) : loop_of(Pooler<T, false>());
}

PoolLoop SelectPoolLoop(const PoolPlan& plan, bool channels_last) {
  switch (plan.dtype) {
    case DType::kFloat16: return LoopOf<Float16>(plan, channels_last);
    case DType::kBFloat16: return LoopOf<BFloat16>(plan, channels_last);
    case DType::kFloat32: return LoopOf<float>(plan, channels_last);
    default: return LoopOf<double>(plan, channels_last);
  }
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(SelectPoolLoop);

PoolLoop PoolLoopFor(const PoolPlan& plan, bool channels_last) {
  return HWY_DYNAMIC_DISPATCH(SelectPoolLoop)(plan, channels_last);
}

}  // namespace opserve::cpu
#endif
