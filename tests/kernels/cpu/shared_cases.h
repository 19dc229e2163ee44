// Seeded checks that the CPU and the CUDA back end both pass. Each reports its own failures.
#pragma once

#include "kernels/backend/backend.h"

namespace opserve::testing {

// Against the reference, in every dtype, with views, ties, NaN, -0 and repeated indices.
void CheckScatter(const Backend& backend);
void CheckCumSum(const Backend& backend);
void CheckTopK(const Backend& backend);
void CheckSuppress(const Backend& backend);

// Against Philox's published answers.
void CheckRandomBits(const Backend& backend);

// Comparisons in one dtype that choose between values of another, as Where does.
void CheckSelections(const Backend& backend);
// Comparing with the reference does not tell -0 from 0.
void CheckSignsOfZeros(const Backend& backend);

}  // namespace opserve::testing
