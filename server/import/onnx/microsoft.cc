#include "server/import/onnx/microsoft.h"

#include <algorithm>

#include "kernels/ops/registry.h"
#include "server/import/onnx/rewrites.h"

namespace opserve::onnx_import {
namespace {

using Kind = Refusals::Kind;

constexpr std::string_view kDomain = "com.microsoft";

struct Adoption {
  std::string_view domain, op;
  int opset;  // In which ONNX's op has those rules.
};

constexpr Adoption kAdoptions[] = {
    {"", "LayerNormalization", 17}, {kDomain, "DequantizeLinear", 21}, {kDomain, "GatherND", 11},
    {kDomain, "GridSample", 16},    {kDomain, "QuantizeLinear", 21},   {kDomain, "Trilu", 14},
};

// An output has the dtype of the op's data, or else of its first input, unless it is listed here.
struct OutputDType {
  static constexpr size_t kNoInput = SIZE_MAX;

  std::string_view op;
  size_t output;
  size_t like_input;
  DType otherwise = DType::kFloat32;  // If that input is left out.
};

constexpr OutputDType kOutputDTypes[] = {
    {"EmbedLayerNormalization", 1, OutputDType::kNoInput, DType::kInt32},
    {"SimplifiedLayerNormalization", 0, 1},
    {"SimplifiedLayerNormalization", 1, OutputDType::kNoInput},
    {"SkipLayerNormalization", 1, OutputDType::kNoInput},
    {"SkipLayerNormalization", 2, OutputDType::kNoInput},
    {"SkipSimplifiedLayerNormalization", 1, OutputDType::kNoInput},
    {"SkipSimplifiedLayerNormalization", 2, OutputDType::kNoInput},
    {"GatherBlockQuantized", 0, 2},
    {"MatMulIntegerToFloat", 0, 2},
    {"QAttention", 0, 2},
    {"QAttention", 1, 2},
    {"QEmbedLayerNormalization", 0, OutputDType::kNoInput},
    {"QEmbedLayerNormalization", 1, OutputDType::kNoInput, DType::kInt32},
    {"QGemm", 0, 8},
    {"QLinearConv", 0, 7},
};

// Attributes that our op lacks, with a value at which they change nothing. Any other is refused.
struct IdleAttribute {
  std::string_view op, name, value;
};

constexpr IdleAttribute kIdleAttributes[] = {
    {"Attention", "past_present_share_buffer", "0"},
    {"EmbedLayerNormalization", "mask_index_type", "0"},
    {"EmbedLayerNormalization", "mask_index_type", "1"},
    {"GroupQueryAttention", "k_quant_type", "NONE"},
    {"GroupQueryAttention", "kv_cache_bit_width", "0"},
    {"GroupQueryAttention", "v_quant_type", "NONE"},
    {"MatMulBnb4", "training_mode", "0"},
    {"MatMulBnb4", "transB", "1"},
    {"QAttention", "past_present_share_buffer", "0"},
    {"QEmbedLayerNormalization", "mask_index_type", "0"},
    {"QEmbedLayerNormalization", "mask_index_type", "1"},
    {"RotaryEmbedding", "is_packed_batching", "0"},
    {"RotaryEmbedding", "scale", "1"},
    {"SimplifiedLayerNormalization", "stash_type", "1"},
};

// Inputs that our op lacks. They come after all that it has.
struct LackedInput {
  std::string_view op;
  size_t index;
  std::string_view name;
};

constexpr LackedInput kLackedInputs[] = {
    {"Attention", 6, "past_sequence_length"},
    {"GroupQueryAttention", 12, "k_scale"},
    {"GroupQueryAttention", 13, "v_scale"},
    {"MultiHeadAttention", 8, "past_sequence_length"},
    {"MultiHeadAttention", 9, "cache_indirection"},
};

std::string OurName(std::string_view op) {
  return fmt::format("microsoft.{}", op == "TransposeMatMul" ? "FusedMatMul" : op);
}

std::string TextOf(const onnx::AttributeProto& attribute) {
  switch (attribute.type()) {
    case onnx::AttributeProto::INT: return fmt::to_string(attribute.i());
    case onnx::AttributeProto::FLOAT: return fmt::to_string(attribute.f());
    default: return attribute.s();
  }
}

void DropIdleAttributes(OnnxNode& node) {
  for (const auto& [op, name, value] : kIdleAttributes) {
    const auto given = node.attributes.find(name);
    if (op == node.op && given != node.attributes.end() && TextOf(*given->second) == value) {
      node.attributes.erase(given);
    }
  }
}

std::optional<DType> DTypeOfOutput(const OpSchema& schema, const OnnxNode& node, size_t output,
                                   const NetworkWriter& writer) {
  for (const OutputDType& rule : kOutputDTypes) {
    if (rule.op != node.op || rule.output != output) continue;
    return node.HasInput(rule.like_input) ? writer.DTypeOf(node.inputs[rule.like_input])
                                          : rule.otherwise;
  }
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.HasInput(i) && schema.InputAt(i).role == Role::kData) {
      return writer.DTypeOf(node.inputs[i]);
    }
  }
  return node.HasInput(0) ? writer.DTypeOf(node.inputs[0]) : std::nullopt;
}

