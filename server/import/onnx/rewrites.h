// Turns a node of any opset into `onnx.` ops, which follow the newest.
#pragma once

#include "server/import/onnx/network_writer.h"

namespace opserve::onnx_import {

// Whether Rewrite takes this op of the default domain.
bool CanRewrite(std::string_view op);

// `node` has been checked against `version` of its op.
void Rewrite(OnnxNode node, int version, NetworkWriter& writer);

}  // namespace opserve::onnx_import
