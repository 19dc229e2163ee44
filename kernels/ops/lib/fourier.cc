// Stockham's form of the Cooley-Tukey algorithm, in which each butterfly is a matmul with a small
// DFT matrix, and Bluestein's for lengths with no small factor. Signals are held as
// [parts,n,batch], where the parts are the real one and perhaps the imaginary, so that a stage is
// one wide matmul.

#include "kernels/ops/lib/fourier.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>
#include <numeric>

namespace opserve::ops {
namespace {

using enum Opcode;
using Complex = std::complex<double>;

constexpr int64_t kMaxDirect = 64;         // The largest DFT matrix.
constexpr int64_t kMaxRadix = 32;          // The same, where the length leaves a choice.
constexpr int64_t kMaxTwiddles = 1 << 14;  // More are the product of two tables.

// What is wanted of a transform with no scaling.
struct Wanted {
  int sign;       // Of the exponent.
  int64_t bins;   // The first so many.
  int64_t parts;  // 1 for only the real one.
};

// exp(sign * 2 pi i * power / n), which is exact at each quarter turn.
Complex RootOfUnity(int sign, int64_t power, int64_t n) {
  const int64_t quarters = 4 * (power % n);
  Complex root = std::polar(
      1.0, std::numbers::pi / 2 * static_cast<double>(quarters % n) / static_cast<double>(n));
  for (int64_t turned = 0; turned < quarters / n; ++turned) root = {-root.imag(), root.real()};
  return sign > 0 ? root : std::conj(root);
}

// Of complex numbers, whose other axes broadcast. `x` may be real.
Expr Multiply(Expr x, Expr factor) {
  const Expr of_real = x.Slice(0, 0, 1) * factor;
  if (x.dim(0) == 1) return of_real;
  const Expr times_i = Concat(Exprs{-factor.Slice(0, 1, 1), factor.Slice(0, 0, 1)}, 0);
  return of_real + x.Slice(0, 1, 1) * times_i;
}

// [2,rows,columns]: the n-th root of unity to the power row * stride * column.
Expr RootTable(Expr like, int sign, int64_t n, int64_t rows, int64_t stride, int64_t columns) {
  const int64_t count = rows * columns;
  std::vector<double> values(2 * count);
  for (int64_t i = 0; i < count; ++i) {
    const Complex root = RootOfUnity(sign, i / columns * stride * (i % columns), n);
    values[i] = root.real();
    values[count + i] = root.imag();
  }
  return like.Wrap(like.builder().Constant({like.dtype(), {2, rows, columns}}, values));
}

// [2,rest,radix,1], for a length of rest * radix.
Expr Twiddles(Expr like, int sign, int64_t rest, int64_t radix) {
  const int64_t n = rest * radix;
  if (n <= kMaxTwiddles)
    return RootTable(like, sign, n, rest, 1, radix).Reshape({2, rest, radix, 1});
  const int64_t fine = int64_t{1} << std::bit_width(static_cast<uint64_t>(rest)) / 2;
  const int64_t coarse = (rest + fine - 1) / fine;
  return Multiply(RootTable(like, sign, n, coarse, fine, radix).Reshape({2, coarse, 1, radix}),
                  RootTable(like, sign, n, fine, 1, radix).Reshape({2, 1, fine, radix}))
      .Reshape({2, coarse * fine, radix, 1})
      .Slice(1, 0, rest);
}

// One product with the DFT matrix, in which a complex number is a block of 2 by 2 reals.
Expr Direct(Expr x, const Wanted& wanted) {
  const int64_t parts = x.dim(0), n = x.dim(1), batch = x.dim(2);
  std::vector<Complex> roots(n);
  for (int64_t i = 0; i < n; ++i) roots[i] = RootOfUnity(wanted.sign, i, n);
  const Dims shape = {wanted.parts * wanted.bins, parts * n};
  std::vector<double> values;
  values.reserve(Product(shape));
  for (int64_t row = 0; row < shape[0]; ++row) {
    for (int64_t column = 0; column < shape[1]; ++column) {
      const Complex root = roots[row % wanted.bins * column % n];
      const bool to_real = row < wanted.bins, from_real = column < n;
      values.push_back(to_real == from_real ? root.real() : to_real ? -root.imag() : root.imag());
    }
  }
  const Expr matrix = x.Wrap(x.builder().Constant({x.dtype(), shape}, values));
  return MatMul(matrix, x.Reshape({parts * n, batch})).Reshape({wanted.parts, wanted.bins, batch});
}

// 1 if n has no factor that a DFT matrix can take.
int64_t RadixOf(int64_t n) {
  for (int64_t radix = kMaxRadix; radix > 1; --radix) {
    if (n % radix == 0) return radix;
  }
  for (int64_t radix = kMaxRadix + 1; radix <= kMaxDirect; ++radix) {
    if (n % radix == 0) return radix;
  }
  return 1;
}

Expr Transform(Expr x, const Wanted& wanted);

// As jk = (j^2 + k^2 - (k-j)^2) / 2, a transform is a convolution with a chirp. That is done by
// transforms whose length is a power of 2.
Expr Bluestein(Expr x, const Wanted& wanted) {
  const int64_t n = x.dim(1);
  const auto size = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(n + wanted.bins - 1)));
  const auto padded = [&](Expr y) { return y.Pad({0, 0, 0}, {0, size - y.dim(1), 0}); };
  const auto chirp = [&](Expr positions, int sign) {
    const Expr steps = (positions * positions).Apply(kRemainder, 2 * n).Cast(DType::kFloat64);
    const Expr angle = steps.AlongAxis(1, 3) * (sign * std::numbers::pi / static_cast<double>(n));
    return Concat(Exprs{angle.Apply(kCos).Cast(x.dtype()), angle.Apply(kSin).Cast(x.dtype())}, 0);
  };
  const Expr positions = Arange(x.builder(), size);
  const Expr lags = Where(Less(positions, wanted.bins), positions, size - positions);
  const Expr weights = chirp(positions.Slice(0, 0, n), wanted.sign);

