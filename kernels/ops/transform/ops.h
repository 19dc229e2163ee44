// Vjp, Vmap and StopGradient.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "kernels/ops/op.h"

namespace opserve::ops {

// The registry's functions, by which a transform finds the op that it wraps.
struct OpLookup {
  absl::StatusOr<std::unique_ptr<const Op>> (*create)(std::string_view name, const Attrs& attrs);
  const OpDef* (*find)(std::string_view name);
};

std::vector<OpDef> TransformOps(OpLookup lookup);

}  // namespace opserve::ops
