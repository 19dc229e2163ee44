#include "server/import/onnx/translator.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>

#include "kernels/compiler/network_limits.h"
#include "server/import/onnx/control_flow.h"
#include "server/import/onnx/function_ops.h"
#include "server/import/onnx/microsoft.h"
#include "server/import/onnx/network_writer.h"
#include "server/import/onnx/rewrites.h"

namespace opserve::onnx_import {
namespace {

using Kind = Refusals::Kind;
using Registry = onnx::OpSchemaRegistry;

// An op of an older opset is taken only if it had not changed by this one.
constexpr int kOldestOpset = 6;

// A few lines of functions that call each other could otherwise fill the server's memory.
constexpr int kMaxDepth = 64;
constexpr int64_t kMaxNodes = 200'000;
constexpr int64_t kMaxNodeBytes = int64_t{64} << 20;

std::string_view Domain(std::string_view spelling) { return spelling == "ai.onnx" ? "" : spelling; }

// 0 for a domain that libonnx does not know.
int NewestOpset(std::string_view domain) {
  const auto& ranges = Registry::DomainToVersionRange::Instance().Map();
  const auto found = ranges.find(std::string(domain));
  return found == ranges.end() ? 0 : found->second.second;
}

std::string NameOf(const onnx::NodeProto& proto) {
  const std::string_view domain = Domain(proto.domain());
  return Printable(fmt::format("{}{}{}", domain, domain.empty() ? "" : ".", proto.op_type()));
}

bool IsFromMmcv(const onnx::NodeProto& proto) {
  return proto.op_type() == "MMCVModulatedDeformConv2d" &&
         (proto.domain() == "mmcv" || proto.domain() == "mmdeploy");
}

template <typename Opsets>
void ReadOpsets(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports,
                Opsets& opsets, Refusals& refusals) {
  for (const onnx::OperatorSetIdProto& entry : imports) {
    const std::string domain(Domain(entry.domain()));
    // Exporters list domains that they do not use, so a known one only has to be near enough.
    if (!domain.empty() && NewestOpset(domain) == 0) continue;
    opsets[domain] = std::clamp<int64_t>(entry.version(), 1, NewestOpset(domain));
    if (domain.empty() && opsets[domain] != entry.version()) {
      refusals.Add(Kind::kOpset, fmt::to_string(entry.version()),
                   fmt::format("the newest is {}", NewestOpset(domain)));
    }
  }
}

std::vector<std::string> Named(const google::protobuf::RepeatedPtrField<std::string>& names) {
  std::vector<std::string> named(names.begin(), names.end());
  std::erase(named, "");
  return named;
}

}  // namespace

absl::StatusOr<std::vector<size_t>> Sort(const std::vector<std::string>& given,
                                         const NodeProtos& nodes,
                                         const std::vector<std::string>& outputs) {
  if (nodes.size() > kMaxNodes) {
    return Error(Reason::kLimitExceeded, "it has {} nodes, over the limit of {}", nodes.size(),
                 kMaxNodes);
  }
  std::vector<NodeSpec> specs;
  specs.reserve(nodes.size());
  for (const onnx::NodeProto& node : nodes) {
    specs.push_back({NameOf(node), Named(node.input()), Named(node.output())});
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (!attribute.has_g()) continue;
      for (const std::string_view name : OuterReads(attribute.g())) {
        specs.back().inputs.emplace_back(name);
      }
    }
  }
  return ExecutionOrder(given, specs, outputs);
}

Translator::Translator(const onnx::ModelProto& model, const Source& source, NetworkWriter& writer)
    : model_(model), source_(source), writer_(writer), containers_(writer) {
  for (const onnx::FunctionProto& function : model.functions()) {
    functions_[{Domain(function.domain()), function.name(), function.overload()}] = &function;
  }
}

