// Puts a layer into a narrow format with ONNX's own ops. Its products stay as they are, and read
// values that have been rounded and widened again, which the compiler sees through.
#pragma once

#include "kernels/tuning/samples.h"
#include "kernels/tuning/scales.h"

namespace opserve::tuning {

struct Conversion {
  // Each new name starts with `prefix`, as none of the network's does.
  static absl::StatusOr<Conversion> Of(const Layer& layer, const Scales& scales, Format format,
                                       const std::string& prefix, const Allocate& allocate);

  // Its nodes come after those of `spec`.
  void ApplyTo(NetworkSpec& spec, const Layer& layer) const;

  std::vector<NamedTensor> parameters;
  std::vector<NodeSpec> nodes;
  std::string input;                 // What the products read instead.
  std::vector<std::string> weights;  // Likewise, for each of them.
};

}  // namespace opserve::tuning
