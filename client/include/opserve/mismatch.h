// Compares results with what was expected.
#pragma once

#include <optional>
#include <string>

#include "opserve/api.h"
#include "opserve/array.h"

namespace opserve::client {

// A value passes when abs(got - want) <= atol + rtol * abs(want). NaN equals NaN. Infinities,
// integers and bool compare exactly.
struct Tolerance {
  double rtol = 1e-5;
  double atol = 1e-8;
};

// Each says how the two differ, or nothing if they match. For values, that is how many are off,
// and the index and both values of the one that is furthest beyond its tolerance.
OPSERVE_API std::optional<std::string> FindMismatch(const TensorType& got, const TensorType& want);
OPSERVE_API std::optional<std::string> FindMismatch(const Array& got, const Array& want,
                                                    const Tolerance& tolerance);

}  // namespace opserve::client