absl::Status Translator::TranslateGraph(std::span<const size_t> order, Names names) {
  Scope scope{.names = std::move(names)};
  ReadOpsets(model_.opset_import(), scope.opsets, writer_.refusals());
  for (const size_t index : order) {
    RETURN_IF_ERROR(Translate(model_.graph().node(static_cast<int>(index)), scope));
  }
  for (const onnx::ValueInfoProto& output : model_.graph().output()) {
    containers_.AddOutput(scope.names.at(output.name()));
  }
  return writer_.status();
}

// Refuses an op that means nothing to us.
Translator::Meaning Translator::Resolve(const onnx::NodeProto& proto, const Scope& scope) {
  const std::string domain(Domain(proto.domain()));
  const std::string& op = proto.op_type();
  std::string note;
  const auto opset = scope.opsets.find(domain);
  if (opset != scope.opsets.end()) {
    const auto version = static_cast<int>(opset->second);
    const onnx::OpSchema* schema = Registry::Schema(op, version, domain);
    const bool is_ours = domain.empty() &&
                         (CanRewrite(op) || IsControlFlow(op) || IsContainerOp(op)) &&
                         Registry::Schema(op) != nullptr;
    if (is_ours && schema == nullptr) {
      note = fmt::format("not in opset {}", version);
    } else if (is_ours && schema != Registry::Schema(op, std::max(version, kOldestOpset), domain)) {
      note = fmt::format("opset {} is too old", version);
    } else if (is_ours || (schema != nullptr && HasBody(*schema))) {
      return {.schema = schema, .is_ours = is_ours};
    }
  } else if (NewestOpset(domain) > 0) {
    note = "the model names no opset for it";
  }
  if (const auto found = functions_.find({domain, op, proto.overload()});
      found != functions_.end()) {
    return {.function = found->second};
  }
  if (IsFromMmcv(proto) || IsMicrosoftOp(domain, op)) return {.is_ours = true};
  if (const onnx::OpSchema* adopted = AdoptedSchema(domain, op)) {
    return {.schema = adopted, .is_ours = true};
  }

  if (scope.function_op.empty()) {
    writer_.refusals().Add(Kind::kOp, NameOf(proto), note);
  } else {
    writer_.refusals().Add(Kind::kOp, scope.function_op, "it needs " + NameOf(proto));
  }
  return {};
}

// The subgraphs of a refused node never run, but the error is to be complete.
void Translator::RefuseWithin(const onnx::NodeProto& proto, const Scope& scope) {
  for (const onnx::AttributeProto& attribute : proto.attribute()) {
    for (const onnx::NodeProto& inner : attribute.g().node()) {
      ++node_count_;
      Resolve(inner, scope);
      RefuseWithin(inner, scope);
    }
  }
}

absl::Status Translator::Charge(int64_t bytes) {
  node_bytes_ += bytes;
  if (node_count_ <= kMaxNodes && node_bytes_ <= kMaxNodeBytes) return absl::OkStatus();
  return Error(Reason::kLimitExceeded,
               "with its functions expanded, the model passes the limit of {} nodes, or of {} for "
               "their names and attributes",
               kMaxNodes, FormatBytes(kMaxNodeBytes));
}

