#include "tests/kernels/cpu/random_cases.h"

#include <algorithm>

namespace opserve::testing {

Dims RandomCases::Shape(int rank, int64_t max_elements) {
  Dims shape(rank);
  for (const int64_t axis : Permutation(rank)) {
    const int64_t limit = OneOf(std::array<int64_t, 5>{4, 9, 40, 150, 5000});
    shape[axis] = Between(1, std::min(limit, max_elements));
    max_elements /= shape[axis];
  }
  return shape;
}

Dims RandomCases::Broadcastable(Dims shape) {
  for (int64_t& size : shape) size = OneIn(3) ? 1 : size;
  return shape;
}

Value RandomCases::View(TestGraph& graph, const TensorType& type) {
  if (OneIn(3)) return graph.RandomInput(type);
  const int rank = type.rank();
  const Dims distinct = OneIn(5) ? Broadcastable(type.shape) : type.shape;
  const Dims permutation = OneIn(3) ? Iota(rank) : Permutation(rank);
  TensorType stored = type;
  for (int axis = 0; axis < rank; ++axis) {
    stored.shape[permutation[axis]] = distinct[axis] + (OneIn(5) ? 1 : 0);
  }
  Value x = graph.Transpose(graph.RandomInput(stored), permutation);
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t start = Between(0, graph.type(x).dim(axis) - distinct[axis]);
    x = graph.Slice(x, axis, start, distinct[axis]);
  }
  return graph.Broadcast(x, type.shape);
}

Dims RandomCases::Permutation(int rank) {
  Dims permutation = Iota(rank);
  std::ranges::shuffle(permutation, engine_);
  return permutation;
}

Tensor TensorOf(const TensorType& type, const std::vector<double>& values) {
  return Tensor::FromValues(type, values).value();
}

}  // namespace opserve::testing
