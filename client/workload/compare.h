// Compares results with what was expected.
#pragma once

#include <optional>
#include <string>

#include "opserve/array.h"

namespace opserve::client::workload {

// A value passes when abs(got - want) <= atol + rtol * abs(want). NaN equals NaN. Infinities,
// integers and bool compare exactly.
struct Tolerance {
  double rtol = 1e-5;
  double atol = 1e-8;
};

// Each says how the two differ, or nothing if they match. For values, that is how many are off,
// and the index and both values of the one that is furthest beyond its tolerance.
std::optional<std::string> FindMismatch(const TensorType& got, const TensorType& want);
std::optional<std::string> FindMismatch(const Array& got, const Array& want,
                                        const Tolerance& tolerance);

}  // namespace opserve::client::workload