absl::StatusOr<OnnxNode> Translator::Bind(const onnx::NodeProto& proto, Scope& scope) {
  constexpr int64_t kBytesPerEntry = 8;
  OnnxNode node{proto.op_type()};
  for (const std::string& name : proto.input()) {
    node.inputs.push_back(name.empty() ? "" : scope.names.at(name));
    RETURN_IF_ERROR(Charge(kBytesPerEntry + std::ssize(name) + std::ssize(node.inputs.back())));
  }
  for (const std::string& name : proto.output()) {
    if (!name.empty() && !scope.names.contains(name)) {
      scope.names[name] = writer_.NewName(fmt::format("{}/{}", scope.function, Printable(name)));
    }
    node.outputs.push_back(name.empty() ? "" : scope.names.at(name));
    RETURN_IF_ERROR(Charge(kBytesPerEntry + std::ssize(name) + std::ssize(node.outputs.back())));
  }
  for (const onnx::AttributeProto& attribute : proto.attribute()) {
    RETURN_IF_ERROR(
        Charge(kBytesPerEntry + std::ssize(attribute.name()) + NameBytesOf(attribute.g())));
    const onnx::AttributeProto* value = &attribute;
    if (!attribute.ref_attr_name().empty()) {
      const auto argument = scope.arguments.find(attribute.ref_attr_name());
      if (argument == scope.arguments.end()) continue;
      value = argument->second;
      RETURN_IF_ERROR(Charge(NameBytesOf(value->g())));
    }
    if (!node.attributes.emplace(attribute.name(), value).second) {
      return Error(Reason::kInvalidNetwork, "a {} node has the attribute {:?} twice", NameOf(proto),
                   attribute.name());
    }
    for (const std::string& text : value->strings()) {
      RETURN_IF_ERROR(Charge(kBytesPerEntry + std::ssize(text)));
    }
    RETURN_IF_ERROR(Charge(std::ssize(value->s()) +
                           kBytesPerEntry * (int64_t{value->ints_size()} + value->floats_size())));
  }
  return node;
}

absl::Status Translator::Translate(const onnx::NodeProto& proto, Scope& scope) {
  RETURN_IF_ERROR(source_.may_go_on());
  ++node_count_;
  RETURN_IF_ERROR(Charge(std::ssize(proto.op_type()) + std::ssize(proto.domain())));
  ASSIGN_OR_RETURN(OnnxNode node, Bind(proto, scope));
  const auto [schema, function, is_ours] = Resolve(proto, scope);
  if (function != nullptr) {
    return Expand(
        *function, node,
        {.opsets = scope.opsets, .homes = HomesOf(proto, scope), .depth = scope.depth + 1});
  }
  const bool takes_containers =
      is_ours && schema != nullptr && (IsControlFlow(node.op) || IsContainerOp(node.op));
  if (!takes_containers && (is_ours || schema != nullptr) &&
      !containers_.CheckTensors(NameOf(proto), node.inputs)) {
    return absl::OkStatus();
  }
  if (schema == nullptr) {
    if (!is_ours) {
      RefuseWithin(proto, scope);
    } else if (IsFromMmcv(proto)) {
      writer_.Add(std::move(node));
    } else {
      AddMicrosoftOp(std::move(node), writer_);
    }
    return writer_.status();
  }

  // Optional operands that are left out at the end may as well not be listed.
  for (auto [names, formal] :
       {std::pair(&node.inputs, &schema->inputs()), std::pair(&node.outputs, &schema->outputs())}) {
    while (!names->empty() && names->back().empty() && names->size() <= formal->size() &&
           (*formal)[names->size() - 1].GetOption() == onnx::OpSchema::Optional) {
      names->pop_back();
    }
  }
  if (!CheckAgainst(*schema, node, writer_.refusals())) {
    RefuseWithin(proto, scope);
    return absl::OkStatus();
  }
  if (!is_ours) {
    const std::vector<OnnxNode> narrowings = WidenToFloat32(*schema, node, writer_);
    RETURN_IF_ERROR(ExpandOp(*schema, node, scope));
    for (const OnnxNode& narrowing : narrowings) writer_.Add(narrowing);
    return writer_.status();
  }
  if (IsControlFlow(node.op))
    return TranslateControlFlow(proto, node, schema->since_version(), scope);
  if (IsContainerOp(node.op)) {
    containers_.Add(std::move(node));
  } else {
    Rewrite(std::move(node), schema->since_version(), writer_);
  }
  return writer_.status();
}

Translator::Homes Translator::HomesOf(const onnx::NodeProto& proto, Scope& scope) {
  Homes homes;
  for (const onnx::AttributeProto& attribute : proto.attribute()) {
    const std::string& argument = attribute.ref_attr_name();
    if (!argument.empty() && !scope.arguments.contains(argument)) continue;
    // An argument that the caller has left out has its default, which is written in this function.
    const auto passed_on = argument.empty() ? scope.homes.end() : scope.homes.find(argument);
    homes[attribute.name()] = passed_on != scope.homes.end() ? passed_on->second : &scope;
  }
  return homes;
}

