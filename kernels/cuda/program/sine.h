// Sine and cosine of any double, to a few units in the last place. CUDA's own keep an array in
// local memory for large angles. For .cu files.
#pragma once

#include "kernels/cuda/elements.h"

namespace opserve::cuda {

// The binary digits of 2/pi, after a word of zeros that stands before the point.
static __device__ const uint64_t kTwoOverPi[] = {
    0x0000000000000000, 0xA2F9836E4E441529, 0xFC2757D1F534DDC0, 0xDB6295993C439041,
    0xFE5163ABDEBBC561, 0xB7246E3A424DD2E0, 0x06492EEA09D1921C, 0xFE1DEB1CB129A73E,
    0xE88235F52EBB4484, 0xE99C7026B45F7E41, 0x3991D639835339F4, 0x9C845F8BBDF9283B,
    0x1FF897FFDE05980F, 0xEF2F118B5A0A6D1F, 0x6D367ECF27CB09B7, 0x4F463F669E5FEA2D,
    0x7527BAC7EBE5F17B, 0x3D0739F78A5292EA, 0x6BFB5FB11F8D5D08, 0x56033046FC7B6BAB};

inline constexpr double kHalfPi = 1.5707963267948966;

// An angle of `quadrant * pi/2 + rest`, with the rest within pi/4 of 0.
struct Angle {
  uint32_t quadrant;
  double rest;
};

// Payne and Hanek's reduction, for a finite x above pi/4. With x = m * 2^e, the digits of 2/pi
// before number e - 1 only add whole turns, and 192 from there on are enough.
__device__ inline Angle ReduceAngle(double x) {
  const uint64_t bits = BitCast<uint64_t>(x), implied = uint64_t{1} << 52;
  const __uint128_t m = bits % implied + implied;
  const int e = static_cast<int>(bits >> 52) - 1075, first_bit = 63 + e - 1;
  const auto digits = [&](int word) {
    const uint64_t* at = &kTwoOverPi[first_bit / 64 + word];
    return at[0] << (first_bit % 64) | at[1] >> 1 >> (63 - first_bit % 64);
  };
  // In quarter turns, with 2 bits before the point.
  const __uint128_t turns = (m * digits(0) << 64) + m * digits(1) + (m * digits(2) >> 64);
  const auto high = static_cast<int64_t>(turns >> 62);
  const auto low = static_cast<uint64_t>(turns << 2);
  return {static_cast<uint32_t>(turns >> 126) + (high < 0),
          (static_cast<double>(high) + static_cast<double>(low) * 0x1p-64) * (0x1p-64 * kHalfPi)};
}

// The Taylor series of cos(x) from `kPower` 0, and of sin(x) / x from 1.
template <int kPower>
__device__ double AlternatingSeries(double x_squared) {
  if constexpr (kPower >= 16) {
    return 1;
  } else {
    constexpr double kRatio = 1.0 / ((kPower + 1) * (kPower + 2));
    return 1 - x_squared * kRatio * AlternatingSeries<kPower + 2>(x_squared);
  }
}

// A cosine is the sine of a quarter turn more.
__device__ inline double SineOrCosine(double x, bool is_cosine) {
  if (!isfinite(x)) return x - x;
  const Angle angle = fabs(x) > kHalfPi / 2 ? ReduceAngle(fabs(x)) : Angle{0, fabs(x)};
  const uint32_t quadrant = angle.quadrant + (is_cosine ? 1 : signbit(x) ? 2 : 0);
  const double square = angle.rest * angle.rest;
  const double value =
      quadrant % 2 == 0 ? angle.rest * AlternatingSeries<1>(square) : AlternatingSeries<0>(square);
  return quadrant % 4 < 2 ? value : -value;
}

}  // namespace opserve::cuda
