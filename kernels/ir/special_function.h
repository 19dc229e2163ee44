// Functions of floats that loop until they converge, and so are too long for a Program.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace opserve {

enum class SpecialFunction : uint8_t {
  // Of x.
  kLgamma,
  kDigamma,
  kNdtri,  // The quantile of the standard normal distribution.
  kErfinv,
  kBesselI0e,  // Those that end in e are scaled: I by exp(-|x|), and K by exp(x).
  kBesselI1e,
  kBesselJ0,
  kBesselJ1,
  kBesselK0e,
  kBesselK1e,
  kBesselY0,
  kBesselY1,
  // Of two operands.
  kZeta,         // Hurwitz's, of x and q.
  kIgamma,       // The lower regularised incomplete gamma function, of a and x.
  kIgammac,      // The upper one.
  kIgammaGradA,  // The derivative of the lower one by a.
  // Of a, b and x.
  kBetainc,  // The regularised incomplete beta function.
};

inline constexpr auto kSpecialFunctionNames = std::to_array<std::string_view>(
    {"Lgamma", "Digamma", "Ndtri", "Erfinv", "BesselI0e", "BesselI1e", "BesselJ0", "BesselJ1",
     "BesselK0e", "BesselK1e", "BesselY0", "BesselY1", "Zeta", "Igamma", "Igammac", "IgammaGradA",
     "Betainc"});

constexpr std::string_view NameOf(SpecialFunction function) {
  return kSpecialFunctionNames[static_cast<size_t>(function)];
}

constexpr int OperandCount(SpecialFunction function) {
  return function < SpecialFunction::kZeta ? 1 : function < SpecialFunction::kBetainc ? 2 : 3;
}

}  // namespace opserve
