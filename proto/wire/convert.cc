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
  return spec;
}

}  // namespace opserve::wire
