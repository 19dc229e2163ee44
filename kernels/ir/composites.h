// The composites that back ends may claim, by prim::Composite::name. All are rowwise, and their
// axes are negative, counting from the end.
#pragma once

#include <string_view>

namespace opserve::composites {

// Floats. Attributes: the axis. exp(x - max) / sum(exp(x - max)) along it, rounded once.
inline constexpr std::string_view kSoftmax = "Softmax";

// Likewise: x - max - log(sum(exp(x - max))).
inline constexpr std::string_view kLogSoftmax = "LogSoftmax";

// Floats of one dtype: x, a scale and optionally a bias, both with the sizes of the normalised
// axes. Attributes: the first of those axes, and epsilon. Gives (x - mean) / sqrt(variance +
// epsilon) * scale + bias, rounded once. With three results it also gives the mean and 1 /
// sqrt(variance + epsilon), in the accumulator's dtype and with size 1 on those axes.
inline constexpr std::string_view kLayerNorm = "LayerNorm";

}  // namespace opserve::composites