absl::Status CheckOperands(const OpSchema& schema, const OnnxNode& node) {
  for (size_t i = 0; i < schema.inputs.size(); ++i) {
    if (schema.inputs[i].arity == Arity::kOne && !node.HasInput(i)) {
      return Error(Reason::kInvalidNetwork, "its input {} is missing", schema.inputs[i].name);
    }
  }
  for (const auto& [op, index, name] : kLackedInputs) {
    if (op == node.op && node.HasInput(index)) {
      return Error(Reason::kInvalidNetwork, "its input {} is not supported", name);
    }
  }
  const size_t most = std::max<size_t>(schema.outputs.size(), 1);
  if (node.outputs.empty() || node.outputs.size() > most) {
    return Error(Reason::kInvalidNetwork, "it has from 1 to {} outputs, got {}", most,
                 node.outputs.size());
  }
  return absl::OkStatus();
}

}  // namespace

bool IsMicrosoftOp(std::string_view domain, std::string_view op) {
  // ONNX Runtime puts this one in the default domain, although ONNX has no such op.
  const bool may_be_default = op == "SimplifiedLayerNormalization";
  return (domain == kDomain || (domain.empty() && may_be_default)) && HasOp(OurName(op));
}

const onnx::OpSchema* AdoptedSchema(std::string_view domain, std::string_view op) {
  for (const Adoption& adoption : kAdoptions) {
    if (adoption.domain != domain || adoption.op != op || !CanRewrite(op)) continue;
    return onnx::OpSchemaRegistry::Schema(std::string(op), adoption.opset);
  }
  return nullptr;
}

void AddMicrosoftOp(OnnxNode node, NetworkWriter& writer) {
  const std::string name = OurName(node.op);
  const OpSchema& schema = FindOp("onnx." + name)->schema;
  while (node.outputs.size() > std::max<size_t>(schema.required_outputs(), 1) &&
         node.outputs.back().empty()) {
    node.outputs.pop_back();
  }
  if (const absl::Status status = CheckOperands(schema, node); !status.ok()) {
    return writer.refusals().Add(Kind::kOperand, name, status.message());
  }
  DropIdleAttributes(node);
  const OnnxNode given = node;
  Attrs more;
  if (node.op == "GatherBlockQuantized" && writer.NarrowTypeOf(node.inputs[0])) {
    more["packed"] = {false};
  }
  node.op = name;
  writer.Add(std::move(node), std::move(more));
  for (size_t i = 0; i < given.outputs.size(); ++i) {
    if (!given.HasOutput(i)) continue;
    writer.DeclareDType(given.outputs[i], DTypeOfOutput(schema, given, i, writer));
  }
}

}  // namespace opserve::onnx_import
