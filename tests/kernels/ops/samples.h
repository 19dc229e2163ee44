// A small valid call of each op.
#pragma once

#include <vector>

#include "kernels/core/network_spec.h"
#include "kernels/ops/schema.h"

namespace opserve::op_reference {

struct Sample {
  Attrs attrs;
  std::vector<Tensor> inputs;
  // By input: whether the seed changes it, which it does not if it may decide a shape, and whether
  // any other small positive values would do, which they would not for indices.
  std::vector<bool> varies, is_free;
  size_t output_count = 0;  // With the optional outputs of MindSpore's ops. 0 is the op's default.
};

// All but those that only run other ops, such as If and Vjp.
const std::vector<const OpSchema*>& SampledOps();

// `dtype` is that of the op's data.
Sample SampleOf(const OpSchema& op, DType dtype, int seed = 0);

// Whether its samples take random numbers from the run, so that no two nodes or slices agree.
bool Draws(const OpSchema& op);

}  // namespace opserve::op_reference
