// One node of a model on its way into the network.
#pragma once

#include <onnx/defs/schema.h>

#include <map>
#include <string>
#include <vector>

#include "kernels/core/network_spec.h"
#include "server/import/common/refusals.h"

namespace opserve::onnx_import {

using model_import::Printable;
using model_import::Refusals;

// They point into the model, or into libonnx's definitions.
using Attributes = std::map<std::string, const onnx::AttributeProto*, std::less<>>;

struct OnnxNode {
  std::string op;
  // The network's names. An empty one is left out.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes;

  bool HasInput(size_t index) const { return index < inputs.size() && !inputs[index].empty(); }
  bool HasOutput(size_t index) const { return index < outputs.size() && !outputs[index].empty(); }

  // Removes an attribute. Null if it is not there.
  const onnx::AttributeProto* Take(std::string_view name);
};

// Whether the node has the operands and attributes that its version of the op defines. Attributes
// that it should not have are refused and removed.
bool CheckAgainst(const onnx::OpSchema& schema, OnnxNode& node, Refusals& refusals);

// Refuses those that are no numbers, text or lists of either.
Attrs ToAttrs(const OnnxNode& node, Refusals& refusals);

}  // namespace opserve::onnx_import
