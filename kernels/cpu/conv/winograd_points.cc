#include "kernels/cpu/conv/winograd_points.h"

namespace opserve::cpu {

FilterTransform FilterTransformFor(int64_t tile) {
  const std::vector<double> points =
      tile == 2 ? std::vector<double>{0, 1, -1}
                : std::vector<double>{0, kNearPoint, -kNearPoint, kFarPoint, -kFarPoint};
  FilterTransform rows;
  for (const double point : points) {
    double scale = 1;
    for (const double other : points) scale /= other == point ? 1 : point - other;
    rows.push_back({scale, scale * point, scale * point * point});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

}  // namespace opserve::cpu
