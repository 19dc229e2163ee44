// Attention, in the ways that exporters spell it.
#pragma once

#include <string>

#include "tests/kernels/engine/engine_testing.h"

namespace opserve::testing {

enum class Spelling : uint8_t {
  kPlain,        // No scale and no mask.
  kPadded,       // Divided scores, and a mask of each sample's keys.
  kSplitScales,  // PyTorch's: both factors scaled, a full mask, and a guard against NaN.
  kChosen,       // A causal mask of bools, which chooses between the scores and a low number.
  kWindows,      // Swin's: a bias for each head, then a mask for each window, in another shape.
  kCapped,       // Tanh of the scores, and a mask of the weights.
};

inline constexpr std::array kAllSpellings = {Spelling::kPlain,       Spelling::kPadded,
                                             Spelling::kSplitScales, Spelling::kChosen,
                                             Spelling::kWindows,     Spelling::kCapped};

// Of query [B,S,N,H], key [B,T,N,H] and value [B,T,N,V]. It gives [B,S,N,V]. A key and a value of
// one head serve all heads. The first query of a full mask sees no key.
TestNetwork AttentionNetwork(Spelling spelling, const Tensor& query, const Tensor& key,
                             const Tensor& value);

}  // namespace opserve::testing
