#include "server/import/mindir/import.h"

#include <absl/strings/strip.h>
#include <utf8_validity.h>

#include <algorithm>

#include "kernels/compiler/network_limits.h"
#include "server/import/mindir/checkpoint.h"
#include "server/import/mindir/translator.h"

namespace opserve::mindir_import {
namespace {

using Kind = Value::Kind;
using model_import::Extent;
using model_import::MemoryForecast;

// A parameter that has been found, but not read.
struct Weight {
  std::string_view name;
  TensorType type;
  std::vector<Extent> parts;
};

// Names are kept, unless the service's messages could not hold them.
std::string NameFor(std::string_view name, NetworkWriter& writer) {
  writer.Fail(CheckNameLength(name));
  if (name.empty()) return writer.NewName("unnamed");
  return writer.NewName(utf8_range::IsStructurallyValid(name) ? std::string(name)
                                                              : Printable(name));
}

// The file puts the graph's name before those of its inputs and parameters.
std::string_view Unqualified(std::string_view name, const file::Graph& graph) {
  return absl::ConsumePrefix(&name, graph.name()) ? absl::StripPrefix(name, ":") : name;
}

std::string_view KeyOf(const file::Tensor& parameter, const file::Graph& graph) {
  return parameter.key().empty() ? Unqualified(parameter.name(), graph) : parameter.key();
}

std::string SomeOf(std::span<const std::string_view> names) {
  constexpr size_t kMost = 5;
  const auto shown = names.first(std::min(names.size(), kMost));
  return fmt::format("{:?}{}", fmt::join(shown, ", "),
                     names.size() > kMost ? fmt::format(" and {} more", names.size() - kMost) : "");
}

absl::Status TakeFromCheckpoint(const Checkpoint& checkpoint, std::span<Weight> weights) {
  std::map<std::string_view, const Checkpoint::Parameter*> by_name;
  for (const Checkpoint::Parameter& saved : checkpoint.parameters()) by_name[saved.name] = &saved;
  auto unused = by_name;
  std::vector<std::string_view> missing;
  for (Weight& weight : weights) {
    const auto found = by_name.find(weight.name);
    if (found == by_name.end()) {
      missing.push_back(weight.name);
      continue;
    }
    const Checkpoint::Parameter& saved = *found->second;
    if (saved.type != weight.type) {
      return Error(Reason::kInvalidFile,
                   "parameter {:?} is {} in the model, but {} in the checkpoint", weight.name,
                   weight.type, saved.type ? format_as(*saved.type) : Printable(saved.dtype));
    }
    if (unused.erase(weight.name) == 0) {
      return Error(Reason::kInvalidFile, "it has the parameter {:?} twice", weight.name);
    }
    weight.parts = saved.parts;
  }
  if (missing.empty()) return absl::OkStatus();
  std::vector<std::string_view> others;
  others.reserve(unused.size());
  for (const auto& [name, saved] : unused) others.push_back(name);
  return Error(Reason::kInvalidFile, "the checkpoint lacks the model's parameters {}{}",
               SomeOf(missing), others.empty() ? "" : "; it also has " + SomeOf(others));
}

absl::Status TakeFromModel(const file::Tensor& parameter, const Source& source, Weight& weight) {
  if (!HasElements(parameter) && weight.type.byte_size() > 0) {
    return Error(Reason::kInvalidFile,
                 "the model does not hold its values, so it needs a .ckpt file");
  }
  ASSIGN_OR_RETURN(weight.parts.emplace_back(), ElementsOf(parameter, source));
  return model_import::CheckElements(weight.type, weight.parts);
}

// Reserves memory for all of them, and then reads them. Returns their names in the network.
absl::StatusOr<std::vector<std::string>> AddWeights(std::span<const Weight> weights,
                                                    MemoryForecast& forecast,
                                                    NetworkWriter& writer) {
  for (const Weight& weight : weights) RETURN_IF_ERROR(forecast.Add(weight.type.byte_size()));
  std::vector<std::string> names;
  for (const auto& [name, type, parts] : weights) {
    RETURN_IF_ERROR(writer.source().may_go_on());
    writer.AddParameter(names.emplace_back(NameFor(name, writer)),
                        ReadElements(type, parts, writer.source()));
    RETURN_IF_ERROR(writer.status());
  }
  return names;
}

// Those that the parser has left in the file are not in the forecast yet.
absl::Status ExpectConstants(const Program& program, const Source& source,
                             MemoryForecast& forecast) {
  for (const auto& [name, constant] : program.constants) {
    for (const file::Tensor& tensor : constant->tensors()) {
      if (!tensor.has_external_data()) continue;
      ASSIGN_OR_RETURN(const Extent elements, ElementsOf(tensor, source));
      RETURN_IF_ERROR(forecast.Add(elements.size));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Translator::Scope> AddParameters(const file::Graph& graph,
                                                const Checkpoint* checkpoint,
                                                MemoryForecast& forecast, NetworkWriter& writer) {
  RETURN_IF_ERROR(CheckNameCount(graph.parameters_size()));
  if (!graph.map_parameters().empty()) writer.Refuse(Refusals::Kind::kType, "MapParameter");
  Translator::Scope scope;
  std::vector<Weight> weights;
  std::vector<std::string_view> own_names;
  for (const file::Tensor& parameter : graph.parameters()) {
    const std::string_view key = KeyOf(parameter, graph);
    const std::string user = fmt::format("parameter {:?}", key);
    scope[parameter.name()] = Value(Kind::kRefused);
    const std::optional<TensorType> type = writer.TypeOf(parameter, user);
    if (!type) continue;
    own_names.push_back(parameter.name());
    weights.push_back({key, *type});
    if (checkpoint != nullptr) continue;
    const absl::Status found = TakeFromModel(parameter, writer.source(), weights.back());
    if (!found.ok()) return WithContext(found, user);
  }
  if (checkpoint != nullptr) RETURN_IF_ERROR(TakeFromCheckpoint(*checkpoint, weights));
  ASSIGN_OR_RETURN(const std::vector<std::string> names, AddWeights(weights, forecast, writer));
  for (size_t i = 0; i < names.size(); ++i) scope[own_names[i]] = Value::Symbol(names[i]);
  return scope;
}

Value AddInput(const file::Port& input, std::string_view own_name, NetworkWriter& writer) {
  const std::string user = fmt::format("input {:?}", own_name);
  const auto& tensors = input.tensors().empty() ? input.type().tensors() : input.tensors();
  if (tensors.size() != 1) {
    return writer.Refuse(Refusals::Kind::kOperand, user, "it must be a tensor or a number");
  }
  if (!DTypeNumbered(tensors[0].element_type())) {
    return writer.Refuse(Refusals::Kind::kType, ElementTypeName(tensors[0].element_type()), user);
  }
  const std::string name = NameFor(own_name, writer);
  writer.Declare(Value::Symbol(name), tensors[0], input.type().kind() == file::Attribute::SCALAR);
  const std::optional<DType> dtype = writer.DTypeOf(name);
  const std::optional<Dims> shape = writer.DeclaredShape(name);
  if (!dtype || !shape) {
    return writer.Refuse(Refusals::Kind::kOperand, user,
                         "it must declare its rank and valid sizes");
  }
  writer.AddInput(name, {*dtype, *shape});
  return Value::Symbol(name);
}

void AddOutputs(const Value& result, NetworkWriter& writer) {
  if (!writer.Charge(result.expanded_bytes())) return;
  if (result.Is(Kind::kRaised)) {
    writer.Refuse(Refusals::Kind::kOperand, "raise",
                  "the model raises an error whatever its inputs");
    return;
  }
  int count = 0;
  for (const Value& leaf : LeavesOf(result)) {
    if (leaf.Is(Kind::kNone)) continue;
    const std::string value = writer.Materialize(leaf, "output");
    const std::string name = writer.NewName(fmt::format("output{}", count++));
    writer.Add({"Identity", {value}, {name}});
    const std::optional<DType> dtype = writer.DTypeOf(value);
    const std::optional<Dims> shape = writer.DeclaredShape(value);
    writer.AddOutput(name,
                     dtype && shape ? std::optional(TensorType{*dtype, *shape}) : std::nullopt);
  }
  if (count == 0) writer.Refuse(Refusals::Kind::kOperand, "output", "the model returns no tensor");
}

}  // namespace

absl::StatusOr<NetworkSpec> Import(const Source& source,
                                   const std::optional<ByteSource>& checkpoint) {
  MemoryForecast forecast(source);
  file::Model model;
  RETURN_IF_ERROR(ParseModel(source, forecast, model));
  ASSIGN_OR_RETURN(const Program program, Program::Of(model));
  RETURN_IF_ERROR(ExpectConstants(program, source, forecast));
  Checkpoint saved;
  if (checkpoint) {
    const absl::Status parsed = saved.Parse(*checkpoint, source, forecast);
    if (!parsed.ok()) return WithContext(parsed, "the checkpoint");
  }

  const file::Graph& graph = model.graph();
  RETURN_IF_ERROR(CheckNameCount(graph.inputs_size()));
  NetworkWriter writer(source);
  Values inputs;
  for (const file::Port& input : graph.inputs()) {
    inputs.push_back(AddInput(input, Unqualified(input.name(), graph), writer));
  }
  ASSIGN_OR_RETURN(Translator::Scope parameters,
                   AddParameters(graph, checkpoint ? &saved : nullptr, forecast, writer));
  AddOutputs(Translator(program, std::move(parameters), writer).Translate(std::move(inputs)),
             writer);

  ASSIGN_OR_RETURN(NetworkSpec spec, std::move(writer).Finish());
  const absl::flat_hash_set<std::string> read = Prune(spec.nodes, spec.outputs);
  std::erase_if(spec.parameters,
                [&](const NamedTensor& each) { return !read.contains(each.name); });
  RETURN_IF_ERROR(CheckDescriptionSize(spec));
  return spec;
}

absl::StatusOr<NetworkSpec> ImportCheckpoint(const Source& source, const ByteSource& checkpoint) {
  MemoryForecast forecast(source);
  Checkpoint saved;
  RETURN_IF_ERROR(saved.Parse(checkpoint, source, forecast));
  NetworkWriter writer(source);
  std::vector<Weight> weights;
  for (const auto& [name, dtype, type, parts] : saved.parameters()) {
    if (type) {
      weights.push_back({name, *type, parts});
    } else {
      writer.Refuse(Refusals::Kind::kType, Printable(dtype), fmt::format("parameter {:?}", name));
    }
  }
  RETURN_IF_ERROR(writer.refusals().ToStatus());
  RETURN_IF_ERROR(AddWeights(weights, forecast, writer).status());
  return std::move(writer).Finish();
}

}  // namespace opserve::mindir_import
