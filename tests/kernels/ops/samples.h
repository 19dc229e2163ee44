// A small valid call of each op.
#pragma once

#include <vector>

#include "kernels/core/network_spec.h"
#include "kernels/ops/schema.h"

namespace opserve::op_reference {

struct Sample {
  Attrs attrs;
  std::vector<Tensor> inputs;
  // By input, whether its values are arbitrary. The others are indices, or decide a shape.
  std::vector<bool> is_free;
};

// All but those that need subgraphs.
const std::vector<const OpSchema*>& SampledOps();

// `dtype` is that of the op's data. The seed changes only the free inputs.
Sample SampleOf(const OpSchema& op, DType dtype, int seed = 0);

}  // namespace opserve::op_reference