absl::Status Translator::TranslateControlFlow(const onnx::NodeProto& proto, const OnnxNode& node,
                                              int version, Scope& scope) {
  if (subgraph_depth_ == kMaxSubgraphDepth) {
    return Error(Reason::kLimitExceeded, "subgraphs nest deeper than the fixed limit of {}",
                 kMaxSubgraphDepth);
  }
  ++subgraph_depth_;
  const absl::Cleanup leave = [&] { --subgraph_depth_; };
  const Homes homes = HomesOf(proto, scope);
  bool was_translated = false;
  const auto translate = [&](std::string_view name, std::span<const std::string> inputs) {
    was_translated = true;
    // The node goes on after its graph, whose own nodes have named steps meanwhile.
    const absl::Cleanup resume = [&] { containers_.steps().NameAfter(node.outputs[0]); };
    return TranslateSubgraph(*node.attributes.find(name)->second, inputs,
                             *homes.find(name)->second);
  };
  RETURN_IF_ERROR(AddControlFlow(node, version, translate, containers_));
  if (!was_translated) RefuseWithin(proto, scope);
  return writer_.status();
}

absl::StatusOr<NameList> Translator::TranslateSubgraph(const onnx::AttributeProto& attribute,
                                                       std::span<const std::string> inputs,
                                                       Scope& scope) {
  const onnx::GraphProto& graph = attribute.g();
  RETURN_IF_ERROR(Charge(NameBytesOf(graph)));
  const std::string context = fmt::format("{} {:?}", Printable(attribute.name()), graph.name());
  const auto [formals, given, outputs] = InterfaceOf(graph);
  std::vector<std::string> visible = given;
  for (const std::string_view name : OuterReads(graph)) {
    // Sorting the scope's nodes has checked this, unless the graph is a function's default.
    if (scope.names.contains(name)) visible.emplace_back(name);
  }
  const absl::StatusOr<std::vector<size_t>> order = Sort(visible, graph.node(), outputs);
  if (!order.ok()) return WithContext(order.status(), context);

  // Each name that it defines starts with the function's.
  int64_t name_count = std::ssize(given);
  for (const onnx::NodeProto& node : graph.node()) name_count += node.output_size();
  RETURN_IF_ERROR(Charge(name_count * std::ssize(scope.function)));

  std::vector<std::pair<std::string, std::optional<std::string>>> shadowed;
  const auto define = [&](const std::string& name) {
    if (name.empty()) return;
    const auto [entry, is_new] = scope.names.try_emplace(name);
    shadowed.emplace_back(name, is_new ? std::nullopt : std::optional(entry->second));
    entry->second = writer_.NewName(
        fmt::format("{}{}{}", scope.function, scope.function.empty() ? "" : "/", Printable(name)));
  };
  std::ranges::for_each(given, define);
  for (const onnx::NodeProto& node : graph.node()) std::ranges::for_each(node.output(), define);
  const absl::Cleanup restore = [&] {
    for (const auto& [name, outer] : shadowed) {
      if (outer) {
        scope.names[name] = *outer;
      } else {
        scope.names.erase(name);
      }
    }
  };

  for (size_t i = 0; i < formals.size(); ++i) scope.names[formals[i]->name()] = inputs[i];
  DeclareShapes(graph, scope.names, writer_);
  node_count_ += graph.initializer_size() + graph.sparse_initializer_size();
  RETURN_IF_ERROR(Charge(0));
  for (const onnx::TensorProto& tensor : graph.initializer()) {
    RETURN_IF_ERROR(source_.may_go_on());
    RETURN_IF_ERROR(writer_.status());
    writer_.AddParameter(scope.names.at(tensor.name()), tensor);
  }
  for (const onnx::SparseTensorProto& sparse : graph.sparse_initializer()) {
    writer_.AddParameter(scope.names.at(sparse.values().name()), sparse);
  }
  for (const size_t index : *order) {
    RETURN_IF_ERROR(Translate(graph.node(static_cast<int>(index)), scope));
  }
  NameList results;
  for (const std::string& name : outputs) {
    if (results.emplace_back(scope.names.at(name)).empty()) {
      return Error(Reason::kInvalidNetwork, "{}: its output {:?} is an input that is left out",
                   context, name);
    }
    RETURN_IF_ERROR(Charge(std::ssize(results.back())));
  }
  return results;
}

