// The gradients of convolutions and pools, checked against loops that follow their definitions.
#pragma once

#include "tests/kernels/cpu/random_cases.h"

namespace opserve::testing {

struct ConvGradientCase {
  enum class Of { kData, kFilter };

  // Any window of `rank` axes, on a small image with few channels.
  static ConvGradientCase Draw(RandomCases& random, int rank);
  // With 3x3 taps, a stride of 1 and padding of 1.
  static ConvGradientCase Ordinary(int64_t batch, int64_t in_channels, int64_t out_channels,
                                   Dims image);

  TensorType x_type() const;
  TensorType weight_type() const;
  TensorType dy_type() const;

  // `other` is the weight or x.
  Tensor Expected(Of of, const Tensor& dy, const Tensor& other) const;
  absl::StatusOr<GraphRun> Run(const Backend& backend, Of of, const Tensor& dy,
                               const Tensor& other) const;
  // On random tensors. If `kernel` is given, some step's kernel must have that in its name.
  ::testing::AssertionResult Matches(const Backend& backend, Of of,
                                     std::string_view kernel = "") const;

  DType dtype = DType::kFloat32;
  int64_t batch = 1, groups = 1;
  int64_t in_channels = 1, out_channels = 1;  // Of one group.
  Dims image;
  Window window;
  bool allow_winograd = false;
};

// Seeded draws of every dtype and rank.
void CheckConvGradients(const Backend& backend, int count);
// Those of maxima have ties, NaN and windows of nothing but -infinity.
void CheckPoolGradients(const Backend& backend, int count);

}  // namespace opserve::testing
