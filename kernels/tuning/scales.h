// The scales with which a layer is quantised, and the noise that each format adds to it.
//
// A few channels of an input are often far larger than the rest. Dividing them by a factor that the
// weights take up shares the range out, as in SmoothQuant (Xiao et al., 2023).
#pragma once

#include <array>

#include "kernels/tuning/layers.h"

namespace opserve::tuning {

enum class Format : uint8_t {
  kFloat32,
  kFloat16,
  kBFloat16,
  kInt8,
  kInt7,  // int8 with smaller weights, whose products a CPU with no VNNI can add up in 16 bits.
};

inline constexpr std::array kNarrowFormats = {Format::kFloat16, Format::kBFloat16, Format::kInt8,
                                              Format::kInt7};

std::string_view NameOf(Format format);

struct Scales {
  // For a layer with finite activations.
  static Scales For(const Layer& layer);

  // What one step of each output's quantised weights stands for.
  std::vector<float> StepsOf(const Product& product, Format format) const;
  // The variance that the format adds to the layer's outputs, summed over them.
  double NoiseOf(const Layer& layer, Format format) const;

  std::vector<float> factors;  // That divide the input's channels.
  bool is_smoothed = false;    // Whether any is not 1.
  // Of a convolution's input, after that. A matmul finds them for each row, as it runs.
  float step = 1;
  int zero_point = 0;
};

}  // namespace opserve::tuning