absl::Status Translator::ExpandOp(const onnx::OpSchema& schema, const OnnxNode& node,
                                  const Scope& caller) {
  Scope scope{.opsets = caller.opsets,
              .function_op = caller.function_op.empty() ? node.op : caller.function_op,
              .depth = caller.depth + 1};
  const std::optional<onnx::FunctionProto> body = BodyFor(schema, node, writer_);
  if (!body) {
    writer_.refusals().Add(Kind::kOp, scope.function_op,
                           "ONNX cannot expand it with these attributes");
    return absl::OkStatus();
  }
  for (const auto& [name, attribute] : schema.attributes()) {
    if (attribute.default_value.has_type()) scope.arguments[name] = &attribute.default_value;
  }
  return Expand(*body, node, std::move(scope));
}

absl::Status Translator::Expand(const onnx::FunctionProto& function, const OnnxNode& call,
                                Scope scope) {
  scope.function = Printable(call.op);
  const std::string context = fmt::format("function {}", scope.function);
  if (scope.depth > kMaxDepth) {
    return Error(Reason::kInvalidNetwork, "{}: it calls itself, or calls nest more than {} deep",
                 context, kMaxDepth);
  }
  if (std::ssize(call.inputs) > function.input_size() ||
      std::ssize(call.outputs) > function.output_size()) {
    return Error(Reason::kInvalidNetwork,
                 "{}: it has {} inputs and {} outputs, but is called with {} and {}", context,
                 function.input_size(), function.output_size(), call.inputs.size(),
                 call.outputs.size());
  }
  ReadOpsets(function.opset_import(), scope.opsets, writer_.refusals());

  absl::flat_hash_set<std::string_view> declared(function.attribute().begin(),
                                                 function.attribute().end());
  for (const onnx::AttributeProto& attribute : function.attribute_proto()) {
    scope.arguments[attribute.name()] = &attribute;
    declared.insert(attribute.name());
  }
  for (const auto& [name, attribute] : call.attributes) {
    scope.arguments[name] = attribute;
    if (!scope.function_op.empty() || declared.contains(name)) continue;
    writer_.refusals().Add(Kind::kAttribute, fmt::format("{}.{}", scope.function, Printable(name)),
                           "the function does not declare it");
  }
  RETURN_IF_ERROR(Charge(function.opset_import_size() + function.attribute_size() +
                         function.attribute_proto_size() + function.input_size() +
                         function.output_size()));

  const std::vector<std::string> inputs(function.input().begin(), function.input().end());
  for (size_t i = 0; i < inputs.size(); ++i) {
    scope.names[inputs[i]] = i < call.inputs.size() ? call.inputs[i] : "";
  }
  std::vector<std::pair<std::string, std::string>> results;  // Its names, and the caller's.
  std::vector<std::string> wanted;
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    if (call.outputs[i].empty()) continue;
    wanted.push_back(function.output(static_cast<int>(i)));
    results.emplace_back(wanted.back(), call.outputs[i]);
    scope.names.insert(results.back());
  }

  const absl::StatusOr<std::vector<size_t>> order = Sort(inputs, function.node(), wanted);
  if (!order.ok()) return WithContext(order.status(), context);
  for (const size_t index : *order) {
    RETURN_IF_ERROR(Translate(function.node(static_cast<int>(index)), scope));
  }
  // An output may be an input, or come twice.
  for (const auto& [own, name] : results) {
    if (scope.names.at(own) != name)
      containers_.Define(name, containers_.Find(scope.names.at(own)));
  }
  return writer_.status();
}

}  // namespace opserve::onnx_import
