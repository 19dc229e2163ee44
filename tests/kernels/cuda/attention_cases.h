// composites::Attention on random values, with the adjustments that exporters write.
#pragma once

#include "kernels/ir/attention.h"
#include "tests/support/graph_testing.h"

namespace opserve::testing {

struct AttentionCase {
  // Scores are scaled and then hidden by a mask of bools, which leaves the first query no key.
  Value AddTo(TestGraph& graph) const;

  DType dtype = DType::kFloat32;
  int64_t batch = 2, heads = 2, key_heads = heads, queries = 19, keys = 37, depth = 16, width = 16;
  bool is_masked = true, guards_nan = true;
};

}  // namespace opserve::testing
