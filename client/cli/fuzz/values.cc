#include "client/cli/fuzz/values.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "client/cli/fuzz/choices.h"

namespace opserve::fuzz {
namespace {

std::vector<double> EdgesOf(DType dtype, Edges edges) {
  if (edges != Edges::kAll || dtype == DType::kBool) return {};
  if (IsInteger(dtype)) {
    const double end = std::ldexp(1, 8 * ByteSize(dtype) - IsSignedInteger(dtype));
    const double largest = std::floor(std::nextafter(end, 0));
    return {0, 100, largest, IsSignedInteger(dtype) ? -end : end / 2};
  }
  std::vector<double> values;
  for (const double size : {0.0, 1e-3, 0.5, 2.5, 6.0, 20.0, 100.0, 1e4, HUGE_VAL}) {
    values.insert(values.end(), {size, -size});
  }
  values.push_back(NAN);
  return values;
}

// So few that most results do not read them, and must not show them.
void PlantEdges(DType dtype, Edges edges, std::vector<double>& values, std::mt19937_64& random) {
  const auto somewhere = [&]() -> double& { return values[random() % values.size()]; };
  if (edges == Edges::kOutlier && random() % 2 == 0) {
    somewhere() = dtype == DType::kFloat16 ? 0x1p10 : 0x1p66;
    return;
  }
  if (edges == Edges::kNonFinite && random() % 4 != 0) return;
  for (uint64_t left = 1 + random() % 3; left > 0; --left) {
    somewhere() = std::array{NAN, INFINITY, -INFINITY}[random() % 3];
  }
}

}  // namespace

std::vector<double> RandomValues(const TensorType& type, Range range, Style style,
                                 std::mt19937_64& random) {
  const DType dtype = type.dtype;
  // Functions of complex numbers have cuts along the axes, where a rounding chooses the side.
  if (IsComplex(dtype)) return RandomValues(type.AsReal(), range, Style::kFractions, random);
  if (dtype == DType::kBool) {
    range = {0, 1};
  } else if (!IsFloat(dtype) && !IsSignedInteger(dtype) && range.low < 0) {
    range = {0, range.high - range.low, range.edges};
  } else if (style == Style::kLowerHalf) {
    range.high = (range.low + range.high) / 2;
  }
  const double first = std::ceil(range.low), whole_count = std::floor(range.high) - first + 1;
  const bool is_whole = !IsFloat(dtype) || (IsWhole(style) && whole_count > 0);
  const bool is_sparse = style == Style::kMask && range.edges == Edges::kOutlier;
  const std::vector<double> edges =
      EdgesOf(dtype, style == Style::kWithEdges ? range.edges : Edges::kNone);

  std::vector<double> values(type.element_count());
  for (double& value : values) {
    const double u = Uniform(random);
    value = is_whole ? first + std::floor(u * whole_count) : std::lerp(range.low, range.high, u);
    if (!edges.empty() && random() % 4 == 0) value = edges[random() % edges.size()];
    if (is_sparse && random() % 512 != 0) value = 0;
  }
  const bool takes_few = range.edges == Edges::kNonFinite || range.edges == Edges::kOutlier;
  if (style == Style::kWithEdges && takes_few && IsFloat(dtype) && !values.empty()) {
    PlantEdges(dtype, range.edges, values, random);
  }
  return values;
}

}  // namespace opserve::fuzz
