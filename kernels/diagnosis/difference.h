// How far a tensor is from the reference's. All tensors are on the host.
#pragma once

#include <optional>
#include <vector>

#include "kernels/core/tensor.h"

namespace opserve::diagnosis {

// How far a float may be off: the sum of these. Integers and bool get the error bound alone.
struct Allowance {
  double normwise = 0;  // Times the reference's largest finite magnitude.
  double rtol = 0;      // Times the element's own.
  double atol = 0;
  // float64, per element. Where it is not finite, any value passes.
  std::optional<Tensor> error_bound;
};

struct Difference {
  TensorType type;  // The reference's.
  double peak = 0;  // Its largest finite magnitude.
  // The largest difference over the peak, or for integers and bool the share that differ.
  double error = 0;
  double tolerance = 0;  // The allowance, on the same scale.
  int64_t count_over_tolerance = 0;
  int64_t non_finite_count = 0;  // Where the reference is finite.
  Dims worst_index;
  double got = 0, want = 0;
  bool shapes_differ = false;

  bool is_over() const { return count_over_tolerance > 0 || shapes_differ; }
};

Difference Measure(const Tensor& got, const Tensor& want, const Allowance& allowance);
// For a value that could not be computed in the reference's shape.
Difference OfAnotherShape(const Tensor& want);

// |a - b|, which is 0 between two NaNs or equal infinities, and infinite if they differ.
double Gap(double a, double b);
// The largest finite magnitude.
double PeakOf(const Tensor& tensor);
bool IsFinite(const Tensor& tensor);

// The largest error in each cell of a grid over the last two axes that are longer than 1.
struct HeatMap {
  static constexpr int64_t kMaxCells = 64;  // Along each.

  int row_axis = -1, column_axis = -1;
  int64_t rows = 1, columns = 1;
  std::vector<double> errors;
};

// The two have one type.
HeatMap HeatMapOf(const Tensor& got, const Tensor& want);

}  // namespace opserve::diagnosis
