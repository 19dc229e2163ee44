#include "server/models/repository/config_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <set>

#include "server/errors/errors.h"
#include "server/files/text_file.h"
#include "server/models/repository/length_buckets.h"
#include "server/models/repository/ragged_batch.h"

namespace opserve::serving {
namespace {

namespace protobuf = google::protobuf;
using inference::ModelConfig;

constexpr size_t kMaxConfigBytes = 1 << 20;
constexpr std::string_view kPrecisionKey = "precision", kExactKey = "exact";

constexpr std::string_view kRefusedFields[] = {"model_operations", "model_repository_agents"};
constexpr std::string_view kIgnoredFields[] = {"cc_model_filenames", "metric_tags", "optimization",
                                               "model_metrics"};
constexpr std::string_view kIgnoredEnsembleFields[] = {"instance_group", "model_warmup",
                                                       "parameters"};
constexpr std::string_view kIgnoredGroupFields[] = {"profile", "rate_limiter", "secondary_devices",
                                                    "host_policy"};

template <typename... Args>
absl::Status Invalid(fmt::format_string<Args...> format, Args&&... args) {
  return Error(Reason::kInvalidFile, format, std::forward<Args>(args)...);
}

absl::Status CheckSize(std::string_view text) {
  if (text.size() <= kMaxConfigBytes) return absl::OkStatus();
  return Invalid("it has {} bytes, and the limit is {}", text.size(), kMaxConfigBytes);
}

class FirstFault final : public protobuf::io::ErrorCollector {
 public:
  void RecordError(int line, int column, std::string_view message) override {
    status.Update(Invalid("line {}, column {}: {}", line + 1, column + 1, message));
  }

