#include "client/fuzz/values.h"

#include <algorithm>
#include <cmath>

#include "client/fuzz/choices.h"

namespace opserve::fuzz {
namespace {

std::vector<double> EdgesOf(DType dtype, Edges edges) {
  if (edges == Edges::kNone || dtype == DType::kBool) return {};
  if (IsInteger(dtype)) {
    const double end = std::ldexp(1, 8 * ByteSize(dtype) - IsSignedInteger(dtype));
    const double largest = std::floor(std::nextafter(end, 0));
    return {0, 100, largest, IsSignedInteger(dtype) ? -end : end / 2};
  }
  std::vector<double> values;
  for (const double size : {0.0, 1e-3, 0.5, 2.5, 6.0, 20.0, 100.0, 1e4, HUGE_VAL}) {
    values.insert(values.end(), {size, -size});
  }
  if (edges == Edges::kAll) values.push_back(NAN);
  return values;
}

}  // namespace

std::vector<double> RandomValues(const TensorType& type, Range range, Style style,
                                 std::mt19937_64& random) {
  const DType dtype = type.dtype;
  if (dtype == DType::kBool) {
    range = {0, 1};
  } else if (!IsFloat(dtype) && !IsSignedInteger(dtype) && range.low < 0) {
    range = {0, range.high - range.low, range.edges};
  } else if (style == Style::kLowerHalf) {
    range.high = (range.low + range.high) / 2;
  }
  const double first = std::ceil(range.low), whole_count = std::floor(range.high) - first + 1;
  const bool is_whole = !IsFloat(dtype) || (style == Style::kWhole && whole_count > 0);
  const std::vector<double> edges =
      EdgesOf(dtype, style == Style::kWithEdges ? range.edges : Edges::kNone);

  std::vector<double> values(type.element_count());
  for (double& value : values) {
    const double u = Uniform(random);
    value = is_whole ? first + std::floor(u * whole_count) : std::lerp(range.low, range.high, u);
    if (!edges.empty() && random() % 4 == 0) value = edges[random() % edges.size()];
  }
  return values;
}

}  // namespace opserve::fuzz
