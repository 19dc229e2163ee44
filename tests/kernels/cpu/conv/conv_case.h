// Convolutions to test, written out or drawn at random.
#pragma once

#include <random>

#include "tests/support/graph_testing.h"

namespace opserve::testing {

inline constexpr std::array kFloatDTypes = {DType::kFloat32, DType::kFloat16, DType::kBFloat16,
                                            DType::kFloat64};

struct ConvCase {
  DType dtype = DType::kFloat32;
  int64_t batch = 1, groups = 1;
  int64_t in_channels = 1, out_channels = 1;  // Of one group.
  Dims image;
  Window window;
  Epilogue epilogue;
  bool channels_last = false;
  int64_t offset_groups = 0;  // Above 0, the convolution is deformable.
  bool allow_winograd = false;
  std::optional<Tensor> weights, bias;
  std::optional<Tolerance> tolerance;  // In place of what the dtype and the sums allow.

  TensorType input_type() const;
  TensorType weight_type() const;
  TensorType output_type() const;
  TensorType offsets_type() const;

  // Compares it with the reference. What is not given is random.
  ::testing::AssertionResult Matches(const Backend& backend, std::string_view kernel,
                                     const std::optional<Tensor>& x = {},
                                     const std::optional<Tensor>& offsets = {}) const;
};

// The same along each of `rank` axes.
Window SquareWindow(int rank, int64_t size, int64_t stride, int64_t pad, int64_t dilation = 1);

class ConvDice {
 public:
  explicit ConvDice(uint64_t seed) : engine_(seed) {}

  int64_t Between(int64_t low, int64_t high);
  // Any dtype, batch, window, image and epilogue, with one channel.
  ConvCase Case(int rank, int64_t max_taps, int64_t max_width);

 private:
  std::mt19937_64 engine_;
};

// A random tensor with `values` at every `period`th element, in turn.
Tensor Sprinkled(const TensorType& type, int64_t period, const std::vector<double>& values);

}  // namespace opserve::testing