  absl::Status status;
};

bool NamesUnreadSection(std::string_view name) {
  const std::array types = {ModelConfig::descriptor(), inference::ModelInstanceGroup::descriptor()};
  return std::ranges::any_of(types, [&](const protobuf::Descriptor* type) {
    const protobuf::FieldDescriptor* field = type->FindFieldByName(name);
    return field != nullptr && field->message_type() == inference::UnreadSection::descriptor();
  });
}

// The other tokens keep their lines and columns. The parser's own skipping of unknown fields would
// let typos through, and fails on the usual `name [ { ... } ]`.
std::string WithUnreadSectionsEmpty(std::string_view text, FirstFault& fault) {
  using protobuf::io::Tokenizer;
  protobuf::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  Tokenizer tokenizer(&stream, &fault);
  tokenizer.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
  tokenizer.set_allow_f_after_float(true);

  std::string kept;
  bool is_unread = false;
  int depth = 0, line = 0, column = 0;
  while (tokenizer.Next()) {
    const Tokenizer::Token& token = tokenizer.current();
    const bool closes = token.text == "}" || token.text == ">";
    if (depth > 0) {
      depth -= closes;
    } else if (closes || token.type == Tokenizer::TYPE_IDENTIFIER) {
      is_unread = NamesUnreadSection(token.text);
    }
    if (depth == 0) {
      kept.append(token.line - line, '\n');
      kept.append(token.column - (token.line == line ? column : 0), ' ').append(token.text);
      line = token.line;
      column = token.end_column;
    }
    depth += is_unread && (token.text == "{" || token.text == "<");
  }
  if (depth > 0) fault.RecordError(line, column - 1, "this brace is never closed");
  return kept;
}

void EmptyUnreadSections(const protobuf::Descriptor& type, protobuf::Value& value) {
  if (value.has_list_value()) {
    for (protobuf::Value& item : *value.mutable_list_value()->mutable_values()) {
      EmptyUnreadSections(type, item);
    }
  }
  if (!value.has_struct_value()) return;
  if (&type == inference::UnreadSection::descriptor()) return value.mutable_struct_value()->Clear();
  for (auto& [name, member] : *value.mutable_struct_value()->mutable_fields()) {
    const protobuf::FieldDescriptor* field = type.FindFieldByName(name);
    if (field == nullptr) field = type.FindFieldByCamelcaseName(name);
    if (field != nullptr && field->message_type() != nullptr && !field->is_map()) {
      EmptyUnreadSections(*field->message_type(), member);
    }
  }
}

// Those of `names` that are set.
std::vector<std::string> FieldsAmong(const protobuf::Message& section,
                                     std::span<const std::string_view> names) {
  std::vector<const protobuf::FieldDescriptor*> fields;
  section.GetReflection()->ListFields(section, &fields);
  std::vector<std::string> found;
  for (const protobuf::FieldDescriptor* field : fields) {
    if (std::ranges::count(names, field->name()) > 0) found.emplace_back(field->name());
  }
  return found;
}

std::vector<std::string> UnsupportedFeatures(const ModelConfig& config) {
  std::vector<std::string> features = FieldsAmong(config, kRefusedFields);
  const auto allow = [&](std::string_view field, std::string_view value,
                         std::initializer_list<std::string_view> known) {
    if (!value.empty() && std::ranges::count(known, value) == 0) {
      features.push_back(fmt::format("{} {:?}", field, value));
    }
  };
  allow("platform", config.platform(),
        {"onnxruntime_onnx", "mindspore_mindir", "opserve_network", "ensemble"});
  allow("backend", config.backend(), {"onnxruntime", "mindspore", "opserve"});
  allow("runtime", config.runtime(), {"libtriton_onnxruntime.so"});
  if (config.model_transaction_policy().decoupled()) features.emplace_back("decoupled replies");

  const auto add_if = [&](bool is_used, std::string_view feature, const auto& tensor) {
    if (is_used) features.push_back(fmt::format("{} on {:?}", feature, tensor.name()));
  };
  const auto check_tensor = [&](const auto& tensor) {
    add_if(tensor.data_type() == inference::TYPE_STRING, "TYPE_STRING", tensor);
    add_if(tensor.is_shape_tensor(), "is_shape_tensor", tensor);
    add_if(tensor.is_non_linear_format_io(), "is_non_linear_format_io", tensor);
  };
  std::ranges::for_each(config.input(), check_tensor);
  std::ranges::for_each(config.output(), check_tensor);

  const inference::ModelSequenceBatching& sequences = config.sequence_batching();
  if (sequences.iterative_sequence()) features.emplace_back("iterative_sequence");
  for (const auto& input : sequences.control_input()) {
    for (const auto& control : input.control()) {
      add_if(control.data_type() == inference::TYPE_STRING, "TYPE_STRING", input);
    }
  }
  for (const auto& state : sequences.state()) {
    if (state.data_type() != inference::TYPE_STRING) continue;
    features.push_back(fmt::format("TYPE_STRING on {:?}", state.input_name()));
  }
  for (const auto& step : config.ensemble_scheduling().step()) {
    allow("model_namespace", step.model_namespace(), {});
  }
  return features;
}

absl::Status CheckScheduling(const ModelConfig& config) {
  const bool is_ensemble = config.has_ensemble_scheduling();
  if (!config.platform().empty() && (config.platform() == "ensemble") != is_ensemble) {
    return Invalid("the platform \"ensemble\" and ensemble_scheduling need each other");
  }
  std::vector<std::string_view> ways;
  if (is_ensemble) ways.emplace_back("ensemble_scheduling");
  if (config.has_sequence_batching()) ways.emplace_back("sequence_batching");
  if (!ways.empty() && config.has_dynamic_batching()) ways.emplace_back("dynamic_batching");
  // An ensemble's inputs may repeat what its members' say.
  if (!is_ensemble && RaggedBatch::IsAskedFor(config)) ways.emplace_back("ragged batches");
  if (LengthBuckets::IsAskedFor(config)) ways.emplace_back("length buckets");
  if (ways.size() > 1) return Invalid("it cannot have both {} and {}", ways[0], ways[1]);
  for (const auto* sizes : {&config.dynamic_batching().preferred_batch_size(),
                            &config.sequence_batching().oldest().preferred_batch_size()}) {
    for (const int32_t size : *sizes) {
      if (size < 1 || (config.max_batch_size() > 0 && size > config.max_batch_size())) {
        return Invalid("preferred_batch_size must be from 1 to max_batch_size, got {}", size);
      }
    }
  }
  return absl::OkStatus();
}

// The setting by which TensorRT would compute in less than float32, if there is one. It lies in a
// section that is not parsed, where a key and its value are two strings in a row.
std::string LowPrecisionSetting(std::string_view text) {
  constexpr std::string_view kKeys[] = {"precision_mode", "trt_fp16_enable", "trt_bf16_enable",
                                        "trt_int8_enable"};
  constexpr std::string_view kOff[] = {"fp32", "false", "0"};
  using protobuf::io::Tokenizer;
  protobuf::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  FirstFault ignored;
  Tokenizer tokenizer(&stream, &ignored);
  tokenizer.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
  for (std::string key; tokenizer.Next();) {
    if (tokenizer.current().type != Tokenizer::TYPE_STRING) continue;
    std::string value;
    Tokenizer::ParseString(tokenizer.current().text, &value);
    if (std::ranges::count(kKeys, key) > 0 &&
        std::ranges::count(kOff, absl::AsciiStrToLower(value)) == 0) {
      return fmt::format("{} {:?}", key, value);
    }
    key = std::move(value);
  }
  return "";
}

}  // namespace

absl::StatusOr<ModelConfig> ParseConfigText(std::string_view text) {
  RETURN_IF_ERROR(CheckSize(text));
  ASSIGN_OR_RETURN(const std::string plain, PlainText(text));
  FirstFault fault;
  const std::string known = WithUnreadSectionsEmpty(plain, fault);
  RETURN_IF_ERROR(fault.status);
  protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&fault);
  ModelConfig config;
  if (!parser.ParseFromString(known, &config)) fault.status.Update(Invalid("it cannot be parsed"));
  RETURN_IF_ERROR(fault.status);
  // Only the binary parser checks that, and a caller's would fail on our reply.
  if (!ModelConfig().ParseFromString(config.SerializeAsString())) {
    return Invalid("a string in it is not UTF-8");
  }
  return config;
}

