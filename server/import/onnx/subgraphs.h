// Closes subgraphs, which in a model may read any value around them. This is closure conversion:
// each such value becomes an input of the subgraph's node.
#pragma once

#include <absl/functional/function_ref.h>

#include "server/import/onnx/containers.h"

namespace opserve::onnx_import {

// Adds the nodes of the graph in an attribute wherever the writer now adds nodes, with the given
// values as its inputs. Returns its outputs.
using SubgraphTranslator = absl::FunctionRef<absl::StatusOr<NameList>(
    std::string_view attribute, std::span<const std::string> inputs)>;

// Before the carried values, a Loop takes M and cond, and its body the iteration number and cond.
inline constexpr size_t kLoopControls = 2;

// Refuses the node unless the graph in its attribute has that many inputs and outputs.
bool HasCounts(const OnnxNode& node, const std::string& attribute, size_t inputs, size_t outputs,
               NetworkWriter& writer);

// With its first two inputs.
Subgraph NewLoopBody(Steps& steps);

// These take nodes on tensors alone, and subgraphs that are still open.
void AddIfNode(OnnxNode node, std::vector<Subgraph> branches, Steps& steps);
void AddLoopNode(OnnxNode node, Subgraph body, Steps& steps);

}  // namespace opserve::onnx_import
