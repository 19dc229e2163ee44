// Seeded random shapes and views, for comparing kernels with the reference.
#pragma once

#include <random>
#include <vector>

#include "tests/support/graph_testing.h"

namespace opserve::testing {

inline constexpr std::array kFloatDTypes = {DType::kFloat16, DType::kBFloat16, DType::kFloat32,
                                            DType::kFloat64};
// One for each element size.
inline constexpr std::array kSizedDTypes = {DType::kUint8, DType::kInt16, DType::kFloat32,
                                            DType::kInt64};

class RandomCases {
 public:
  // Both ends are included.
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  bool OneIn(int64_t n) { return Between(1, n) == 1; }

  template <typename Choices>
  auto OneOf(const Choices& choices) {
    return choices[Between(0, std::ssize(choices) - 1)];
  }

  // Mixes sizes below, around and far above a vector's.
  Dims Shape(int rank, int64_t max_elements);
  // `shape` with some sizes of 1.
  Dims Broadcastable(Dims shape);

  // An input that may be transposed, have gaps and repeat elements.
  Value View(TestGraph& graph, const TensorType& type);

 private:
  Dims Permutation(int rank);

  std::mt19937_64 engine_;
};

// A host tensor of `values`, rounded to the dtype.
Tensor TensorOf(const TensorType& type, const std::vector<double>& values);

}  // namespace opserve::testing