absl::StatusOr<ModelConfig> ParseConfigJson(std::string_view json) {
  RETURN_IF_ERROR(CheckSize(json));
  protobuf::Value document;
  std::string known;
  ModelConfig config;
  absl::Status status = protobuf::util::JsonStringToMessage(json, &document);
  EmptyUnreadSections(*ModelConfig::descriptor(), document);
  if (status.ok()) status = protobuf::util::MessageToJsonString(document, &known);
  if (status.ok()) status = protobuf::util::JsonStringToMessage(known, &config);
  if (!status.ok()) return Invalid("{}", status.message());
  return config;
}

absl::Status CheckConfig(const ModelConfig& config, std::string_view model_name) {
  if (const std::vector<std::string> features = UnsupportedFeatures(config); !features.empty()) {
    return Error(Reason::kUnsupported, "opserve does not support {}", fmt::join(features, ", "));
  }
  if (!config.name().empty() && config.name() != model_name) {
    return Invalid("its name is {:?}, but the model's folder is {:?}", config.name(), model_name);
  }
  if (config.max_batch_size() < 0) {
    return Invalid("max_batch_size cannot be negative, got {}", config.max_batch_size());
  }
  RETURN_IF_ERROR(CheckScheduling(config));
  const inference::ModelDynamicBatching& batching = config.dynamic_batching();
  if (batching.default_priority_level() > batching.priority_levels()) {
    return Invalid("default_priority_level is {}, but priority_levels is {}",
                   batching.default_priority_level(), batching.priority_levels());
  }
  return RunOptionsOf(config).status();
}

