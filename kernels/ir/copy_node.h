// Adds a node of another graph, whose inputs are already values of this one.
#pragma once

#include <utility>

#include "kernels/ir/builder.h"

namespace opserve {

// Gives all its results.
inline Values AddWithResults(Builder& builder, Node node) {
  node.extra_types.insert(node.extra_types.begin(), std::move(node.type));
  return builder.AddMany(std::move(node.primitive), std::move(node.inputs),
                         std::move(node.extra_types));
}

// A reshape or a transpose absorbs an input of its kind, as it would have had it been built here.
// So the copy merges with such work, and so does all that follows it.
inline Value AddAsBuilt(Builder& builder, Node node) {
  if (Is<prim::Reshape>(node.primitive)) {
    return builder.Reshape(node.inputs[0], std::move(node.type.shape));
  }
  if (const auto* transpose = std::get_if<prim::Transpose>(&node.primitive)) {
    return builder.Transpose(node.inputs[0], transpose->permutation);
  }
  return builder.Add(std::move(node));
}

}  // namespace opserve
