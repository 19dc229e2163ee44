#include "kernels/diagnosis/difference.h"

#include <algorithm>
#include <cmath>

namespace opserve::diagnosis {
namespace {

// Calls `visit(offset, got, want, gap)` for each element. Of a complex one, that is the
// part with the larger gap.
template <typename Visit>
void ForEachPair(const Tensor& got, const Tensor& want, Visit visit) {
  VisitDType(want.dtype(), [&]<typename T>(std::type_identity<T>) {
    const std::span<const T> gots = got.AsReal().elements<T>(), wants = want.AsReal().elements<T>();
    const size_t parts = IsComplex(want.dtype()) ? 2 : 1;
    const auto gap_at = [&](size_t i) {
      return Gap(static_cast<double>(gots[i]), static_cast<double>(wants[i]));
    };
    for (size_t first = 0; first < wants.size(); first += parts) {
      const size_t i = first + (parts == 2 && gap_at(first + 1) > gap_at(first));
      const auto a = static_cast<double>(gots[i]), b = static_cast<double>(wants[i]);
      double gap = Gap(a, b);
      if constexpr (std::is_integral_v<T>) {
        // Two 64-bit integers may round to one double.
        if (gots[i] != wants[i]) gap = std::max(gap, 1.0);
      }
      visit(static_cast<int64_t>(i / parts), a, b, gap);
    }
  });
}

Dims IndexOf(int64_t offset, const Dims& shape) {
  Dims index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; offset /= shape[axis]) {
    index[axis] = offset % shape[axis];
  }
  return index;
}

// A tensor of zeros has no scale, so its errors are absolute.
double ScaleOf(double peak) { return peak > 0 ? peak : 1; }

}  // namespace

double Gap(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : INFINITY;
}

double PeakOf(const Tensor& tensor) {
  double peak = 0;
  ForEachPair(tensor.AsReal(), tensor.AsReal(), [&](int64_t, double value, double, double) {
    if (std::isfinite(value)) peak = std::max(peak, std::abs(value));
  });
  return peak;
}

bool IsFinite(const Tensor& tensor) {
  bool is_finite = true;
  ForEachPair(tensor.AsReal(), tensor.AsReal(),
              [&](int64_t, double value, double, double) { is_finite &= std::isfinite(value); });
  return is_finite;
}

Difference OfAnotherShape(const Tensor& want) {
  return {.type = want.type(), .error = INFINITY, .shapes_differ = true};
}

Difference Measure(const Tensor& got, const Tensor& want, const Allowance& allowance) {
  if (got.type() != want.type()) return OfAnotherShape(want);
  Difference result{.type = want.type(), .peak = PeakOf(want)};
  if (want.type().element_count() == 0) return result;

  const bool is_float = IsInexact(want.dtype());
  const double floor = is_float ? allowance.normwise * result.peak + allowance.atol : 0;
  const double rtol = is_float ? allowance.rtol : 0;
  const double* bound =
      allowance.error_bound ? allowance.error_bound->elements<double>().data() : nullptr;
  double largest = 0;
  int64_t differing = 0, worst_offset = 0;
  std::pair worst(false, -1.0);  // An element that is over outranks any that is not.
  ForEachPair(got, want, [&](int64_t offset, double a, double b, double gap) {
    const double spare = bound != nullptr ? bound[offset] : 0;
    const double allowed = floor + spare + (std::isfinite(b) ? rtol * std::abs(b) : 0);
    const bool is_over = std::isfinite(spare) && gap > allowed;
    largest = std::max(largest, gap);
    differing += gap > 0;
    result.count_over_tolerance += is_over;
    result.non_finite_count += std::isfinite(b) && !std::isfinite(a);
    if (std::pair(is_over, gap) > worst) {
      worst = {is_over, gap};
      worst_offset = offset;
      result.got = a;
      result.want = b;
    }
  });
  const double scale = ScaleOf(result.peak);
  result.error =
      is_float ? largest / scale : static_cast<double>(differing) / want.type().element_count();
  result.tolerance = floor / scale + rtol;
  result.worst_index = IndexOf(worst_offset, want.shape());
  return result;
}

HeatMap HeatMapOf(const Tensor& got, const Tensor& want) {
  HeatMap map;
  for (int axis = 0; axis < want.type().rank(); ++axis) {
    if (want.shape()[axis] > 1) map.row_axis = std::exchange(map.column_axis, axis);
  }
  const int64_t height = map.row_axis < 0 ? 1 : want.shape()[map.row_axis];
  const int64_t width = map.column_axis < 0 ? 1 : want.shape()[map.column_axis];
  map.rows = std::min(height, HeatMap::kMaxCells);
  map.columns = std::min(width, HeatMap::kMaxCells);
  map.errors.resize(map.rows * map.columns);

  const bool is_float = IsInexact(want.dtype());
  const double scale = ScaleOf(PeakOf(want));
  ForEachPair(got, want, [&](int64_t offset, double, double, double gap) {
    const int64_t row = offset / width % height * map.rows / height;
    const int64_t column = offset % width * map.columns / width;
    double& cell = map.errors[row * map.columns + column];
    cell = std::max(cell, is_float ? gap / scale : std::min(gap, 1.0));
  });
  return map;
}

}  // namespace opserve::diagnosis
