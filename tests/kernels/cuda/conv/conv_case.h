// Convolutions to test, written briefly or drawn at random.
#pragma once

#include <random>

#include "tests/support/graph_testing.h"

namespace opserve::testing {

struct ConvCase {
  // `pad` on every side, and one stride and one dilation for every axis.
  ConvCase& Steps(int64_t stride, int64_t pad, int64_t dilation = 1);

  int64_t groups() const { return x[1] / weight[1]; }
  int64_t terms() const { return Product(weight) / weight[0]; }
  Window window() const;
  TensorType output() const;

  // A random x, in this layout.
  Value AddX(TestGraph& graph) const;
  // Of `operands`, and of a random bias and residual where it has them. Offset groups deform it.
  Value AddConv(TestGraph& graph, Values operands, int64_t offset_groups = 0) const;

  DType dtype = DType::kFloat32;
  Dims x, weight;
  Epilogue epilogue;
  bool channels_last = false;
  Dims stride, dilation, pad_before, pad_after;  // Empty ones are 1, 1, 0 and 0.
};

std::string format_as(const ConvCase& conv);

// On random operands, by a kernel that has `kernel` in its name.
::testing::AssertionResult ConvMatchesReference(const Backend& backend, const ConvCase& conv,
                                                std::string_view kernel);

class RandomCases {
 public:
  explicit RandomCases(uint64_t seed) : random_(seed) {}

  int64_t Between(int64_t low, int64_t high);
  // Each of the twelve once in twelve calls.
  Epilogue NextEpilogue(DType dtype);
  // Uneven taps, strides, dilations and padding, on a small image in either layout.
  ConvCase Conv(DType dtype, int rank, int64_t groups, int64_t group_channels,
                int64_t group_filters);

 private:
  std::mt19937_64 random_;
  int epilogues_ = 0;
};

}  // namespace opserve::testing
