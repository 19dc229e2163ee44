// The parts of complex numbers, and Fourier transforms.
#include "kernels/ops/lib/complex.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/fourier.h"
#include "kernels/ops/lib/gradient.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/pointwise.h"

namespace opserve::ops::mindspore {
namespace {

using enum Opcode;

struct FromTwo {
  bool is_polar;

  absl::StatusOr<Expr> Lower(Expr first, Expr second) const {
    RETURN_IF_ERROR(
        CheckShape(is_polar ? "angle" : "imag", second, first.shape(), "that of the first input"));
    return is_polar ? FromParts(first * second.Apply(kCos), first * second.Apply(kSin))
                    : FromParts(first, second);
  }
};

struct ConjugateTranspose {
  Dims perm;

  void Attrs(AttrVisitor& v) {
    v.Required("perm", perm, Integers(), "Axis i of the result is axis perm[i] of x.");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    ASSIGN_OR_RETURN(const Dims axes, ResolveAxes("perm", perm, x.rank()));
    if (std::ssize(axes) != x.rank())
      return BadAttribute("perm", "must name each axis of {}, got {}", x.type(), perm);
    return Conjugate(x).Transpose(axes);
  }
};

struct FftWithSize {
  int64_t signal_ndim = 1;
  bool inverse = false, real = false;
  std::string norm = "backward";
  bool onesided = true;
  Dims signal_sizes;

  void Attrs(AttrVisitor& v) {
    v.Required("signal_ndim", signal_ndim, Integer{1, 3},
               "How many of the last axes are transformed.");
    v.Required("inverse", inverse, Boolean(), "Whether it goes from a spectrum to a signal.");
    v.Required("real", real, Boolean(), "Whether the signal is real.");
    v.Optional("norm", norm, OneOf{{"backward", "forward", "ortho"}},
               "Which direction divides by the count. With ortho, both divide by its root.");
    v.Optional("onesided", onesided, Boolean(),
               "Whether a real signal's spectrum has only the first half of its last axis.");
    v.Optional("signal_sizes", signal_sizes, Integers{{1}},
               "Of the real signal that an inverse gives. By default its last size is even.");
  }

  absl::StatusOr<Dims> SignalSizes(Expr x) const {
    Dims sizes = SizesFrom(x, x.rank() - static_cast<int>(signal_ndim));
    if (!(real && inverse && onesided)) return sizes;
    Dims signal = signal_sizes.empty() ? sizes : signal_sizes;
    if (signal_sizes.empty()) signal.back() = 2 * (sizes.back() - 1);
    Dims spectrum = signal;
    spectrum.back() = signal.back() / 2 + 1;
    if (spectrum == sizes && signal.back() > 0) return signal;
    return BadShape("x {} is not the spectrum of a real signal of the sizes {}", x.type(), signal);
  }

  absl::StatusOr<Expr> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckRank("x", x, static_cast<int>(signal_ndim), kMaxRank));
    for (int64_t axis = -signal_ndim; axis < 0; ++axis) {
      if (x.dim(axis) == 0) return BadShape("the signals of x must not be empty, got {}", x.type());
    }
    if (real && !inverse && IsComplex(x.dtype())) {
      return Error(Reason::kDtypeMismatch, "a real signal cannot be {}", x.dtype());
    }
    ASSIGN_OR_RETURN(const Dims sizes, SignalSizes(x));
    if (std::ranges::max(sizes) > Fourier::kMaxLength) {
      return Error(Reason::kLimitExceeded, "a size of {} passes the fixed limit of 2^30", sizes);
    }
    const int rank = x.rank(), count = static_cast<int>(signal_ndim);
    Expr parts = IsComplex(x.dtype()) ? Stack(Exprs{RealPart(x), ImaginaryPart(x)}, rank)
                                      : Unsqueeze(x.Cast(PartOf(ComplexOf(x.dtype()))), rank);
    // The axis that is halved is the one next to the real signal.
    for (int step = 0; step < count; ++step) {
      const int at = inverse ? step : count - 1 - step;
      parts =
          Dft(parts, {rank - count + at, sizes[at], inverse, real && onesided && at == count - 1});
    }
    const double power = norm == "ortho" ? 0.5 : norm == "forward" ? 1 : 0;
    if (power > 0)
      parts = parts * std::pow(static_cast<double>(Product(sizes)), inverse ? power : -power);
    const auto part = [&](int index) { return parts.Slice(rank, index, 1).Squeeze({rank}); };
    return real && inverse ? part(0) : FromParts(part(0), part(1));
  }
};

// Its gradient at 0 is 0.
Expr Angle(Expr z) {
  // The inverse tells the sign of a zero.
  if (!IsComplex(z.dtype())) return Max(-Sign(z + 1 / z), 0) * std::numbers::pi;
  const Expr real = RealPart(z), imag = ImaginaryPart(z), is_zero = Not(real) * Not(imag);
  return Where(is_zero, StopGradient(imag.Apply(kAtan2, real)),
               imag.Apply(kAtan2, Where(is_zero, real.Scalar(1), real)));
}

}  // namespace

std::vector<OpDef> ComplexOps() {
  const std::vector<DType> parts = {DType::kFloat32, DType::kFloat64},
                           any = WithComplex(AnyDTypes());
  return {
      DefineOp({"Complex", Alike({"real", "imag"}), parts, "The complex numbers with these parts."},
               FromTwo{.is_polar = false}),
      DefineOp(
          {"Polar", Alike({"abs", "angle"}), parts,
           "The complex numbers with these absolute values and angles.", Family::kOther, kSmall},
          FromTwo{.is_polar = true}),
      DefineUnary("Real", any, "The real part.", RealPart),
      DefineUnary("Imag", any, "The imaginary part.", ImaginaryPart),
      DefineUnary("Conj", any, "The complex conjugate.", Conjugate),
      DefineUnary("ComplexAbs", WithComplex(), "The absolute value, which is real.", Magnitude),
      DefineUnary("Angle", WithComplex(parts), "The angle from the real axis, in [-pi, pi].",
                  Angle),
      DefineOp({.name = "ConjugateTranspose",
                .inputs = {Shaped("x", "NCL")},
                .dtypes = any,
                .doc = "As Transpose, of the complex conjugate.",
                .call = {"x", "perm"},
                .example = R"({"perm": [2, 0, 1]})"},
               ConjugateTranspose()),
      DefineOp(
          {.name = "FFTWithSize",
           .inputs = {Shaped("x", "NHW")},
           .dtypes = WithComplex(AnyDTypes()),
           .doc = "The discrete Fourier transform along the last axes, as NumPy's fftn, ifftn, "
                  "rfftn and irfftn. All but float64 and complex128 is computed in float32.",
           .domain = kSmall,
           .example = R"({"signal_ndim": 2, "inverse": false, "real": false})"},
          FftWithSize()),
  };
}

}  // namespace opserve::ops::mindspore
