// The corrections that ONNX made to Attention after libonnx 1.22, with no new opset.
#pragma once

#include "server/import/onnx/node.h"

namespace opserve::onnx_import {

// Amends libonnx's body for `node`. A query that may see no key gives 0, and with a static cache
// the causal mask ends at the last filled place. A hidden key has no effect, and nor has an
// unfilled place's value.
void ApplyAttentionErrata(const OnnxNode& node, onnx::FunctionProto& body);

}  // namespace opserve::onnx_import
