// How a row kernel passes over its rows. It takes a block of them at a time, which each pass after
// the first finds in the cache. The rows of a block are independent, so their latencies overlap.
//
// Include it after <hwy/foreach_target.h>; like Highway's headers, it is read once per target.
#if defined(OPSERVE_CPU_ROWS_BLOCK_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CPU_ROWS_BLOCK_INL_H_
#undef OPSERVE_CPU_ROWS_BLOCK_INL_H_
#else
#define OPSERVE_CPU_ROWS_BLOCK_INL_H_
#endif

#include <algorithm>
#include <cmath>

#include "kernels/core/device.h"
#include "kernels/core/shape.h"
#include "kernels/cpu/program/math-inl.h"
#include "kernels/cpu/thread_pool.h"

// For the lambdas that a block calls for each vector.
#define OPSERVE_PER_VECTOR HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE::rows {

using math::All;
using math::Floats;
using math::Tag;

inline constexpr int64_t kWidth = kLanes<Tag>;

// A longer row is cut into segments. Threads share them and yield between them, and adding their
// totals last keeps the rounding error from growing with the row.
inline constexpr int64_t kSegment = 4096;
inline constexpr double kElementNanoseconds = 0.2;  // In one pass.

struct Sum {
  static constexpr float kIdentity = 0;
  static HWY_INLINE Floats Of(Floats a, Floats b) { return hn::Add(a, b); }
  static HWY_INLINE float OfLanes(Floats v) { return hn::ReduceSum(Tag(), v); }
};

// These two may drop a NaN. Every formula also sums its row, which spreads it.
struct Max {
  static constexpr float kIdentity = -INFINITY;
  static HWY_INLINE Floats Of(Floats a, Floats b) { return hn::Max(a, b); }
  static HWY_INLINE float OfLanes(Floats v) { return hn::ReduceMax(Tag(), v); }
};

struct Min {
  static constexpr float kIdentity = INFINITY;
  static HWY_INLINE Floats Of(Floats a, Floats b) { return hn::Min(a, b); }
  static HWY_INLINE float OfLanes(Floats v) { return hn::ReduceMin(Tag(), v); }
};

// A value for each row of a block. As a vector, it has one in each lane.
struct PerRow {
  PerRow() = default;
  HWY_INLINE explicit PerRow(Floats vector) { hn::Store(vector, Tag(), values); }
  HWY_INLINE Floats vector() const { return hn::Load(Tag(), values); }

  HWY_ALIGN float values[kWidth] = {};
};

// The sizes of a block, and of its scratch memory: the kept floats, then a total for each segment.
struct BlockShape {
  BlockShape(int64_t row_size, bool keeps)
      : size(row_size),
        rows(std::clamp<int64_t>(kSegment / 2 / size, 1, kWidth)),
        segments(CeilDiv(size, kSegment)),
        kept_stride(keeps ? RoundUp(size, kWidth) : 0) {}

  int64_t scratch_bytes() const {
    return RoundUp((rows * kept_stride + segments) * int64_t{sizeof(float)}, Device::kAlignment);
  }

  int64_t size, rows, segments, kept_stride;
};

// One vector of a row. Masked accesses are slow, so the last one runs on into the next rows where
// it may: its surplus lanes count for nothing, and those rows are written later.
template <typename T, bool kIsLast>
struct Position {
  HWY_INLINE Floats x() const {
    return kIsLast && HWY_UNLIKELY(reach - index < kWidth) ? Load(input)
                                                           : LoadWide(Tag(), input + index);
  }
  HWY_INLINE void Write(Floats y) const {
    if (kIsLast && HWY_UNLIKELY(reach - index < kWidth))
      return StoreNarrowN(y, Tag(), output + index, size - index);
    StoreNarrow(y, Tag(), output + index);
  }
  // From a vector that is as long as a row.
  HWY_INLINE Floats Load(const T* vector) const {
    return kIsLast ? LoadWideN(Tag(), vector + index, size - index)
                   : LoadWide(Tag(), vector + index);
  }
  // For a later pass, if the block's shape keeps floats.
  HWY_INLINE void Keep(Floats value) const { hn::Store(value, Tag(), floats + index); }
  HWY_INLINE Floats kept() const { return hn::Load(Tag(), floats + index); }

  const T* input;
  T* output;
  float* floats;
  int64_t size, reach;  // The row's elements, and those from its start on that it may touch.
  int64_t index;
};

template <typename T>
class Block {
 public:
  // The first rows of the `rows_left` at `x` and `y`, all of which the caller takes in order.
  Block(const BlockShape& shape, const T* x, T* y, int64_t rows_left, std::byte* scratch,
        ThreadPool& pool)
      : shape_(shape),
        x_(x),
        y_(y),
        rows_left_(rows_left),
        rows_(std::min(shape.rows, rows_left)),
        kept_(reinterpret_cast<float*>(scratch)),
        pool_(pool) {}

