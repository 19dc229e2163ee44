#pragma once

#include "kernels/compiler/passes/fold.h"

namespace opserve {

// Moves what follows a convolution or a float product into it, where nothing else reads the value
// between them: a bias, a residual and an activation go into its epilogue. With `may_regroup`, and
// where regrouping.h finds it safe, a constant scale per channel, such as a batch norm's, also goes
// into its weights, and further shifts into its bias. Runs before FoldConstants, which drops the
// dead nodes that it leaves.
//
// An activation is a ReLU, a ReLU6, a hard-swish, or a chain that activation_chains.h finds.
//
// `evaluate` is only for looking at constants: none of its results enters the graph.
//
// With `is_on_gpu`, GELU also joins a matmul of 16-bit floats.
absl::StatusOr<Graph> FuseEpilogues(const Graph& graph, bool may_regroup, bool is_on_gpu,
                                    Evaluate evaluate);

}  // namespace opserve
