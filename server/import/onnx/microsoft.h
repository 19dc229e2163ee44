// ONNX Runtime's own ops. libonnx has no definitions of them, so our schemas check their nodes.
#pragma once

#include "server/import/onnx/network_writer.h"

namespace opserve::onnx_import {

// Whether an `onnx.microsoft.` op stands for the op of this domain and name.
bool IsMicrosoftOp(std::string_view domain, std::string_view op);

// ONNX's definition of an op that ONNX Runtime had first, and that ONNX took over as it was. Null
// for others.
const onnx::OpSchema* AdoptedSchema(std::string_view domain, std::string_view op);

void AddMicrosoftOp(OnnxNode node, NetworkWriter& writer);

}  // namespace opserve::onnx_import
