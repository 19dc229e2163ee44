// The special functions, as the host and the device both compute them. Boost.Math has the
// incomplete functions, whose large arguments it handles best, and Eigen has the others.
#pragma once

#include <boost/math/special_functions/beta.hpp>
#include <boost/math/special_functions/erf.hpp>
#include <boost/math/special_functions/gamma.hpp>
#include <cmath>
#include <eigen3/unsupported/Eigen/SpecialFunctions>

#include "kernels/ir/special_function.h"

#ifdef __CUDACC__
#define OPSERVE_SPECIAL __device__ __noinline__
#else
#define OPSERVE_SPECIAL inline
#endif

namespace opserve::special {

namespace policies = boost::math::policies;
// An error gives NaN or an infinity, and throws nothing.
using Quiet = policies::policy<
    policies::domain_error<policies::ignore_error>, policies::pole_error<policies::ignore_error>,
    policies::overflow_error<policies::ignore_error>,
    policies::rounding_error<policies::ignore_error>,
    policies::evaluation_error<policies::ignore_error>, policies::promote_double<false>>;

// The Euler-Maclaurin sum for a small whole x and a positive q, which needs no call of pow.
OPSERVE_SPECIAL double ZetaOfWholePower(int x, double q) {
  // The Bernoulli numbers B(2k) over (2k)!.
  constexpr double kTerms[] = {1.0 / 12,          -1.0 / 720,
                               1.0 / 30240,       -1.0 / 1209600,
                               1.0 / 47900160,    -691 / 1307674368000.0,
                               1 / 74724249600.0, -3617 / 10670622842880000.0};
  const auto raised = [x](double base) {
    double power = base;
    for (int i = 2; i < x; ++i) power *= base;
    return power;  // One short.
  };
  const int steps = q < 8 + x ? static_cast<int>(std::ceil(8 + x - q)) : 0;
  double sum = 0;
  for (int i = 0; i < steps; ++i) {
    const double term = 1 / (q + i);
    sum += raised(term) * term;
  }
  const double inverse = 1 / (q + steps);
  double tail = 1.0 / (x - 1) + inverse / 2, rising = x * inverse * inverse;
  for (int k = 0; k < 8; ++k) {
    tail += kTerms[k] * rising;
    rising *= (x + 2 * k + 1) * (x + 2 * k + 2) * inverse * inverse;
  }
  return sum + raised(inverse) * tail;
}

OPSERVE_SPECIAL double ZetaSeries(double x, double q) {
  const bool is_whole = q > 0 && x >= 2 && x <= 16 && x == std::floor(x);
  return is_whole ? ZetaOfWholePower(static_cast<int>(x), q) : Eigen::numext::zeta(x, q);
}

OPSERVE_SPECIAL double Zeta(double x, double q) {
  if (std::isnan(x) || std::isnan(q)) return NAN;
  if (q >= 0 || q == std::floor(q) || x <= 1 || x != std::floor(x)) return ZetaSeries(x, q);
  // The series would take a step for each negative term. They are those of two other series.
  const double fraction = q - std::floor(q), sign = std::fmod(x, 2) == 0 ? 1 : -1;
  return ZetaSeries(x, fraction) + sign * (ZetaSeries(x, std::ceil(q) - q) - ZetaSeries(x, 1 - q));
}

// The first terms of Temme's expansion. Boost's series would take sqrt(a) steps, and give up.
OPSERVE_SPECIAL double IgammaOfLargeA(double a, double x, bool is_upper) {
  const double mu = (x - a) / a, side = is_upper ? 1 : -1;
  if (std::fabs(mu) > 0.013) return side * mu < 0 ? 1 : 0;
  // eta^2 / 2 is mu - log(1 + mu).
  double series = 0;
  for (int power = 8; power >= 2; --power) series = 2.0 / power - mu * series;
  const double eta = mu * std::sqrt(series), z = eta * std::sqrt(a / 2);
  const double first = -1.0 / 3 + eta * (1.0 / 12 - eta * 2 / 135);
  return std::erfc(side * z) / 2 + side * first * std::exp(-z * z) / std::sqrt(2 * M_PI * a);
}

OPSERVE_SPECIAL double Igamma(double a, double x, bool is_upper) {
  if (!(a > 0 && x >= 0) || (std::isinf(a) && std::isinf(x))) return NAN;
  if (std::isinf(a) || std::isinf(x)) return std::isinf(a) == is_upper ? 1 : 0;
  // Eigen's plain series are several times as quick, and here as exact.
  if (a >= 0.1 && a <= 30 && x >= 1e-3 && x <= 100) {
    return is_upper ? Eigen::numext::igammac(a, x) : Eigen::numext::igamma(a, x);
  }
  if (a > 1e7) return IgammaOfLargeA(a, x, is_upper);
  return is_upper ? boost::math::gamma_q(a, x, Quiet()) : boost::math::gamma_p(a, x, Quiet());
}

OPSERVE_SPECIAL double IgammaGradA(double a, double x) {
  // Beyond this, Eigen's series stops before it has converged.
  constexpr double kLargest = 2000;
  if (!(a > kLargest)) return Eigen::numext::igamma_der_a(a, x);
  // A five-point stencil on the smaller tail, which changes over a distance of sqrt(a).
  const double step = std::exp2(std::floor(std::log2(a) / 2) - 10);
  const bool is_upper = x > a;
  const double near = Igamma(a + step, x, is_upper) - Igamma(a - step, x, is_upper);
  const double far = Igamma(a + 2 * step, x, is_upper) - Igamma(a - 2 * step, x, is_upper);
  return (8 * near - far) / (is_upper ? -12 * step : 12 * step);
}

OPSERVE_SPECIAL double Betainc(double a, double b, double x) {
  if (!(a > 0 && b > 0 && x >= 0 && x <= 1) || std::isinf(a + b)) return NAN;
  return boost::math::ibeta(a, b, x, Quiet());
}

OPSERVE_SPECIAL double Bessel(SpecialFunction function, double x) {
  using enum SpecialFunction;
  using namespace Eigen::numext;
  if (x < 0 && function >= kBesselK0e) return NAN;
  if (std::isinf(x)) return 0;
  switch (function) {
    case kBesselI0e: return bessel_i0e(x);
    case kBesselI1e: return bessel_i1e(x);
    case kBesselJ0: return bessel_j0(x);
    case kBesselJ1: return bessel_j1(x);
    case kBesselK0e: return bessel_k0e(x);
    case kBesselK1e: return bessel_k1e(x);
    case kBesselY0: return bessel_y0(x);
    default: return bessel_y1(x);
  }
}

// Operands beyond the function's own are ignored.
OPSERVE_SPECIAL double Evaluate(SpecialFunction function, double a, double b, double c) {
  using enum SpecialFunction;
  switch (function) {
    case kLgamma: return Eigen::numext::lgamma(a);
    case kDigamma: return a == 0 ? -1 / a : Eigen::numext::digamma(a);
    case kNdtri: return Eigen::numext::ndtri(a);
    case kErfinv: return a == 0 || std::isnan(a) ? a : boost::math::erf_inv(a, Quiet());
    case kZeta: return Zeta(a, b);
    case kIgamma:
    case kIgammac: return Igamma(a, b, function == kIgammac);
    case kIgammaGradA: return IgammaGradA(a, b);
    case kBetainc: return Betainc(a, b, c);
    default: return Bessel(function, a);
  }
}

}  // namespace opserve::special
