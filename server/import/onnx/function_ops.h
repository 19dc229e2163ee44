// ONNX's ops that are defined by a body of other ops.
#pragma once

#include "server/import/onnx/network_writer.h"

namespace opserve::onnx_import {

bool HasBody(const onnx::OpSchema& schema);

// The body for a node that has been checked against `schema`. It may depend on the node's
// attributes and dtypes, and there is none if those do not suffice.
std::optional<onnx::FunctionProto> BodyFor(const onnx::OpSchema& schema, const OnnxNode& node,
                                           const NetworkWriter& writer);

// A body rounds after each of its nodes, where an op on 16-bit floats must round once. So this
// gives `node` float32 operands in place of those, and returns the nodes that narrow its results.
std::vector<OnnxNode> WidenToFloat32(const onnx::OpSchema& schema, OnnxNode& node,
                                     NetworkWriter& writer);

}  // namespace opserve::onnx_import