  const Wanted spectrum{-1, size, 2};
  const Expr filter = Transform(chirp(lags, -wanted.sign), spectrum) / size;
  const Expr filtered = Multiply(Transform(padded(Multiply(x, weights)), spectrum), filter);
  return Multiply(Transform(filtered, {1, wanted.bins, 2}), weights.Slice(1, 0, wanted.bins))
      .Slice(0, 0, wanted.parts);
}

Expr Transform(Expr x, const Wanted& wanted) {
  const int64_t n = x.dim(1), batch = x.dim(2);
  if (n <= kMaxDirect) return Direct(x, wanted);
  const int64_t radix = RadixOf(n), rest = n / radix;
  if (radix == 1) return Bluestein(x, wanted);

  // Bin k + radix * l is bin l of a transform of length `rest`. Each k joins the batch for those.
  const Expr butterflies =
      Direct(x.Reshape({x.dim(0), radix, rest * batch}), {wanted.sign, radix, 2})
          .Reshape({2, radix, rest, batch})
          .Transpose({0, 2, 1, 3});
  const Expr turned = Multiply(butterflies, Twiddles(x, wanted.sign, rest, radix));
  const int64_t bins = (wanted.bins + radix - 1) / radix;
  return Transform(turned.Reshape({2, rest, radix * batch}), {wanted.sign, bins, wanted.parts})
      .Reshape({wanted.parts, bins * radix, batch})
      .Slice(1, 0, wanted.bins);
}

// The bins of a one-sided spectrum count twice, except those that are their own mirror images.
Expr WithMirrorImages(Expr x, int64_t length) {
  const Expr bins = Arange(x.builder(), x.dim(1));
  const Expr is_paired = Less(0, bins) * Less(bins * 2, length);
  return x * (is_paired + 1).Cast(x.dtype()).AlongAxis(1, 3);
}

}  // namespace

TensorType Fourier::ResultOf(TensorType x) const {
  x.shape[axis] = onesided && !inverse ? length / 2 + 1 : length;
  x.shape.back() = onesided && inverse ? 1 : 2;
  return x;
}

Expr Dft(Expr x, const Fourier& transform) {
  const auto [axis, length, inverse, onesided] = transform;
  const TensorType result = transform.ResultOf(x.type());
  if (x.is_empty()) return Full(x.builder(), result, 0);

  const bool gives_real = onesided && inverse;
  const int64_t taken = std::min(x.dim(axis), gives_real ? length / 2 + 1 : length);
  const int last = x.rank() - 1;
  const Expr moved = x.Slice(axis, 0, taken).Widen().MoveAxis(axis, 0).MoveAxis(last, 0);
  Expr signals = moved.Reshape({x.dim(last), taken, moved.count() / x.dim(last) / taken});
  if (gives_real) signals = WithMirrorImages(signals, length);

  const Wanted wanted{inverse ? 1 : -1, result.dim(axis), result.dim(last)};
  Expr y = Transform(signals.Pad({0, 0, 0}, {0, length - taken, 0}), wanted);
  if (inverse) y = y / length;
  return y.Reshape(moved.type().WithDim(0, wanted.parts).WithDim(1, wanted.bins).shape)
      .MoveAxis(0, last)
      .MoveAxis(0, axis)
      .Cast(x.dtype());
}

// It gathers the longest blocks that both the frames and their starts are made of.
Expr Frames(Expr x, int64_t length, int64_t step) {
  const int64_t batch = x.dim(0), parts = x.dim(2), count = 1 + (x.dim(1) - length) / step;
  if (count == 1) return x.Slice(1, 0, length).Reshape({batch, 1, length, parts});
  const int64_t block = std::gcd(length, step), blocks = x.dim(1) / block;
  const Expr starts = (Arange(x.builder(), count) * (step / block)).AlongAxis(0, 2);
  return x.Slice(1, 0, blocks * block)
      .Reshape({batch, blocks, block * parts})
      .Gather(starts + Arange(x.builder(), length / block), 1)
      .Reshape({batch, count, length, parts});
}

}  // namespace opserve::ops
