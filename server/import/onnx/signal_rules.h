// The rules for ONNX's random and signal ops.
#pragma once

#include "server/import/onnx/network_writer.h"

namespace opserve::onnx_import {

// False, with the node as it was, if no rule is for this version of its op.
bool RewriteSignalOp(OnnxNode& node, int version, NetworkWriter& writer);

}  // namespace opserve::onnx_import
