#include "kernels/cpu/copy/copy_tile.h"

#include <algorithm>
#include <cstring>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/copy/copy_tile.cc"
#include <hwy/foreach_target.h>  // Must precede the per-target headers.

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

// Wider vectors would move memory no faster, and would suit fewer tiles.
template <typename T>
using WideTag = hn::CappedTag<T, 32 / sizeof(T)>;
template <typename T>
using BlockTag = hn::Full128<T>;

// A tile of bit patterns. Each row of `to` is contiguous, except in CopyElements.
template <typename T>
struct Copy {
  const T* from;
  T* to;
  TileStrides source, target;
  int64_t rows, columns;

  Copy Flipped() const {
    return {from, to, {source.column, source.row}, {target.column, target.row}, columns, rows};
  }
};

template <typename T>
void CopyElements(const Copy<T> c) {
  for (int64_t row = 0; row < c.rows; ++row) {
    const T* from = c.from + row * c.source.row;
    T* to = c.to + row * c.target.row;
#pragma GCC unroll 4
    for (int64_t i = 0; i < c.columns; ++i) {
      std::memcpy(to + i * c.target.column, from + i * c.source.column, sizeof(T));
    }
  }
}

// Here and below, the last vector of a row overlaps the one before it, so there is no tail.
template <typename D, typename T>
void CopyRows(D d, const Copy<T> c) {
  const int64_t last = c.columns - kLanes<D>;
  for (int64_t row = 0; row < c.rows; ++row) {
    const T* from = c.from + row * c.source.row;
    T* to = c.to + row * c.target.row;
    for (int64_t i = 0; i < last; i += kLanes<D>) hn::StoreU(hn::LoadU(d, from + i), d, to + i);
    hn::StoreU(hn::LoadU(d, from + last), d, to + last);
  }
}

// The upper load starts one element early, so that it ends on the last one wanted.
template <typename D, typename T>
void CopyEveryOther(D d, const Copy<T> c) {
  for (int64_t row = 0; row < c.rows; ++row) {
    for (int64_t i = 0; i < c.columns; i += kLanes<D>) {
      const int64_t column = std::min(i, c.columns - kLanes<D>);
      const T* from = c.from + row * c.source.row + 2 * column;
      const auto upper = hn::DupOdd(hn::LoadU(d, from + kLanes<D> - 1));
      hn::StoreU(hn::ConcatEven(d, upper, hn::LoadU(d, from)), d,
                 c.to + row * c.target.row + column);
    }
  }
}

template <typename D, typename T>
void FillRows(D d, const Copy<T> c) {
  const int64_t last = c.columns - kLanes<D>;
  for (int64_t row = 0; row < c.rows; ++row) {
    T element;
    std::memcpy(&element, c.from + row * c.source.row, sizeof(T));
    const auto v = hn::Set(d, element);
    T* to = c.to + row * c.target.row;
    for (int64_t i = 0; i < last; i += kLanes<D>) hn::StoreU(v, d, to + i);
    hn::StoreU(v, d, to + last);
  }
}

// Transposes a square within each 128-bit block, where shuffles are cheapest. The loads put the
// next square into the upper block, so each result is one run of the target.
template <typename D, typename T>
HWY_INLINE void TransposeSquares(D d, const T* from, int64_t from_stride, T* to,
                                 int64_t to_stride) {
  constexpr int64_t kSide = kLanes<BlockTag<T>>;
  hn::Vec<D> v[kSide];
#pragma GCC unroll 16
  for (int64_t i = 0; i < kSide; ++i) {
    const auto lower = hn::LoadU(BlockTag<T>(), from + i * from_stride);
    if constexpr (kLanes<D> == kSide) {
      v[i] = lower;
    } else {
      v[i] = hn::Combine(d, hn::LoadU(BlockTag<T>(), from + (kSide + i) * from_stride), lower);
    }
  }
#pragma GCC unroll 4
  for (int64_t done = 1; done < kSide; done *= 2) {
    hn::Vec<D> shuffled[kSide];
#pragma GCC unroll 8
    for (int64_t i = 0; i < kSide / 2; ++i) {
      shuffled[2 * i] = hn::InterleaveLower(d, v[i], v[i + kSide / 2]);
      shuffled[2 * i + 1] = hn::InterleaveUpper(d, v[i], v[i + kSide / 2]);
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < kSide; ++i) v[i] = shuffled[i];
  }
#pragma GCC unroll 16
  for (int64_t i = 0; i < kSide; ++i) hn::StoreU(v[i], d, to + i * to_stride);
}

template <typename D, typename T>
void TransposeDirectly(D d, const Copy<T> c) {
  constexpr int64_t kSide = kLanes<BlockTag<T>>;
  for (int64_t r = 0; r < c.rows; r += kSide) {
    const int64_t row = std::min(r, c.rows - kSide);
    for (int64_t i = 0; i < c.columns; i += kLanes<D>) {
      const int64_t column = std::min(i, c.columns - kLanes<D>);
      TransposeSquares(d, c.from + row + column * c.source.column, c.source.column,
                       c.to + row * c.target.row + column, c.target.row);
    }
  }
}

