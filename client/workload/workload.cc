#include "client/workload/workload.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "client/lib/bridge.h"
#include "client/workload/files.h"
#include "client/workload/json_file.h"
#include "client/workload/safetensors.h"
#include "kernels/core/seeds.h"
#include "proto/opserve/v1/workload.pb.h"
#include "proto/wire/convert.h"

namespace opserve::client::workload {
namespace {

using internal::FromCore;
using internal::InContext;
using internal::Throw;
using internal::Unwrap;
using NetworkProto = v1::Workload::Network;
using TensorProto = v1::Workload::Tensor;

std::vector<Mode> DecodeModes(const v1::Workload& file) {
  if (file.modes().empty()) return {Mode::kEager, Mode::kGraph};
  std::vector<Mode> modes;
  for (const std::string& name : file.modes()) {
    const std::optional<Mode> mode = ModeNamed(name);
    if (!mode) Throw(Reason::kInvalidFile, "modes may hold eager and graph, got {:?}", name);
    modes.push_back(*mode);
  }
  return modes;
}

Tolerance DecodeTolerance(const v1::Workload& file) {
  Tolerance tolerance;
  if (file.has_rtol()) tolerance.rtol = file.rtol();
  if (file.has_atol()) tolerance.atol = file.atol();
  for (const double value : {tolerance.rtol, tolerance.atol}) {
    if (!std::isfinite(value) || value < 0) {
      Throw(Reason::kInvalidFile, "rtol and atol must be finite and not negative, got {}", value);
    }
  }
  return tolerance;
}

ExpectedError DecodeError(const v1::Workload::ExpectedError& error) {
  for (int number = 1; number <= static_cast<int>(Code::kUnauthenticated); ++number) {
    if (const auto code = static_cast<Code>(number); ToString(code) == error.code()) {
      return {code, {error.mentions().begin(), error.mentions().end()}};
    }
  }
  Throw(Reason::kInvalidFile, "error.code must be a gRPC code such as INVALID_ARGUMENT, got {:?}",
        error.code());
}

TensorType DecodeType(const TensorProto& tensor, Sizes sizes = Sizes::kStatic) {
  return FromCore(
      Unwrap(ParseType(tensor.dtype(), {tensor.shape().begin(), tensor.shape().end()}, sizes)));
}

std::vector<double> DecodeValues(const google::protobuf::ListValue& list) {
  std::vector<double> values(list.values_size());
  for (int i = 0; i < list.values_size(); ++i) {
    const google::protobuf::Value& value = list.values(i);
    if (value.has_number_value()) {
      values[i] = value.number_value();
    } else if (!absl::SimpleAtod(value.string_value(), &values[i])) {
      Throw(Reason::kInvalidFile,
            R"(values[{}] must be a number, "NaN", "Infinity" or "-Infinity", in one flat list)",
            i);
    }
  }
  return values;
}

v1::Initializer SeededInit(const TensorProto& tensor, std::string_view name) {
  v1::Initializer init = tensor.init();
  if (!init.has_seed()) init.set_seed(SeedOfName(name));
  return init;
}

Init DecodeInit(const v1::Initializer& proto, TensorType type) {
  Init init{.type = std::move(type), .kind = proto.kind(), .seed = proto.seed()};
  std::vector<const google::protobuf::FieldDescriptor*> set_fields;
  v1::Initializer::GetReflection()->ListFields(proto, &set_fields);
  for (const google::protobuf::FieldDescriptor* field : set_fields) {
    if (field->type() != google::protobuf::FieldDescriptor::TYPE_DOUBLE) continue;
    init.fields.emplace(field->name(), v1::Initializer::GetReflection()->GetDouble(proto, field));
  }
  return init;
}

// From `values` or `file`.
Array DecodeArray(const TensorProto& tensor, const TensorType& type,
                  const std::filesystem::path& folder) {
  if (tensor.has_values()) return Array::FromDoubles(type, DecodeValues(tensor.values()));
  if (!tensor.has_file()) {
    if (std::ranges::count(type.shape, 0) > 0) return Array::FromDoubles(type, {});
    Throw(Reason::kInvalidFile, "it needs values, file or init");
  }
  const std::filesystem::path path = folder / tensor.file();
  Array array = LoadAs(path, type.dtype);
  if (array.type() != type) {
    Throw(Reason::kInvalidFile, "it is declared {}, but {} holds {}", ToString(type), path.string(),
          ToString(array.type()));
  }
  return array;
}

Operand DecodeOperand(std::string_view role, std::string_view name, const TensorProto& tensor,
                      const std::filesystem::path& folder) {
  return InContext(fmt::format("{} {:?}", role, name), [&]() -> Operand {
    if (tensor.has_init()) return DecodeInit(SeededInit(tensor, name), DecodeType(tensor));
    return DecodeArray(tensor, DecodeType(tensor), folder);
  });
}

Expectation DecodeExpectation(std::string_view name, const TensorProto& tensor,
                              const std::filesystem::path& folder) {
  Expectation expected{DecodeType(tensor)};
  if (tensor.has_init()) {
    expected.values = FromCore(Unwrap(
        Initialize(wire::FromProto(SeededInit(tensor, name)), internal::ToCore(expected.type))));
  } else if (tensor.contents_case() != TensorProto::CONTENTS_NOT_SET) {
    expected.values = DecodeArray(tensor, expected.type, folder);
  }
  return expected;
}

Node DecodeNode(const v1::Node& proto, size_t index) {
  return FromCore(Unwrap(wire::FromProto(proto, index)));
}

// Gives each name that `network` uses and does not define its tensor in `weights`, if it has one.
void AddUndeclared(const Safetensors& weights, NetworkBuilder& network) {
  std::set<std::string> undefined(network.outputs().begin(), network.outputs().end());
  for (const Node& node : network.nodes()) undefined.insert(node.inputs.begin(), node.inputs.end());
  for (const NamedType& input : network.inputs()) undefined.erase(input.name);
  for (const auto& parameter : network.parameters()) undefined.erase(parameter.first);
  for (const Node& node : network.nodes()) {
    for (const std::string& name : node.outputs) undefined.erase(name);
  }
  for (const std::string& name : undefined) {
    if (weights.Has(name)) network.Parameter(name, weights.Read(name));
  }
}

NetworkBuilder DecodeNetwork(const NetworkProto& proto, const std::filesystem::path& folder,
                             const std::optional<Safetensors>& weights) {
  NetworkBuilder network;
  for (const TensorProto& input : proto.inputs()) {
    InContext(fmt::format("input {:?}", input.name()), [&] {
      if (input.contents_case() != TensorProto::CONTENTS_NOT_SET) {
        Throw(Reason::kInvalidFile, "its contents belong in a case, not in the network");
      }
      network.Input(input.name(), DecodeType(input, Sizes::kMayBeDynamic));
    });
  }
  for (const TensorProto& tensor : proto.parameters()) {
    const std::string& name = tensor.name();
    if (weights && tensor.contents_case() == TensorProto::CONTENTS_NOT_SET) {
      InContext(fmt::format("parameter {:?}", name),
                [&] { network.Parameter(name, weights->Read(name, DecodeType(tensor))); });
    } else {
      network.Parameter(name, DecodeOperand("parameter", name, tensor, folder));
    }
  }
  for (const v1::Node& node : proto.nodes()) network.Add(DecodeNode(node, network.nodes().size()));
  for (const std::string& name : proto.outputs()) network.Output(name);
  if (weights) AddUndeclared(*weights, network);
  return network;
}

// `model` with each tensor of `weights` in the place of the parameter or the input of its name.
// Exporters rename and merge weights, so a tensor with no place would leave a stale one in use.
NetworkBuilder WithWeights(const NetworkBuilder& model, const Safetensors& weights) {
  std::set<std::string> unplaced = weights.Names();
  NetworkBuilder network;
  for (const auto& [name, type] : model.inputs()) {
    if (unplaced.erase(name) > 0) {
      network.Parameter(name, weights.Read(name, type));
    } else {
      network.Input(name, type);
    }
  }
  for (const auto& [name, value] : model.parameters()) {
    network.Parameter(name, unplaced.erase(name) > 0 ? weights.Read(name, TypeOf(value)) : value);
  }
  if (!unplaced.empty()) {
    Throw(Reason::kInvalidFile, "safetensors: the model has no parameter or input called {:?}",
          *unplaced.begin());
  }
  for (const Node& node : model.nodes()) network.Add(node);
  for (const std::string& name : model.outputs()) network.Output(name);
  return network;
}

// A message's maps have no fixed order, and the first error must be the same in every run.
std::map<std::string, const TensorProto*> Sorted(
    const google::protobuf::Map<std::string, TensorProto>& tensors) {
  std::map<std::string, const TensorProto*> sorted;
  for (const auto& [name, tensor] : tensors) sorted.emplace(name, &tensor);
  return sorted;
}

}  // namespace

Workload::Workload(const std::filesystem::path& path)
    : Workload(ReadFile(path), path.parent_path()) {}

Workload::Workload(std::string_view json, std::filesystem::path folder)
    : folder_(std::move(folder)) {
  if (json.find('\0') != std::string_view::npos) {
    Throw(Reason::kInvalidFile,
          "it is binary or UTF-16, but a workload file is UTF-8 JSON; "
          "run, bench and explain also take a model whose name ends in .onnx, .mindir or .opserve");
  }
  auto file = std::make_shared<v1::Workload>();
  internal::Check(ParseJson(json, *file));
  if (!file->has_network()) Throw(Reason::kInvalidFile, "it has no network");
  modes_ = DecodeModes(*file);
  tolerance_ = DecodeTolerance(*file);
  if (file->has_error()) error_ = DecodeError(file->error());
  file_ = std::move(file);
}

bool Workload::compare() const { return file_->compare(); }

int Workload::case_count() const { return file_->cases_size(); }

CallOptions Workload::Options() const {
  CallOptions options{.precision = file_->precision()};
  if (file_->has_seed()) options.seed = file_->seed();
  if (file_->has_vmap()) {
    const opserve::Vmap vmap = Unwrap(wire::FromProto(file_->vmap()));
    options.vmap = {vmap.in_axes, vmap.out_axes, vmap.axis_size};
  }
  return options;
}

NetworkBuilder Workload::Network(const Importer& import_model) const {
  const NetworkProto& proto = file_->network();
  std::optional<Safetensors> weights;
  if (!proto.safetensors().empty()) weights.emplace(folder_ / proto.safetensors());
  const bool is_mindir = !proto.mindir().empty();
  if (is_mindir && !proto.onnx().empty()) {
    Throw(Reason::kInvalidFile, "a network has either onnx or mindir");
  }
  if (!is_mindir && !proto.checkpoint().empty()) {
    Throw(Reason::kInvalidFile, "checkpoint is for a network with mindir");
  }
  if (!is_mindir && proto.onnx().empty()) return DecodeNetwork(proto, folder_, weights);

  if (proto.inputs_size() + proto.parameters_size() + proto.nodes_size() + proto.outputs_size() >
      0) {
    Throw(Reason::kInvalidFile, "with {}, a network has no inputs, parameters, nodes or outputs",
          is_mindir ? "mindir" : "onnx");
  }
  ModelFile file{folder_ / (is_mindir ? proto.mindir() : proto.onnx()), is_mindir};
  if (!proto.checkpoint().empty()) file.checkpoint = folder_ / proto.checkpoint();
  const NetworkBuilder model = import_model(file);
  return weights ? WithWeights(model, *weights) : model;
}

Inputs Workload::InputsOf(int case_index) const {
  Inputs inputs;
  for (const auto& [name, tensor] : Sorted(file_->cases(case_index).inputs())) {
    inputs.emplace(name, DecodeOperand("input", name, *tensor, folder_));
  }
  return inputs;
}

std::map<std::string, Expectation> Workload::ExpectationsOf(int case_index,
                                                            const NetworkBuilder& network) const {
  const std::vector<std::string>& outputs = network.outputs();
  std::map<std::string, Expectation> expectations;
  for (const auto& [name, tensor] : Sorted(file_->cases(case_index).expect())) {
    InContext(fmt::format("expect {:?}", name), [&] {
      if (std::ranges::count(outputs, name) == 0) {
        Throw(Reason::kInvalidFile, "it is not an output of the network, which has {}", outputs);
      }
      expectations.emplace(name, DecodeExpectation(name, *tensor, folder_));
    });
  }
  return expectations;
}

void Workload::RequireChecks() const {
  if (file_->cases().empty()) Throw(Reason::kInvalidFile, "it has no cases, so nothing would run");
  const bool expects = std::ranges::any_of(
      file_->cases(), [](const v1::Workload::Case& one) { return !one.expect().empty(); });
  if (error_ && (expects || compare())) {
    Throw(Reason::kInvalidFile, "with error, it can have neither expect nor compare");
  }
  if (!error_ && !expects && !compare()) {
    Throw(Reason::kInvalidFile, "it checks nothing: it needs expect, compare or error");
  }
}

TensorType TypeOf(const Operand& operand) {
  if (const auto* array = std::get_if<Array>(&operand)) return array->type();
  if (const auto* init = std::get_if<Init>(&operand)) return init->type;
  return std::get<Tensor>(operand).Type();
}

Array LoadAs(const std::filesystem::path& path, DType dtype) {
  return FromStored(Array::Load(path), dtype);
}

Array FromStored(const Array& array, DType dtype) {
  if (dtype != DType::kBFloat16 || array.type().dtype != DType::kFloat32) return array;
  return Array::FromDoubles({dtype, array.type().shape}, array.ToDoubles());
}

}  // namespace opserve::client::workload
