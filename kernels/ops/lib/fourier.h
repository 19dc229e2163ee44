// The discrete Fourier transform. A complex tensor has a last axis of 2: the real part, then the
// imaginary. A real one has a last axis of 1.
#pragma once

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

struct Fourier {
  // So that the square of a position fits in int64.
  static constexpr int64_t kMaxLength = int64_t{1} << 30;

  int axis;              // Not the last.
  int64_t length;        // From 1 to kMaxLength. The input is cut, or padded with zeros, to fit it.
  bool inverse = false;  // It then divides by the length.
  // The spectrum has only its first length / 2 + 1 bins, as that of a real signal needs. The
  // inverse is then real.
  bool onesided = false;

  TensorType ResultOf(TensorType x) const;
};

// Of floats, in O(n log n) time and O(n) memory for any length n. The result's type is valid.
Expr Dft(Expr x, const Fourier& transform);

// From x [B,L,C], the frames [B,F,length,C] that start `step` apart and fit in L. One at least
// does.
Expr Frames(Expr x, int64_t length, int64_t step);

}  // namespace opserve::ops
