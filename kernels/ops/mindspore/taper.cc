// The window functions of signal processing.

#include <numbers>

#include "kernels/ops/define_op.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/index_rules.h"

namespace opserve::ops::mindspore {
namespace {

using enum Opcode;

struct Taper {
  enum class Kind { kBartlett, kBlackman, kHamming };

  Kind kind;
  int64_t window_length = 0;
  bool periodic = true;
  double alpha = 0.54, beta = 0.46;
  DType dtype = DType::kFloat32;

  void Attrs(AttrVisitor& v) {
    v.Required("window_length", window_length, Integer{0}, "The number of points.");
    v.Optional("periodic", periodic, Boolean(),
               "Whether it is a symmetric window less its last point.");
    if (kind == Kind::kHamming) {
      v.Optional("alpha", alpha, Real(), "The mean.");
      v.Optional("beta", beta, Real(), "The amplitude.");
    }
    v.Optional("dtype", dtype, DTypeAmong{FloatDTypes()}, "The result's dtype.");
  }

  // `phase` goes from 0 to 1.
  Expr At(Expr phase) const {
    const auto harmonic = [&](int n) { return (phase * (2 * n * std::numbers::pi)).Apply(kCos); };
    switch (kind) {
      case Kind::kBartlett: return 1 - (2 * phase - 1).Apply(kAbs);
      case Kind::kBlackman: return 0.42 - 0.5 * harmonic(1) + 0.08 * harmonic(2);
      case Kind::kHamming: break;
    }
    return alpha - beta * harmonic(1);
  }

  Expr Lower(Lowering& lowering) const {
    if (window_length <= 1) return Full(lowering, {dtype, {window_length}}, 1);
    const Expr points = Arange(lowering, window_length).Cast(DType::kFloat64);
    return At(points / (periodic ? window_length : window_length - 1)).Cast(dtype);
  }
};

OpDef Define(std::string_view name, Taper::Kind kind, std::string_view doc) {
  return DefineOp({.name = name,
                   .dtypes = FloatDTypes(),
                   .doc = doc,
                   .call = {"window_length"},
                   .example = R"({"window_length": 7, "dtype": "float32"})"},
                  Taper{kind});
}

}  // namespace

std::vector<OpDef> TaperOps() {
  using enum Taper::Kind;
  return {
      Define("BartlettWindow", kBartlett, "A triangular window."),
      Define("BlackmanWindow", kBlackman, "A window of three cosine terms."),
      Define("HammingWindow", kHamming, "A window of two cosine terms: alpha - beta * cos."),
  };
}

}  // namespace opserve::ops::mindspore
