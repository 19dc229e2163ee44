#include "client/lib/messages.h"

#include <utf8_validity.h>

#include "client/lib/bridge.h"
#include "proto/wire/convert.h"

namespace opserve::client::internal {
namespace {

void Encode(const Attr& attr, google::protobuf::Value& proto) {
  const Attr::Value& value = attr.value();
  if (const auto* flag = std::get_if<bool>(&value)) {
    proto.set_bool_value(*flag);
  } else if (const auto* number = std::get_if<double>(&value)) {
    proto.set_number_value(*number);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    proto.set_string_value(Utf8(*text));
  } else {
    google::protobuf::ListValue& list = *proto.mutable_list_value();
    for (const Attr& item : std::get<Attr::List>(value)) Encode(item, *list.add_values());
  }
}

}  // namespace

std::vector<std::string> Strings(const google::protobuf::RepeatedPtrField<std::string>& field) {
  return {field.begin(), field.end()};
}

const std::string& Utf8(const std::string& text) {
  if (!utf8_range::IsStructurallyValid(text)) {
    Throw(Reason::kInvalidRequest, "{:?} is not valid UTF-8", text);
  }
  return text;  // NOLINT(bugprone-return-const-ref-from-parameter): callers copy it at once.
}

void Encode(const TensorType& type, v1::Tensor& proto) { wire::SetType(ToCore(type), proto); }

void Encode(const NamedType& value, v1::Tensor& proto) {
  proto.set_name(Utf8(value.name));
  Encode(value.type, proto);
}

void Encode(const Array& array, v1::Tensor& proto) {
  Encode(array.type(), proto);
  proto.mutable_data()->assign(reinterpret_cast<const char*>(array.bytes().data()),
                               array.bytes().size());
}

void Encode(const Init& init, v1::Tensor& proto) {
  Encode(init.type, proto);
  v1::Initializer& recipe = *proto.mutable_init();
  recipe.set_kind(Utf8(init.kind));
  recipe.set_seed(init.seed);
  for (const auto& [name, value] : init.fields) {
    const auto* field = v1::Initializer::descriptor()->FindFieldByName(name);
    if (field == nullptr || field->type() != google::protobuf::FieldDescriptor::TYPE_DOUBLE) {
      Throw(Reason::kInvalidAttribute, "init: kind {} has no field {:?}", init.kind, name);
    }
    v1::Initializer::GetReflection()->SetDouble(&recipe, field, value);
  }
}

void Encode(const Attrs& attrs, google::protobuf::Struct& proto) {
  for (const auto& [name, attr] : attrs) Encode(attr, (*proto.mutable_fields())[Utf8(name)]);
}

void Encode(const Node& node, v1::Node& proto) {
  proto.set_op(Utf8(node.op));
  for (const std::string& name : node.inputs) proto.add_inputs(Utf8(name));
  for (const std::string& name : node.outputs) proto.add_outputs(Utf8(name));
  Encode(node.attrs, *proto.mutable_attrs());
  for (const Subgraph& subgraph : node.subgraphs) {
    v1::Subgraph& encoded = *proto.add_subgraphs();
    encoded.set_name(Utf8(subgraph.name));
    for (const std::string& name : subgraph.inputs) encoded.add_inputs(Utf8(name));
    for (const Node& inner : subgraph.nodes) Encode(inner, *encoded.add_nodes());
    for (const std::string& name : subgraph.outputs) encoded.add_outputs(Utf8(name));
  }
}

void Encode(const CallOptions& options, v1::RunOptions& proto) {
  proto.set_backend(Utf8(options.backend));
  proto.set_precision(Utf8(options.precision));
  proto.set_forbid_fallback(options.forbid_fallback.value_or(false));
  proto.set_exact(options.exact == true);
  proto.set_not_exact(options.exact == false);
  if (options.seed) proto.set_seed(*options.seed);
  if (const std::optional<Vmap>& vmap = options.vmap) {
    wire::ToProto({vmap->in_axes, vmap->out_axes, vmap->axis_size}, *proto.mutable_vmap());
  }
}

TensorType DecodeType(const v1::Tensor& proto) {
  return FromCore(Unwrap(wire::TypeOf(proto, Sizes::kMayBeDynamic)));
}

std::vector<NamedType> DecodeTypes(const google::protobuf::RepeatedPtrField<v1::Tensor>& protos) {
  std::vector<NamedType> types;
  for (const v1::Tensor& proto : protos) types.push_back({proto.name(), DecodeType(proto)});
  return types;
}

std::vector<OutputInfo> DecodeOutputs(
    const google::protobuf::RepeatedPtrField<v1::Tensor>& protos) {
  std::vector<OutputInfo> outputs;
  for (const v1::Tensor& proto : protos) {
    outputs.push_back({proto.name()});
    if (!proto.dtype().empty()) outputs.back().type = DecodeType(proto);
  }
  return outputs;
}

Array TakeArray(v1::Tensor& proto) {
  const auto data = std::make_shared<const std::string>(std::move(*proto.mutable_data()));
  return {DecodeType(proto), std::as_bytes(std::span(*data)), data};
}

RunStats Decode(const v1::RunStats& proto) {
  return {.backend = proto.backend(),
          .precision = proto.precision(),
          .compute_ms = proto.compute_ms(),
          .plan_cached = proto.plan_cached(),
          .fallbacks = Strings(proto.fallbacks())};
}

Plan Decode(const v1::Plan& proto) {
  Plan plan{.backend = proto.backend(),
            .precision = proto.precision(),
            .arena_bytes = proto.arena_bytes(),
            .constant_bytes = proto.constant_bytes(),
            .outputs = DecodeTypes(proto.outputs())};
  for (const v1::Plan::Step& step : proto.steps()) {
    plan.steps.push_back(
        {.name = step.name(),
         .kernel = step.kernel(),
         .backend = step.backend(),
         .nodes = Strings(step.nodes()),
         .inputs = Strings(step.inputs()),
         .output = step.output(),
         .scratch_bytes = step.scratch_bytes(),
         .fallback_reason = step.fallback_reason(),
         .time_ms = step.has_time_ms() ? std::optional(step.time_ms()) : std::nullopt});
  }
  return plan;
}

ServerInfo Decode(const v1::GetServerInfoResponse& proto) {
  ServerInfo info{.version = proto.version(),
                  .default_backend = proto.default_backend(),
                  .limits = {proto.limits().begin(), proto.limits().end()},
                  .counters = {proto.counters().begin(), proto.counters().end()}};
  for (const v1::GetServerInfoResponse::Backend& backend : proto.backends()) {
    info.backends.push_back({.name = backend.name(),
                             .description = backend.description(),
                             .available = backend.available(),
                             .memory_limit_bytes = backend.memory_limit_bytes(),
                             .memory_used_bytes = backend.memory_used_bytes(),
                             .disabled_kernels = {backend.disabled_kernels().begin(),
                                                  backend.disabled_kernels().end()}});
  }
  return info;
}

OpInfo Decode(const v1::OpInfo& proto) {
  const auto domain = [](const v1::OpInfo::Domain& each) {
    return OpInfo::Domain{each.low(), each.high(), each.edges()};
  };
  const auto operand = [&](const v1::OpInfo::Operand& each) {
    return OpInfo::Operand{
        .name = each.name(),
        .is_optional = each.is_optional(),
        .is_variadic = each.is_variadic(),
        .role = each.role(),
        .dtypes = Strings(each.dtypes()),
        .axes = each.has_axes() ? std::optional(each.axes()) : std::nullopt,
        .indexes = each.indexes(),
        .domain = each.has_domain() ? std::optional(domain(each.domain())) : std::nullopt,
        .updates = each.updates(),
        .is_hidden = each.is_hidden()};
  };
  OpInfo info{.name = proto.name(),
              .doc = proto.doc(),
              .inputs = Strings(proto.inputs()),
              .dtypes = Strings(proto.dtypes()),
              .subgraphs = Strings(proto.subgraphs()),
              .family = proto.family(),
              .domain = domain(proto.domain()),
              .call = Strings(proto.call()),
              .constructor = Strings(proto.constructor()),
              .fails_on_data = proto.fails_on_data(),
              .may_read_values = proto.may_read_values(),
              .example = proto.example(),
              .group = proto.group()};
  std::ranges::transform(proto.typed_inputs(), std::back_inserter(info.typed_inputs), operand);
  std::ranges::transform(proto.outputs(), std::back_inserter(info.outputs), operand);
  for (const v1::OpInfo::Attribute& attribute : proto.attributes()) {
    info.attributes.push_back(
        {.name = attribute.name(),
         .type = attribute.type(),
         .default_value = attribute.default_value(),
         .doc = attribute.doc(),
         .kind = attribute.kind(),
         .min = attribute.has_min() ? std::optional(attribute.min()) : std::nullopt,
         .max = attribute.has_max() ? std::optional(attribute.max()) : std::nullopt,
         .excludes_min = attribute.excludes_min(),
         .count = attribute.count(),
         .or_one = attribute.or_one(),
         .choices = Strings(attribute.choices()),
         .mindspore_name = attribute.mindspore_name()});
  }
  return info;
}

}  // namespace opserve::client::internal