  // The first element of each row.
  HWY_INLINE PerRow First() const {
    PerRow first;
    for (int64_t row = 0; row < rows_; ++row)
      first.values[row] = static_cast<float>(x_[row * shape_.size]);
    return first;
  }

  // Combines `term(position, values...)` over each row, with that row's `values` in all lanes.
  template <typename Op, typename Term, typename... Values>
  HWY_INLINE PerRow Fold(Term term, const Values&... values) const {
    PerRow totals;
    if (shape_.segments == 1) {
      for (int64_t row = 0; row < rows_; ++row) {
        totals.values[row] =
            FoldRange<Op>(RowAt(row), shape_.size, term, All(values.values[row])...);
      }
      return totals;
    }
    float* parts = kept_ + shape_.kept_stride;
    ForEachSegment([=, start = RowAt(0)](int64_t begin, int64_t end) HWY_ATTR {
      parts[begin / kSegment] =
          FoldRange<Op>(At<false>(start, begin), end, term, All(values.values[0])...);
    });
    totals.values[0] = FoldPairwise<Op>(parts, shape_.segments);
    return totals;
  }

  // Writes `result(position, values...)` all along each row.
  template <typename Result, typename... Values>
  HWY_INLINE void Write(Result result, const Values&... values) const {
    if (shape_.segments == 1) {
      for (int64_t row = 0; row < rows_; ++row)
        WriteRange(RowAt(row), shape_.size, result, All(values.values[row])...);
      return;
    }
    ForEachSegment([=, start = RowAt(0)](int64_t begin, int64_t end) HWY_ATTR {
      WriteRange(At<false>(start, begin), end, result, All(values.values[0])...);
    });
  }

  // Writes a value of each row, to a vector that starts at this block's.
  HWY_INLINE void Store(Floats per_row, float* to) const { hn::StoreN(per_row, Tag(), to, rows_); }

 private:
  using Start = Position<T, false>;

  HWY_INLINE Start RowAt(int64_t row) const {
    const int64_t size = shape_.size;
    return {x_ + row * size,
            y_ + row * size,
            kept_ + row * shape_.kept_stride,
            size,
            (rows_left_ - row) * size,
            0};
  }

  template <bool kIsLast>
  static HWY_INLINE Position<T, kIsLast> At(const Start& row, int64_t index) {
    return {row.input, row.output, row.floats, row.size, row.reach, index};
  }

  template <typename Op, typename Term, typename... Values>
  static HWY_INLINE float FoldRange(Start start, int64_t end, Term term, Values... values) {
    const auto at = [&](int64_t i)
                        OPSERVE_PER_VECTOR { return term(At<false>(start, i), values...); };
    const Floats identity = All(Op::kIdentity);
    Floats total = identity;
    int64_t i = start.index;
    if (i + 4 * kWidth <= end) {
      Floats b = identity, c = identity, d = identity;
      for (; i + 4 * kWidth <= end; i += 4 * kWidth) {
        total = Op::Of(total, at(i));
        b = Op::Of(b, at(i + kWidth));
        c = Op::Of(c, at(i + 2 * kWidth));
        d = Op::Of(d, at(i + 3 * kWidth));
      }
      total = Op::Of(Op::Of(total, b), Op::Of(c, d));
    }
    for (; i + kWidth <= end; i += kWidth) total = Op::Of(total, at(i));
    if (i < end) {
      const Floats last = term(At<true>(start, i), values...);
      total = Op::Of(total, hn::IfThenElse(hn::FirstN(Tag(), end % kWidth), last, identity));
    }
    return Op::OfLanes(total);
  }

  template <typename Result, typename... Values>
  static HWY_INLINE void WriteRange(Start start, int64_t end, Result result, Values... values) {
    for (; start.index + kWidth <= end; start.index += kWidth)
      start.Write(result(start, values...));
    const Position<T, true> last = At<true>(start, start.index);
    if (last.index < end) last.Write(result(last, values...));
  }

  // In place.
  template <typename Op>
  static HWY_NOINLINE float FoldPairwise(float* parts, int64_t count) {
    for (int64_t step = 1; step < count; step *= 2) {
      for (int64_t i = 0; i + step < count; i += 2 * step) {
        parts[i] = hn::GetLane(Op::Of(All(parts[i]), All(parts[i + step])));
      }
    }
    return parts[0];
  }

  HWY_INLINE void ForEachSegment(absl::FunctionRef<void(int64_t begin, int64_t end)> body) const {
    pool_.ParallelFor(shape_.segments, kSegment * kElementNanoseconds,
                      [body, size = shape_.size](int64_t first, int64_t last, int) {
                        for (int64_t i = first; i < last; ++i)
                          body(i * kSegment, std::min((i + 1) * kSegment, size));
                      });
  }

  const BlockShape shape_;
  const T* x_;
  T* y_;
  int64_t rows_left_, rows_;
  float* kept_;
  ThreadPool& pool_;
};

}  // namespace opserve::cpu::HWY_NAMESPACE::rows
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CPU_ROWS_BLOCK_INL_H_
