#include "server/import/onnx/containers.h"

#include <algorithm>

namespace opserve::onnx_import {
namespace {

using Kind = Refusals::Kind;

constexpr std::string_view kMakingOps[] = {"SequenceConstruct", "SequenceEmpty", "SplitToSequence"};
constexpr std::string_view kOtherOps[] = {
    "ConcatFromSequence", "Identity",           "Optional",
    "OptionalGetElement", "OptionalHasElement", "SequenceAt",
    "SequenceErase",      "SequenceInsert",     "SequenceLength"};

int64_t IntOf(const OnnxNode& node, std::string_view name, int64_t otherwise) {
  const auto found = node.attributes.find(name);
  return found == node.attributes.end() ? otherwise : found->second->i();
}

// The op refuses this as it would any larger one.
int64_t AxisOf(const OnnxNode& node) {
  return std::clamp<int64_t>(IntOf(node, "axis", 0), INT32_MIN, INT32_MAX);
}

std::string InputOf(const OnnxNode& node, size_t index) {
  return node.HasInput(index) ? node.inputs[index] : "";
}

}  // namespace

bool IsContainerOp(std::string_view op) {
  return std::ranges::count(kMakingOps, op) + std::ranges::count(kOtherOps, op) > 0;
}

ModelValue Containers::Find(const std::string& name) const {
  const auto found = values_.find(name);
  return found != values_.end() ? found->second : ModelValue{name};
}

void Containers::Define(const std::string& name, ModelValue value) {
  if (value.sequence || !value.has_element.empty()) {
    values_.insert_or_assign(name, std::move(value));
  } else {
    writer_.Add({"Identity", {std::move(value.tensor)}, {name}});
  }
}

void Containers::Refuse(std::string_view op, std::string_view note) {
  writer_.refusals().Add(Kind::kOperand, op, note);
}

bool Containers::CheckTensors(std::string_view op, std::span<const std::string> names) {
  for (const std::string& name : names) {
    if (!values_.contains(name)) continue;
    Refuse(op, fmt::format("{:?} must be a tensor, got {}", name,
                           FormOf(name).is_optional ? "an optional" : "a sequence"));
    return false;
  }
  return true;
}

bool Containers::CheckElements(std::string_view op, std::span<const std::string> names,
                               std::optional<DType> dtype) {
  for (const std::string& name : names) {
    const std::optional<DType> own = writer_.DTypeOf(name);
    if (name.empty()) {
      Refuse(op, "an input is missing");
    } else if (own && dtype && own != dtype) {
      Refuse(op, fmt::format("the sequence holds {}, got {}", *dtype, *own));
    } else {
      continue;
    }
    return false;
  }
  return CheckTensors(op, names);
}

bool Containers::CheckPosition(const OnnxNode& node, size_t index) {
  if (!node.HasInput(index)) return true;
  const DType dtype = writer_.DTypeOf(node.inputs[index]).value_or(DType::kInt64);
  if (dtype == DType::kInt32 || dtype == DType::kInt64) {
    return CheckTensors(node.op, {&node.inputs[index], 1});
  }
  Refuse(node.op, fmt::format("its input {} must be int32 or int64, got {}", index, dtype));
  return false;
}

void Containers::AddOutput(const std::string& name) {
  if (!values_.contains(name)) return;
  if (FormOf(name).is_sequence) {
    return writer_.refusals().Add(Kind::kType, "sequence", fmt::format("output {:?}", name));
  }
  steps_.NameAfter(name);
  Define(name, ElementOf(name));
  values_.erase(name);
}

ModelValue Containers::ElementOf(const std::string& name) {
  ModelValue value = Find(name);
  const std::string has_element = std::exchange(value.has_element, "");
  if (!has_element.empty() && has_element != steps_.Bool(true)) {
    steps_.Require(has_element, "an optional that is not empty");
  }
  return value;
}

std::optional<Sequence> Containers::SequenceOf(std::string_view op, const std::string& name) {
  const ModelValue value = ElementOf(name);
  // With no dtype, it comes from something that has been refused.
  if (!value.sequence && writer_.DTypeOf(value.tensor)) {
    Refuse(op, fmt::format("{:?} must be a sequence, got a tensor", name));
  }
  return value.sequence;
}

Form Containers::FormOf(const std::string& name) const {
  const auto [tensor, sequence, has_element] = Find(name);
  return {.is_sequence = sequence.has_value(),
          .is_optional = !has_element.empty(),
          .dtype = sequence ? sequence->dtype() : writer_.DTypeOf(tensor),
          .listed = sequence && sequence->list() ? sequence->list()->size() : 0};
}

void Containers::Flatten(std::string_view op, const std::string& name, const Form& form,
                         NameList& tensors) {
  const auto [tensor, sequence, has_element] = form.is_optional ? Find(name) : ElementOf(name);
  if (form.is_optional) tensors.push_back(has_element.empty() ? steps_.Bool(true) : has_element);
  const std::optional<DType> dtype = FormOf(name).dtype;
  if (sequence.has_value() != form.is_sequence && dtype && form.dtype) {
    Refuse(op, fmt::format("{:?} must be a {}, as its counterpart is", name,
                           form.is_sequence ? "sequence" : "tensor"));
  } else if (sequence && dtype && form.dtype && dtype != form.dtype) {
    Refuse(op, fmt::format("{:?} must hold {}, as its counterpart does", name, *form.dtype));
  }
  if (!form.is_sequence) {
    tensors.push_back(sequence ? name : tensor);
  } else if (form.listed > 0) {
    if (!steps_.Charge(*sequence->list())) return;
    tensors.insert(tensors.end(), sequence->list()->begin(), sequence->list()->end());
  } else {
    sequence.value_or(Sequence::Listed(steps_, form.dtype, {})).Pack().AppendTo(tensors);
  }
}

void Containers::Unflatten(const std::string& name, const Form& form, NameList& tensors) {
  if (!form.is_sequence && !form.is_optional) {
    return writer_.DeclareDType(tensors.emplace_back(name), form.dtype);
  }
  steps_.NameAfter(name);
  const auto part = [&](std::string_view role, std::optional<DType> dtype) {
    writer_.DeclareDType(tensors.emplace_back(steps_.NewName(role)), dtype);
    return tensors.back();
  };
  ModelValue value;
  if (form.is_optional) value.has_element = part("has_element", DType::kBool);
  if (!form.is_sequence) {
    value.tensor = part("element", form.dtype);
  } else if (form.listed > 0 && writer_.status().ok()) {
    NameList list;
    while (list.size() < form.listed) list.push_back(part(fmt::to_string(list.size()), form.dtype));
    value.sequence = Sequence::Listed(steps_, form.dtype, std::move(list));
  } else {
    value.sequence =
        Sequence::FromPacked(steps_, {part("values", form.dtype), part("table", DType::kInt64),
                                      part("length", DType::kInt64), part("end", DType::kInt64)});
  }
  Define(name, std::move(value));
}

void Containers::Add(OnnxNode node) {
  if (!node.HasOutput(0)) node.outputs = {writer_.NewName("unused")};
  const std::string& output = node.outputs[0];
  steps_.NameAfter(output);
  if (node.op == "Identity") return Define(output, Find(node.inputs[0]));
  if (node.op == "Optional") return AddOptional(node);
  if (node.op == "OptionalGetElement") return Define(output, ElementOf(node.inputs[0]));
  if (node.op == "OptionalHasElement") {
    const std::string has_element = Find(InputOf(node, 0)).has_element;
    return Define(output, {has_element.empty() ? steps_.Bool(node.HasInput(0)) : has_element});
  }
  if (std::ranges::count(kMakingOps, node.op) > 0) return AddNewSequence(node);
  if (const auto sequence = SequenceOf(node.op, node.inputs[0])) AddOnSequence(node, *sequence);
}

void Containers::AddOptional(const OnnxNode& node) {
  ModelValue value;
  if (node.HasInput(0)) {
    value = ElementOf(node.inputs[0]);
  } else {
    const auto found = node.attributes.find("type");
    if (found == node.attributes.end()) return Refuse(node.op, "it needs an input or a type");
    const onnx::TypeProto& type = found->second->tp();
    const onnx::TypeProto& element =
        type.has_sequence_type() ? type.sequence_type().elem_type() : type;
    if (!element.has_tensor_type()) {
      return Refuse(node.op, "its type must be a tensor or a sequence of tensors");
    }
    const auto dtype = writer_.Require(element.tensor_type().elem_type(), "Optional.type");
    if (!dtype) return;
    if (type.has_sequence_type()) {
      value.sequence = Sequence::Listed(steps_, dtype, {});
    } else {
      value.tensor = steps_.Filled({*dtype, {0}}, 0);
    }
  }
  value.has_element = steps_.Bool(node.HasInput(0));
  Define(node.outputs[0], std::move(value));
}

void Containers::AddNewSequence(const OnnxNode& node) {
  std::optional<Sequence> made;
  if (node.op == "SplitToSequence") {
    if (!CheckTensors(node.op, node.inputs) || !CheckPosition(node, 1)) return;
    made = Sequence::Split(steps_, node.inputs[0], InputOf(node, 1), AxisOf(node),
                           IntOf(node, "keepdims", 1) != 0);
  } else {
    const std::optional<DType> dtype =
        node.op == "SequenceEmpty"
            ? writer_.Require(IntOf(node, "dtype", onnx::TensorProto::FLOAT), "SequenceEmpty.dtype")
            : writer_.DTypeOf(node.inputs[0]);
    if (!CheckElements(node.op, node.inputs, dtype)) return;
    made = Sequence::Listed(steps_, dtype, node.inputs);
  }
  Define(node.outputs[0], {.sequence = std::move(made)});
}

void Containers::AddOnSequence(const OnnxNode& node, const Sequence& sequence) {
  const std::string& output = node.outputs[0];
  if (!CheckPosition(node, node.op == "SequenceInsert" ? 2 : 1)) return;
  if (node.op == "ConcatFromSequence") {
    sequence.Concat(AxisOf(node), IntOf(node, "new_axis", 0) != 0, output);
  } else if (node.op == "SequenceAt") {
    Define(output, {sequence.At(node.inputs[1])});
  } else if (node.op == "SequenceLength") {
    Define(output, {sequence.Length()});
  } else if (node.op == "SequenceErase") {
    Define(output, {.sequence = sequence.Erase(InputOf(node, 1))});
  } else if (CheckElements(node.op, {&node.inputs[1], 1}, sequence.dtype())) {
    Define(output, {.sequence = sequence.Insert(node.inputs[1], InputOf(node, 2))});
  }
}

}  // namespace opserve::onnx_import
