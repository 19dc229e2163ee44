// Turns If and Loop, whose subgraphs may read any value around them, into nodes with closed
// subgraphs. This is closure conversion: each such value becomes an input of the node.
#pragma once

#include <absl/functional/function_ref.h>

#include "server/import/onnx/network_writer.h"

namespace opserve::onnx_import {

bool IsControlFlow(std::string_view op);

// Translates the graph in an attribute, given the dtypes of its inputs as far as they are known.
// The result is still open: it reads outer values by their names in the network.
using SubgraphTranslator = absl::FunctionRef<absl::StatusOr<Subgraph>(
    const onnx::AttributeProto& graph, std::span<const std::optional<DType>> input_dtypes)>;

// `node` has been checked against its op. Returns the size of the names that it had to repeat.
absl::StatusOr<int64_t> AddControlFlow(OnnxNode node, SubgraphTranslator translate,
                                       NetworkWriter& writer);

}  // namespace opserve::onnx_import
