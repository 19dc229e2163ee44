// ONNX's ops that are defined by a body of other ops.
#pragma once

#include "server/onnx/network_writer.h"

namespace opserve::onnx_import {

bool HasBody(const onnx::OpSchema& schema);

// The body for a node that has been checked against `schema`. It may depend on the node's
// attributes, dtypes and declared shapes, and there is none if those do not suffice.
std::optional<onnx::FunctionProto> BodyFor(const onnx::OpSchema& schema, const OnnxNode& node,
                                           const NetworkWriter& writer);

}  // namespace opserve::onnx_import