absl::Status CheckForGpu(const ModelConfig& config, std::string_view text) {
  if (!config.cc_model_filenames().empty()) {
    return Error(
        Reason::kUnsupported,
        "opserve does not support cc_model_filenames on a GPU; use default_model_filename");
  }
  if (!config.has_optimization() || config.parameters().contains(kPrecisionKey))
    return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::string plain, PlainText(text));
  const std::string setting = LowPrecisionSetting(plain);
  if (setting.empty()) return absl::OkStatus();
  return Error(Reason::kUnsupported,
               "opserve does not support {} in optimization; set the parameter {:?}", setting,
               kPrecisionKey);
}

absl::StatusOr<RunOptions> RunOptionsOf(const ModelConfig& config) {
  RunOptions options;
  for (const auto& [key, parameter] : config.parameters()) {
    const std::string& value = parameter.string_value();
    if (key == kPrecisionKey) {
      ASSIGN_OR_RETURN(options.precision, About("parameter", key, ParsePrecision(value)));
    } else if (key == kExactKey && !absl::SimpleAtob(value, &options.exact)) {
      return About("parameter", key, Invalid("it must be true or false, got {:?}", value));
    }
  }
  return options;
}

void CompleteParameters(ModelConfig& config, const RunOptions& saved) {
  const auto add = [&](std::string_view key, std::string_view value) {
    if (!config.parameters().contains(key))
      (*config.mutable_parameters())[key].set_string_value(value);
  };
  if (saved.precision != Precision::kStrict) add(kPrecisionKey, NameOf(saved.precision));
  if (saved.exact) add(kExactKey, "true");
}

std::vector<std::string> IgnoredFields(const ModelConfig& config) {
  std::vector<std::string> ignored = FieldsAmong(config, kIgnoredFields);
  for (const auto& [key, parameter] : config.parameters()) {
    if (key != kPrecisionKey && key != kExactKey && !LengthBuckets::IsParameter(key)) {
      ignored.push_back(fmt::format("parameter {:?}", key));
    }
  }
  for (const inference::ModelInstanceGroup& group : config.instance_group()) {
    std::ranges::move(FieldsAmong(group, kIgnoredGroupFields), std::back_inserter(ignored));
  }
  if (config.has_ensemble_scheduling()) {
    std::ranges::move(FieldsAmong(config, kIgnoredEnsembleFields), std::back_inserter(ignored));
  }
  if (config.ensemble_scheduling().max_inflight_requests() > 0)
    ignored.emplace_back("max_inflight_requests");
  std::ranges::sort(ignored);
  return ignored;
}

absl::StatusOr<std::vector<int64_t>> SelectVersions(const ModelConfig& config,
                                                    std::span<const int64_t> present) {
  if (present.empty()) {
    return Invalid(
        "it has no version: a folder named by a plain number, such as 1 but not 01 or v1");
  }
  const inference::ModelVersionPolicy& policy = config.version_policy();
  if (policy.has_specific()) {
    const std::set<int64_t> wanted(policy.specific().versions().begin(),
                                   policy.specific().versions().end());
    std::vector<int64_t> versions;
    std::ranges::set_intersection(wanted, present, std::back_inserter(versions));
    if (versions.size() == wanted.size() && !versions.empty()) return versions;
    absl::Status lack = Invalid("version_policy asks for [{}], but its versions are {}",
                                fmt::join(wanted, ", "), present);
    if (versions.empty()) return lack;
    spdlog::warn("model {:?}: {}", config.name(), lack.message());
    return versions;
  }
  const size_t count = policy.has_all() ? present.size() : policy.latest().num_versions();
  present = present.last(std::clamp<size_t>(count, 1, present.size()));
  return std::vector(present.begin(), present.end());
}

}  // namespace opserve::serving
