#include "server/import/mindir/program.h"

#include <absl/strings/strip.h>

#include <ranges>

namespace opserve::mindir_import {
namespace {

constexpr std::string_view kReference = "REF::";

absl::Status Index(const file::Graph& graph, Program& program) {
  const auto corrupt = [&](std::string_view fault) {
    return Error(Reason::kInvalidFile, "it is corrupt: graph {:?} {}", graph.name(), fault);
  };
  if (graph.outputs_size() != 1) return corrupt("does not have one output");
  if (!program.function_numbers.emplace(graph.name(), program.functions.size()).second) {
    return corrupt("comes twice");
  }
  program.functions.push_back({&graph});
  for (const file::Node& node : graph.nodes()) {
    if (node.outputs_size() != 1) return corrupt("has a node without one output");
    if (IsConstant(node) ? node.attributes().empty() : !node.callee().starts_with(kReference)) {
      return corrupt("has a node that is neither a constant nor a call");
    }
    if (IsConstant(node)) program.constants.emplace(node.outputs(0), &node.attributes(0));
  }
  return absl::OkStatus();
}

void Link(int64_t number, Program& program) {
  Function& function = program.functions[number];
  const auto mention = [&](std::string_view name) {
    const auto found = program.function_numbers.find(name);
    if (found != program.function_numbers.end()) {
      program.functions[found->second].callers.push_back(number);
    }
  };
  std::string_view result = function.graph->outputs(0).name();
  for (const file::Node& node : function.graph->nodes() | std::views::reverse) {
    if (IsConstant(node)) continue;
    mention(CalleeOf(node));
    for (const std::string& input : node.inputs()) mention(input);
    const file::Primitive* primitive = program.PrimitiveOf(node);
    const std::string_view op = primitive != nullptr ? primitive->op() : std::string_view();
    if (op == "raise" || op == "Raise") function.raise = &node;
    if (node.outputs(0) != result) continue;
    function.last = &node;
    if (op == "Depend" && !node.inputs().empty()) result = node.inputs(0);
  }
}

}  // namespace

absl::StatusOr<Program> Program::Of(const file::Model& model) {
  Program program;
  for (const file::Primitive& primitive : model.primitives()) {
    program.primitives.emplace(primitive.name(), &primitive);
  }
  RETURN_IF_ERROR(Index(model.graph(), program));
  for (const file::Graph& graph : model.functions()) RETURN_IF_ERROR(Index(graph, program));
  for (int64_t i = 0; i < std::ssize(program.functions); ++i) Link(i, program);
  return program;
}

const file::Primitive* Program::PrimitiveOf(const file::Node& node) const {
  const auto found = primitives.find(CalleeOf(node));
  return found == primitives.end() ? nullptr : found->second;
}

std::string_view CalleeOf(const file::Node& node) {
  return absl::StripPrefix(node.callee(), kReference);
}

const file::Attribute& ResultTypeOf(const file::Node& node) {
  for (const file::Attribute& attribute : node.attributes()) {
    if (attribute.name() == "shape") return attribute;
  }
  return file::Attribute::default_instance();
}

}  // namespace opserve::mindir_import
