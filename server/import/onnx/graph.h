// The names and shapes that a graph declares, be it the model's own or a subgraph.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "server/import/onnx/network_writer.h"

namespace opserve::onnx_import {

// The network's name for each value of a graph or a function.
using Names = absl::flat_hash_map<std::string, std::string>;

struct Interface {
  // Without the initializers, which older exporters list as inputs too.
  std::vector<const onnx::ValueInfoProto*> inputs;
  // The initializers, and then `inputs`.
  std::vector<std::string> given;
  std::vector<std::string> outputs;
};

Interface InterfaceOf(const onnx::GraphProto& graph);

// The names that `graph`, or a subgraph within it, reads from the scopes around it. Each comes
// once.
std::vector<std::string_view> OuterReads(const onnx::GraphProto& graph);

// A measure of the work of one pass over the names in `graph` and its subgraphs.
int64_t NameBytesOf(const onnx::GraphProto& graph);

Dims SizesOf(const onnx::TensorShapeProto& shape);
void DeclareShapes(const onnx::GraphProto& graph, const Names& names, NetworkWriter& writer);

}  // namespace opserve::onnx_import
