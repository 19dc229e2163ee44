#include "server/import/onnx/control_flow.h"

#include <algorithm>

#include "kernels/ops/onnx/dtypes.h"
#include "server/import/onnx/network_writer.h"

namespace opserve::onnx_import {
namespace {

// Before the carried values, a Loop takes M and cond, and its body the iteration number and cond.
constexpr size_t kLoopControls = 2;

bool HasCounts(const OnnxNode& node, const Subgraph& subgraph, size_t inputs, size_t outputs,
               NetworkWriter& writer) {
  if (subgraph.inputs.size() == inputs && subgraph.outputs.size() == outputs) return true;
  writer.refusals().Add(Refusals::Kind::kOperand, fmt::format("{}.{}", node.op, subgraph.name),
                        fmt::format("it must have {} inputs and {} outputs, got {} and {}", inputs,
                                    outputs, subgraph.inputs.size(), subgraph.outputs.size()));
  return false;
}

// These give no subgraphs for a node that is refused.
absl::StatusOr<std::vector<Subgraph>> BranchesOf(const OnnxNode& node, SubgraphTranslator translate,
                                                 NetworkWriter& writer) {
  std::vector<Subgraph> branches;
  bool is_valid = true;
  for (const char* name : {"then_branch", "else_branch"}) {
    ASSIGN_OR_RETURN(branches.emplace_back(), translate(*node.attributes.at(name), {}));
    is_valid &= HasCounts(node, branches.back(), 0, node.outputs.size(), writer);
  }
  if (!is_valid) branches.clear();
  return branches;
}

absl::StatusOr<std::vector<Subgraph>> BodyOf(const OnnxNode& node, SubgraphTranslator translate,
                                             NetworkWriter& writer) {
  const auto carried = std::span(node.inputs).subspan(kLoopControls);
  std::vector<std::optional<DType>> dtypes = {DType::kInt64, DType::kBool};
  dtypes.reserve(node.inputs.size());
  for (const std::string& name : carried) dtypes.push_back(writer.DTypeOf(name));
  ASSIGN_OR_RETURN(Subgraph body, translate(*node.attributes.at("body"), dtypes));

  std::vector<Subgraph> subgraphs;
  if (std::ranges::count(carried, "") > 0 || node.outputs.size() < carried.size()) {
    writer.refusals().Add(Refusals::Kind::kOperand, node.op,
                          "each carried value needs an input and an output");
    return subgraphs;
  }
  if (!HasCounts(node, body, node.inputs.size(), 1 + node.outputs.size(), writer)) return subgraphs;
  // ONNX Runtime feeds these two as vectors to a body that declares them so.
  for (std::string& input : std::span(body.inputs).first(kLoopControls)) {
    if (writer.DeclaredShape(input).value_or(Dims()).size() != 1) continue;
    const std::string vector = std::exchange(input, writer.NewName(input + "/scalar"));
    const NetworkWriter::Redirect into_body(writer, body);
    writer.Add({"Reshape", {input, writer.Ints({1})}, {vector}});
  }
  subgraphs.push_back(std::move(body));
  return subgraphs;
}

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

}  // namespace

bool IsControlFlow(std::string_view op) { return op == "If" || op == "Loop"; }

absl::StatusOr<int64_t> AddControlFlow(OnnxNode node, SubgraphTranslator translate,
                                       NetworkWriter& writer) {
  const bool is_loop = node.op == "Loop";
  if (is_loop && node.inputs.size() < kLoopControls) node.inputs.resize(kLoopControls);
  ASSIGN_OR_RETURN(std::vector<Subgraph> subgraphs,
                   is_loop ? BodyOf(node, translate, writer) : BranchesOf(node, translate, writer));
  if (subgraphs.empty()) return 0;

  const auto results = std::span(subgraphs[0].outputs).last(node.outputs.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.HasOutput(i)) writer.DeclareDType(node.outputs[i], writer.DTypeOf(results[i]));
  }
  const std::vector<std::string> captured = model_import::Capture(subgraphs);
  node.inputs.insert(node.inputs.end(), captured.begin(), captured.end());
  Attrs attrs;
  if (is_loop) {
    const size_t carried = node.inputs.size() - captured.size() - kLoopControls;
    attrs = ScanAttrs(results.subspan(carried), writer);
    attrs["captured"] = {static_cast<double>(captured.size())};
  }
  writer.AddWithSubgraphs(std::move(node), std::move(attrs), std::move(subgraphs));

  int64_t bytes = 0;
  for (const std::string& name : captured) bytes += 1 + std::ssize(name);
  return bytes;
}

}  // namespace opserve::onnx_import
