// Rows that are too short to fill vectors are transposed, so that each lane takes one.
//
// Include it after <hwy/foreach_target.h>; like Highway's headers, it is read once per target.
#if defined(OPSERVE_CPU_ROWS_TRANSPOSED_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CPU_ROWS_TRANSPOSED_INL_H_
#undef OPSERVE_CPU_ROWS_TRANSPOSED_INL_H_
#else
#define OPSERVE_CPU_ROWS_TRANSPOSED_INL_H_
#endif

#include "kernels/cpu/rows/block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE::rows {

template <typename T>
class TransposedTile {
 public:
  static constexpr int64_t kMaxSize = 23;
  static constexpr int64_t kRows = 64;

  // Up to kWidth of its rows, with the interface of a Block. It works in place.
  struct Lanes {
    struct Column {
      HWY_INLINE Floats x() const { return hn::Load(Tag(), values); }
      HWY_INLINE Floats Load(const T* vector) const {
        return All(static_cast<float>(vector[index]));
      }
      HWY_INLINE void Keep(Floats value) const { hn::Store(value, Tag(), values); }
      HWY_INLINE Floats kept() const { return x(); }

      float* values;
      int64_t index;
    };

    HWY_INLINE Column at(int64_t index) const { return {columns + index * kRows, index}; }
    HWY_INLINE PerRow First() const { return PerRow(at(0).x()); }

    template <typename Op, typename Term, typename... Values>
    HWY_INLINE PerRow Fold(Term term, const Values&... values) const {
      Floats total = term(at(0), values.vector()...);
      for (int64_t i = 1; i < size; ++i) total = Op::Of(total, term(at(i), values.vector()...));
      return PerRow(total);
    }

    template <typename Result, typename... Values>
    HWY_INLINE void Write(Result result, const Values&... values) const {
      for (int64_t i = 0; i < size; ++i) at(i).Keep(result(at(i), values.vector()...));
    }

    HWY_INLINE void Store(Floats per_row, float* to) const { hn::StoreN(per_row, Tag(), to, rows); }

    float* columns;
    int64_t size, rows;
  };

  // Reads the first rows of the `rows_left` at `x`.
  HWY_INLINE TransposedTile(const T* x, int64_t size, int64_t rows_left)
      : size_(size), rows_(std::min(kRows, rows_left)) {
    const int64_t count = rows_ * size, padded_rows = RoundUp(rows_, kWidth);
    for (int64_t i = 0; i < padded_rows * size; i += kWidth) {
      hn::Store(i < count ? LoadWideBefore(Tag(), x + i, x + count) : All(0), Tag(),
                row_major_ + i);
    }
    ForEachElement(
        [this](int64_t by_row, int64_t by_column) { columns_[by_column] = row_major_[by_row]; });
  }

  int64_t rows() const { return rows_; }
  HWY_INLINE Lanes LanesFrom(int64_t row) {
    return {columns_ + row, size_, std::min(kWidth, rows_ - row)};
  }

  HWY_INLINE void WriteTo(T* y) {
    ForEachElement(
        [this](int64_t by_row, int64_t by_column) { row_major_[by_row] = columns_[by_column]; });
    const int64_t count = rows_ * size_;
    int64_t i = 0;
    for (; i + kWidth <= count; i += kWidth)
      StoreNarrow(hn::Load(Tag(), row_major_ + i), Tag(), y + i);
    if (i < count) StoreNarrowN(hn::Load(Tag(), row_major_ + i), Tag(), y + i, count - i);
  }

 private:
  // Gives its offset in each of the two orders.
  template <typename Visit>
  HWY_INLINE void ForEachElement(Visit visit) const {
    const int64_t size = size_, rows = rows_;
    for (int64_t first = 0; first < rows; first += kWidth) {
      for (int64_t i = 0; i < size; ++i) {
        OPSERVE_UNROLL
        for (int64_t lane = 0; lane < kWidth; ++lane)
          visit((first + lane) * size + i, i * kRows + first + lane);
      }
    }
  }

  HWY_ALIGN float row_major_[kRows * kMaxSize];
  HWY_ALIGN float columns_[kMaxSize * kRows];
  int64_t size_, rows_;
};

}  // namespace opserve::cpu::HWY_NAMESPACE::rows
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CPU_ROWS_TRANSPOSED_INL_H_
