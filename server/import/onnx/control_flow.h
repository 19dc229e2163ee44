// Turns If, Loop, Scan and SequenceMap into onnx.If and onnx.Loop on tensors.
#pragma once

#include "server/import/onnx/subgraphs.h"

namespace opserve::onnx_import {

bool IsControlFlow(std::string_view op);

// `node` has been checked against `version` of its op. If it is refused, its graphs may not have
// been translated.
absl::Status AddControlFlow(OnnxNode node, int version, SubgraphTranslator translate,
                            Containers& containers);

}  // namespace opserve::onnx_import