// Runs of the source that lie a multiple of 512 bytes apart compete for a few sets of L1, and evict
// each other before they are used up. So whole cache lines of them go through a dense buffer.
template <typename D, typename T>
void Transpose(D d, const Copy<T>& c) {
  constexpr int64_t kLine = 64 / sizeof(T), kMaxColumns = 128;
  if (c.source.column % (8 * kLine) != 0 || c.rows < kLine || c.columns > kMaxColumns) {
    return TransposeDirectly(d, c);
  }
  alignas(64) T buffer[kMaxColumns * kLine];
  for (int64_t r = 0; r < c.rows; r += kLine) {
    const int64_t row = std::min(r, c.rows - kLine);
    for (int64_t i = 0; i < c.columns; ++i) {
      std::memcpy(buffer + i * kLine, c.from + row + i * c.source.column, 64);
    }
    TransposeDirectly(
        d, Copy<T>{buffer, c.to + row * c.target.row, {1, kLine}, c.target, kLine, c.columns});
  }
}

// Two or three runs of the source become the columns of a dense target.
template <int kRuns, typename D, typename T>
void Interleave(D d, const Copy<T> c) {
  for (int64_t next = 0; next < c.rows; next += kLanes<D>) {
    const int64_t row = std::min(next, c.rows - kLanes<D>);
    const auto run = [&](int i)
                         HWY_ATTR { return hn::LoadU(d, c.from + i * c.source.column + row); };
    if constexpr (kRuns == 2) hn::StoreInterleaved2(run(0), run(1), d, c.to + 2 * row);
    if constexpr (kRuns == 3) hn::StoreInterleaved3(run(0), run(1), run(2), d, c.to + 3 * row);
  }
}

// The reverse.
template <int kRuns, typename D, typename T>
void Deinterleave(D d, const Copy<T> c) {
  for (int64_t next = 0; next < c.columns; next += kLanes<D>) {
    const int64_t column = std::min(next, c.columns - kLanes<D>);
    hn::Vec<D> runs[3];
    if constexpr (kRuns == 2) hn::LoadInterleaved2(d, c.from + 2 * column, runs[0], runs[1]);
    if constexpr (kRuns == 3)
      hn::LoadInterleaved3(d, c.from + 3 * column, runs[0], runs[1], runs[2]);
    OPSERVE_UNROLL
    for (int i = 0; i < kRuns; ++i) hn::StoreU(runs[i], d, c.to + i * c.target.row + column);
  }
}

// False unless the tile is a transpose that is too narrow for a square.
template <int kRuns, typename D, typename T>
HWY_INLINE bool TransposeNarrow(D d, const Copy<T>& c) {
  if (c.source.row != 1 || c.target.column != 1) return false;
  if (c.columns == kRuns && c.target.row == kRuns && c.rows >= kLanes<D>) {
    Interleave<kRuns>(d, c);
  } else if (c.rows == kRuns && c.source.column == kRuns && c.columns >= kLanes<D>) {
    Deinterleave<kRuns>(d, c);
  } else {
    return false;
  }
  return true;
}

// False if vectors of this size do not suit the tile.
template <typename D, typename T>
HWY_INLINE bool CopyVectors(D d, const Copy<T>& c) {
  if (c.target.column != 1 || c.columns < kLanes<D>) return false;
  if (c.source.column == 1) {
    CopyRows(d, c);
  } else if (c.source.column == 0) {
    FillRows(d, c);
  } else if (c.source.row == 1 && c.rows >= kLanes<BlockTag<T>>) {
    Transpose(d, c);
  } else if (c.source.column == 2) {
    CopyEveryOther(d, c);
  } else {
    return false;
  }
  return true;
}

template <typename T>
void CopyTile(const std::byte* from, const TileStrides& from_strides, std::byte* to,
              const TileStrides& to_strides, TileSize size) {
  if (from_strides.is_dense(size) && to_strides.is_dense(size)) {
    // From about this size, memcpy uses `rep movsb`, which Zen 3 runs slowly unless both sides are
    // aligned alike.
    constexpr int64_t kLongRun = 2048 / sizeof(T);
    if (size.count() >= kLongRun &&
        (reinterpret_cast<uintptr_t>(from) - reinterpret_cast<uintptr_t>(to)) % 32 != 0) {
      return CopyRows(
          WideTag<T>(),
          Copy<T>{
              reinterpret_cast<const T*>(from), reinterpret_cast<T*>(to), {}, {}, 1, size.count()});
    }
    std::memcpy(to, from, size.count() * sizeof(T));
    return;
  }
  Copy<T> copy{reinterpret_cast<const T*>(from),
               reinterpret_cast<T*>(to),
               from_strides,
               to_strides,
               size.rows,
               size.columns};
  if (size.columns == 1 || (to_strides.row == 1 && size.rows > 1)) copy = copy.Flipped();
  if (TransposeNarrow<2>(WideTag<T>(), copy) || TransposeNarrow<3>(WideTag<T>(), copy)) return;
  if (CopyVectors(WideTag<T>(), copy) || CopyVectors(BlockTag<T>(), copy)) return;
  CopyElements(copy.columns < 8 && copy.rows > copy.columns ? copy.Flipped() : copy);
}

TileCopy SelectTileCopy(int64_t element_bytes) {
  switch (element_bytes) {
    case 1: return CopyTile<uint8_t>;
    case 2: return CopyTile<uint16_t>;
    case 4: return CopyTile<uint32_t>;
    default: return CopyTile<uint64_t>;
  }
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(SelectTileCopy);

TileCopy TileCopyFor(int64_t element_bytes) {
  return HWY_DYNAMIC_DISPATCH(SelectTileCopy)(element_bytes);
}

}  // namespace opserve::cpu
#endif
