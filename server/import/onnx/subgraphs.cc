#include "server/import/onnx/subgraphs.h"

#include <algorithm>

#include "kernels/ops/onnx/dtypes.h"
#include "server/import/onnx/graph.h"

namespace opserve::onnx_import {
namespace {

// What a loop of no iterations gives. As in ONNX Runtime, an open size counts as 0.
Attrs ScanAttrs(std::span<const std::string> scans, const NetworkWriter& writer) {
  Dims dtypes;
  std::vector<Dims> sizes;
  for (const std::string& name : scans) {
    const std::optional<DType> dtype = writer.DTypeOf(name);
    if (!dtype) return {};
    for (const int64_t size : writer.DeclaredShape(name).value_or(Dims())) {
      sizes.push_back({std::ssize(dtypes), std::clamp<int64_t>(size, 0, kMaxAttribute)});
    }
    dtypes.push_back(ops::onnx::NumberOf(*dtype));
  }
  if (scans.empty()) return {};
  return {{"scan_dtypes", ToAttr(dtypes)}, {"scan_sizes", ToAttr(sizes)}};
}

void AddClosed(OnnxNode node, Attrs attrs, std::vector<Subgraph> subgraphs, Steps& steps) {
  const NameList captured = model_import::Capture(subgraphs);
  if (!steps.Charge(captured)) return;
  node.inputs.insert(node.inputs.end(), captured.begin(), captured.end());
  if (node.op == "Loop") attrs["captured"] = {static_cast<double>(captured.size())};
  steps.writer().AddWithSubgraphs(std::move(node), std::move(attrs), std::move(subgraphs));
}

}  // namespace

bool HasCounts(const OnnxNode& node, const std::string& attribute, size_t inputs, size_t outputs,
               NetworkWriter& writer) {
  const Interface own = InterfaceOf(node.attributes.at(attribute)->g());
  if (own.inputs.size() == inputs && own.outputs.size() == outputs) return true;
  writer.refusals().Add(Refusals::Kind::kOperand, fmt::format("{}.{}", node.op, attribute),
                        fmt::format("it must have {} inputs and {} outputs, got {} and {}", inputs,
                                    outputs, own.inputs.size(), own.outputs.size()));
  return false;
}

Subgraph NewLoopBody(Steps& steps) {
  Subgraph body{"body", {steps.NewName("iteration"), steps.NewName("cond")}};
  steps.writer().DeclareDType(body.inputs[0], DType::kInt64);
  steps.writer().DeclareDType(body.inputs[1], DType::kBool);
  return body;
}

void AddIfNode(OnnxNode node, std::vector<Subgraph> branches, Steps& steps) {
  AddClosed(std::move(node), {}, std::move(branches), steps);
}

void AddLoopNode(OnnxNode node, Subgraph body, Steps& steps) {
  const auto results = std::span(body.outputs).subspan(1);
  for (size_t i = 0; i < results.size(); ++i) {
    steps.writer().DeclareDType(node.outputs[i], steps.writer().DTypeOf(results[i]));
  }
  Attrs attrs = ScanAttrs(results.subspan(node.inputs.size() - kLoopControls), steps.writer());
  std::vector<Subgraph> subgraphs;
  subgraphs.push_back(std::move(body));
  AddClosed(std::move(node), std::move(attrs), std::move(subgraphs), steps);
}

}  // namespace opserve::onnx_import
