#include "server/import/onnx/signal_rules.h"

#include <algorithm>

namespace opserve::onnx_import {
namespace {

// An op whose attribute gives the dtype of its one output.
struct Typed {
  std::string_view op, attribute;
  std::optional<DType> usual;  // Unless that is the input's.
};

constexpr Typed kTyped[] = {
    {"Bernoulli", "dtype", std::nullopt},
    {"BlackmanWindow", "output_datatype", DType::kFloat32},
    {"HammingWindow", "output_datatype", DType::kFloat32},
    {"HannWindow", "output_datatype", DType::kFloat32},
    {"MelWeightMatrix", "output_datatype", DType::kFloat32},
    {"Multinomial", "dtype", DType::kInt32},
    {"RandomNormal", "dtype", DType::kFloat32},
    {"RandomNormalLike", "dtype", std::nullopt},
    {"RandomUniform", "dtype", DType::kFloat32},
    {"RandomUniformLike", "dtype", std::nullopt},
};

void AddTyped(const Typed& typed, const OnnxNode& node, NetworkWriter& writer) {
  std::optional<DType> dtype = typed.usual ? typed.usual : writer.DTypeOf(node.inputs[0]);
  if (const auto given = node.attributes.find(typed.attribute); given != node.attributes.end()) {
    dtype = writer.Require(given->second->i(), fmt::format("{}.{}", typed.op, typed.attribute));
    if (!dtype) return;
  }
  writer.Add(node);
  writer.DeclareDType(node.outputs[0], dtype);
}

void AddDftWithAxisAsInput(OnnxNode& node, NetworkWriter& writer) {
  const onnx::AttributeProto* axis = node.Take("axis");
  node.inputs.resize(2);
  node.inputs.push_back(writer.Ints({axis != nullptr ? axis->i() : 1}));
  writer.Add(node);
}

}  // namespace

bool RewriteSignalOp(OnnxNode& node, int version, NetworkWriter& writer) {
  if (node.op == "DFT" && version < 20) {
    AddDftWithAxisAsInput(node, writer);
    return true;
  }
  const Typed* typed = std::ranges::find(kTyped, node.op, &Typed::op);
  if (typed == std::end(kTyped)) return false;
  AddTyped(*typed, node, writer);
  return true;
}

}  // namespace opserve::onnx_import
