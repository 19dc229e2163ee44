#include "proto/wire/convert.h"

namespace opserve::wire {
namespace {

using google::protobuf::Value;

absl::StatusOr<Attr> ToAttr(const Value& value) {
  switch (value.kind_case()) {
    case Value::kBoolValue: return Attr{value.bool_value()};
    case Value::kNumberValue: return Attr{value.number_value()};
    case Value::kStringValue: return Attr{value.string_value()};
    case Value::kListValue: {
      Attr::List items;
      for (const Value& item : value.list_value().values()) {
        ASSIGN_OR_RETURN(items.emplace_back(), ToAttr(item));
      }
      return Attr{std::move(items)};
    }
    default:
      return Error(Reason::kInvalidAttribute, "must be a number, a boolean, a string or a list");
  }
}

void ToValue(const Attr& attr, Value& proto) {
  if (const auto* flag = std::get_if<bool>(&attr.value)) return proto.set_bool_value(*flag);
  if (const auto* number = std::get_if<double>(&attr.value)) return proto.set_number_value(*number);
  if (const auto* text = std::get_if<std::string>(&attr.value))
    return proto.set_string_value(*text);
  google::protobuf::ListValue& list = *proto.mutable_list_value();
  for (const Attr& item : std::get<Attr::List>(attr.value)) ToValue(item, *list.add_values());
}

absl::StatusOr<std::vector<NamedType>> DeclaredTypes(
    std::string_view role, const google::protobuf::RepeatedPtrField<v1::Tensor>& protos) {
  std::vector<NamedType> types;
  for (const v1::Tensor& proto : protos) {
    absl::StatusOr<TensorType> type = TypeOf(proto, Sizes::kMayBeDynamic);
    if (!type.ok()) return WithContext(type.status(), fmt::format("{} {:?}", role, proto.name()));
    types.push_back({proto.name(), *std::move(type)});
  }
  return types;
}

// Protobuf's parser has bounded the depth of this recursion.
absl::StatusOr<std::vector<NodeSpec>> NodesOf(
    const google::protobuf::RepeatedPtrField<v1::Node>& protos) {
  std::vector<NodeSpec> nodes;
  nodes.reserve(protos.size());
  for (const v1::Node& proto : protos) {
    ASSIGN_OR_RETURN(NodeSpec node, FromProto(proto, nodes.size()));
    nodes.push_back(std::move(node));
  }
  return nodes;
}

}  // namespace

absl::StatusOr<TensorType> TypeOf(const v1::Tensor& tensor, Sizes sizes) {
  return ParseType(tensor.dtype(), {tensor.shape().begin(), tensor.shape().end()}, sizes);
}

void SetType(const TensorType& type, v1::Tensor& tensor) {
  tensor.set_dtype(NameOf(type.dtype));
  tensor.mutable_shape()->Assign(type.shape.begin(), type.shape.end());
}

Initializer FromProto(const v1::Initializer& init) {
  const auto when = [](bool set, double value) {
    return set ? std::optional(value) : std::nullopt;
  };
  return {.kind = init.kind(),
          .seed = init.seed(),
          .value = when(init.has_value(), init.value()),
          .sigma = when(init.has_sigma(), init.sigma()),
          .mean = when(init.has_mean(), init.mean()),
          .a = when(init.has_a(), init.a()),
          .b = when(init.has_b(), init.b()),
          .scale = when(init.has_scale(), init.scale()),
          .negative_slope = when(init.has_negative_slope(), init.negative_slope()),
          .gain = when(init.has_gain(), init.gain())};
}

absl::StatusOr<Attrs> FromProto(const google::protobuf::Struct& attrs) {
  Attrs result;
  for (const auto& [name, value] : attrs.fields()) {
    absl::StatusOr<Attr> attr = ToAttr(value);
    if (!attr.ok()) {
      return WithDetail(WithContext(attr.status(), fmt::format("attribute {:?}", name)),
                        "attribute", name);
    }
    result.emplace(name, *std::move(attr));
  }
  return result;
}

absl::StatusOr<Vmap> FromProto(const v1::Vmap& vmap) {
  Vmap result{.out_axes = {vmap.out_axes().begin(), vmap.out_axes().end()}};
  if (vmap.has_axis_size()) result.axis_size = vmap.axis_size();
  for (const Value& axis : vmap.in_axes().values()) {
    if (axis.has_null_value()) {
      result.in_axes.emplace_back();
    } else if (axis.has_number_value() && IsRepresentable(axis.number_value(), DType::kInt64)) {
      result.in_axes.emplace_back(static_cast<int64_t>(axis.number_value()));
    } else {
      return Error(Reason::kInvalidVmap, "vmap: in_axes[{}] must be an integer or null",
                   result.in_axes.size());
    }
  }
  return result;
}

absl::StatusOr<NodeSpec> FromProto(const v1::Node& node, size_t index) {
  NodeSpec spec{.op = node.op(),
                .inputs = {node.inputs().begin(), node.inputs().end()},
                .outputs = {node.outputs().begin(), node.outputs().end()}};
  absl::StatusOr<Attrs> attrs = FromProto(node.attrs());
  if (!attrs.ok()) return WithContext(attrs.status(), DescribeNode(index, spec));
  spec.attrs = *std::move(attrs);
  for (const v1::Subgraph& subgraph : node.subgraphs()) {
    absl::StatusOr<std::vector<NodeSpec>> nodes = NodesOf(subgraph.nodes());
    if (!nodes.ok()) {
      return WithContext(WithContext(nodes.status(), subgraph.name()), DescribeNode(index, spec));
    }
    spec.subgraphs.push_back({.name = subgraph.name(),
                              .inputs = {subgraph.inputs().begin(), subgraph.inputs().end()},
                              .nodes = *std::move(nodes),
                              .outputs = {subgraph.outputs().begin(), subgraph.outputs().end()}});
  }
  return spec;
}

size_t CountNodes(const google::protobuf::RepeatedPtrField<v1::Node>& nodes) {
  size_t count = nodes.size();
  for (const v1::Node& node : nodes) {
    for (const v1::Subgraph& subgraph : node.subgraphs()) count += CountNodes(subgraph.nodes());
  }
  return count;
}

absl::StatusOr<NetworkSpec> StructureOf(const v1::Network& proto) {
  NetworkSpec spec{.outputs = {proto.outputs().begin(), proto.outputs().end()}};
  ASSIGN_OR_RETURN(spec.inputs, DeclaredTypes("input", proto.inputs()));
  ASSIGN_OR_RETURN(spec.output_types, DeclaredTypes("output", proto.output_types()));
  ASSIGN_OR_RETURN(spec.nodes, NodesOf(proto.nodes()));
  return spec;
}

void NormalizeBools(const Tensor& tensor) {
  if (tensor.dtype() != DType::kBool) return;
  for (uint8_t& byte : tensor.elements<uint8_t>()) byte = byte != 0;
}

void ToProto(const NodeSpec& node, v1::Node& proto) {
  proto.set_op(node.op);
  proto.mutable_inputs()->Assign(node.inputs.begin(), node.inputs.end());
  proto.mutable_outputs()->Assign(node.outputs.begin(), node.outputs.end());
  for (const auto& [name, attr] : node.attrs) {
    ToValue(attr, (*proto.mutable_attrs()->mutable_fields())[name]);
  }
  for (const Subgraph& subgraph : node.subgraphs) {
    v1::Subgraph& written = *proto.add_subgraphs();
    written.set_name(subgraph.name);
    written.mutable_inputs()->Assign(subgraph.inputs.begin(), subgraph.inputs.end());
    for (const NodeSpec& inner : subgraph.nodes) ToProto(inner, *written.add_nodes());
    written.mutable_outputs()->Assign(subgraph.outputs.begin(), subgraph.outputs.end());
  }
}

void ToProto(const NamedType& value, v1::Tensor& proto) {
  proto.set_name(value.name);
  SetType(value.type, proto);
}

void ToProto(const Vmap& vmap, v1::Vmap& proto) {
  for (const std::optional<int64_t>& axis : vmap.in_axes) {
    Value& value = *proto.mutable_in_axes()->add_values();
    if (axis) {
      value.set_number_value(static_cast<double>(*axis));
    } else {
      value.set_null_value(google::protobuf::NULL_VALUE);
    }
  }
  proto.mutable_out_axes()->Assign(vmap.out_axes.begin(), vmap.out_axes.end());
  if (vmap.axis_size) proto.set_axis_size(*vmap.axis_size);
}

}  // namespace opserve::wire
