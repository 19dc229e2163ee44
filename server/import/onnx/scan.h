// Writes a Scan as an onnx.Loop that gathers a slice of each scan input.
#pragma once

#include "server/import/onnx/subgraphs.h"

namespace opserve::onnx_import {

// `node` has been checked against `version` of its op, and all its outputs have names.
absl::Status AddScan(const OnnxNode& node, int version, SubgraphTranslator translate,
                     Containers& containers);

}  // namespace opserve::onnx_import
