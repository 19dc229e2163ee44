#include "client/workload/workload.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <cmath>

#include "client/lib/bridge.h"
#include "client/workload/json_file.h"
#include "proto/opserve/v1/workload.pb.h"
#include "proto/wire/convert.h"

namespace opserve::client::workload {
namespace {

using internal::FromCore;
using internal::InContext;
using internal::Throw;
using internal::Unwrap;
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

// FNV-1a, which unlike std::hash is the same in every build.
uint64_t SeedOfName(std::string_view name) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : name) hash = (hash ^ byte) * 0x100000001b3;
  return hash;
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

// A message's maps have no fixed order, and the first error must be the same in every run.
std::map<std::string, const TensorProto*> Sorted(
    const google::protobuf::Map<std::string, TensorProto>& tensors) {
  std::map<std::string, const TensorProto*> sorted;
  for (const auto& [name, tensor] : tensors) sorted.emplace(name, &tensor);
  return sorted;
}

}  // namespace

Workload::Workload(const std::filesystem::path& path)
    : Workload(Unwrap(ReadTextFile(path)), path.parent_path()) {}

Workload::Workload(std::string_view json, std::filesystem::path folder)
    : folder_(std::move(folder)) {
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
  if (file_->has_vmap()) {
    const opserve::Vmap vmap = Unwrap(wire::FromProto(file_->vmap()));
    options.vmap = {vmap.in_axes, vmap.out_axes, vmap.axis_size};
  }
  return options;
}

NetworkBuilder Workload::Network() const {
  const v1::Workload::Network& proto = file_->network();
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
    network.Parameter(tensor.name(), DecodeOperand("parameter", tensor.name(), tensor, folder_));
  }
  for (const v1::Node& node : proto.nodes()) network.Add(DecodeNode(node, network.nodes().size()));
  for (const std::string& name : proto.outputs()) network.Output(name);
  return network;
}

Inputs Workload::InputsOf(int case_index) const {
  Inputs inputs;
  for (const auto& [name, tensor] : Sorted(file_->cases(case_index).inputs())) {
    inputs.emplace(name, DecodeOperand("input", name, *tensor, folder_));
  }
  return inputs;
}

std::map<std::string, Expectation> Workload::ExpectationsOf(int case_index) const {
  const auto& outputs = file_->network().outputs();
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

Array LoadAs(const std::filesystem::path& path, DType dtype) {
  Array array = Array::Load(path);
  if (dtype != DType::kBFloat16 || array.type().dtype != DType::kFloat32) return array;
  return Array::FromDoubles({dtype, array.type().shape}, array.ToDoubles());
}

}  // namespace opserve::client::workload
