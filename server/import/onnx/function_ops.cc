#include "server/import/onnx/function_ops.h"

#include "kernels/ops/onnx/dtypes.h"
#include "server/import/onnx/attention_errata.h"
#include "server/import/onnx/network_writer.h"

namespace opserve::onnx_import {
namespace {

class BodyContext final : public onnx::FunctionBodyBuildContext {
 public:
  BodyContext(const OnnxNode& node, const NetworkWriter& writer) : node_(node) {
    for (const std::string& name : node.inputs) {
      // With an unknown dtype the model is lost already, but the body may have more to refuse.
      const DType dtype = writer.DTypeOf(name).value_or(DType::kFloat32);
      types_.emplace_back().mutable_tensor_type()->set_elem_type(ops::onnx::NumberOf(dtype));
    }
  }

  const onnx::AttributeProto* getAttribute(const std::string& name) const override {
    const auto found = node_.attributes.find(name);
    return found == node_.attributes.end() ? nullptr : found->second;
  }
  bool hasInput(int index) const override { return node_.HasInput(index); }
  bool hasOutput(int index) const override { return node_.HasOutput(index); }
  const onnx::TypeProto* getInputType(int index) const override {
    return hasInput(index) ? &types_[index] : nullptr;
  }

 private:
  const OnnxNode& node_;
  std::vector<onnx::TypeProto> types_;
};

}  // namespace

bool HasBody(const onnx::OpSchema& schema) {
  return schema.HasFunction() || schema.HasContextDependentFunction();
}

std::vector<OnnxNode> WidenToFloat32(const onnx::OpSchema& schema, OnnxNode& node,
                                     NetworkWriter& writer) {
  const auto constraint = [](const auto& formals, size_t i) {
    return formals[std::min(i, formals.size() - 1)].GetTypeStr();
  };
  std::map<std::string, std::string> narrow_inputs;  // By their type constraint.
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!IsFloat16Bit(writer.DTypeOf(node.inputs[i]).value_or(DType::kFloat32))) continue;
    const std::string narrow = narrow_inputs[constraint(schema.inputs(), i)] = node.inputs[i];
    node.inputs[i] = writer.Op("Cast", {narrow}, {{"to", {double{onnx::TensorProto::FLOAT}}}});
  }
  // With no past state, the present one has the dtype of the query.
  if (node.op == "LinearAttention" && !node.HasInput(3) && narrow_inputs.contains("T")) {
    narrow_inputs["S"] = narrow_inputs["T"];
  }
  std::vector<OnnxNode> narrowings;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const auto alike = narrow_inputs.find(constraint(schema.outputs(), i));
    if (!node.HasOutput(i) || alike == narrow_inputs.end()) continue;
    const std::string wide = writer.NewName(node.outputs[i] + "/float32");
    narrowings.push_back(
        {"CastLike", {wide, alike->second}, {std::exchange(node.outputs[i], wide)}});
  }
  return narrowings;
}

// All bodies of one version of an op mean the same, and each names the opset that it is written in.
std::optional<onnx::FunctionProto> BodyFor(const onnx::OpSchema& schema, const OnnxNode& node,
                                           const NetworkWriter& writer) {
  if (schema.HasFunction()) return *schema.GetFunction(schema.function_opset_versions().back());
  try {
    onnx::FunctionProto body;
    if (schema.BuildContextDependentFunction(
            BodyContext(node, writer), body,
            schema.context_dependent_function_opset_versions().back())) {
      if (node.op == "Attention") ApplyAttentionErrata(node, body);
      return body;
    }
    return std::nullopt;
  } catch (const std::runtime_error&) {
    return std::nullopt;
  } catch (const std::logic_error&) {
    return std::nullopt;
  }
}

}  // namespace opserve::onnx_import
