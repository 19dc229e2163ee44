// The parts of a network whose precision can be chosen.
#pragma once

#include <string>
#include <vector>

#include "kernels/compiler/network.h"

namespace opserve::tuning {

// A node that multiplies its input 0 by constant float32 weights, its input 1.
struct Product {
  int64_t outputs() const { return weights.type().dim(output_axis); }
  int64_t channels() const { return weights.type().dim(1 - output_axis); }
  int64_t taps() const { return weights.type().element_count() / outputs() / channels(); }

  // Calls `visit(its index, output, channel, weight)` for each weight, in the order of memory.
  void ForEachWeight(const auto& visit) const {
    const std::span<const float> values = weights.elements<float>();
    const int64_t rows = weights.shape()[0], columns = weights.shape()[1], run = taps();
    for (int64_t row = 0, i = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        for (const int64_t end = i + run; i < end; ++i) {
          visit(i, output_axis == 0 ? row : column, output_axis == 0 ? column : row, values[i]);
        }
      }
    }
  }

  int node;
  Tensor weights;   // On the host.
  int output_axis;  // 0 or 1. The other counts the input's channels, and any further ones the taps.
};

// What the samples show of a layer's input.
struct Activations {
  // `x` is on the host.
  void Add(const Tensor& x, int channel_axis);

  // Whether they are finite, and not all 0.
  bool show_range() const { return are_finite && lowest != highest; }

  int rank = 0, sample_count = 0;
  bool are_finite = true;
  std::vector<float> lowest, highest;  // Of each channel, and 0.
  std::vector<float> rows;             // Some of the vectors along the channels.
};

// The products that read one value. They share its conversion, and so their format.
struct Layer {
  int channel_axis() const { return is_convolution ? 1 : -1; }

  std::string input;
  bool is_convolution;
  std::vector<Product> products;
  Activations activations;
};

// Gives the values of these names, on the host.
using EvaluateConstants =
    absl::FunctionRef<absl::StatusOr<std::vector<Tensor>>(const std::vector<std::string>& names)>;

// In the order of execution, and with no activations yet. Subgraphs are not searched.
absl::StatusOr<std::vector<Layer>> FindLayers(const Network& network, EvaluateConstants evaluate);

}  // namespace opserve::tuning
