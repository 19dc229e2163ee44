#include "server/models/repository/loader.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>

#include "kernels/compiler/network_limits.h"
#include "kernels/core/any_rank.h"
#include "server/errors/errors.h"
#include "server/import/mindir/import.h"
#include "server/import/onnx/import.h"
#include "server/models/repository/classification.h"
#include "server/models/repository/config_file.h"
#include "server/models/repository/ensemble.h"
#include "server/models/repository/instance_groups.h"
#include "server/models/repository/saved_network.h"
#include "server/models/repository/server_inputs.h"
#include "server/models/repository/warm_up.h"

namespace opserve::serving {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kOnnxFile = "model.onnx", kMindirFile = "model.mindir";
// What MindSpore calls it when it puts the weights in model_variables.
constexpr std::string_view kMindirGraphFile = "model_graph.mindir";

bool IsSavedNetwork(const fs::path& file) {
  return file.extension() == fs::path(kSavedNetworkFile).extension();
}

bool IsMindir(const fs::path& file) {
  return file.extension() == fs::path(kMindirFile).extension();
}

// `defaults` gets the initializers that the configuration makes optional inputs. What the weights
// will take is in `reserved` until each is allocated.
absl::StatusOr<NetworkSpec> Import(const ModelFiles& files, const fs::path& file,
                                   const ByteSource& model, const inference::ModelConfig& config,
                                   Device::Reservation& reserved,
                                   const RequestContext& request_context,
                                   std::vector<NamedTensor>& defaults) {
  model_import::Source source{
      .model = model,
      .find_file =
          [&](const std::string& location) { return files.Open(file.parent_path() / location); },
      .allocate = [&](const TensorType& type) { return Tensor::AllocateFrom(reserved, type); },
      .expect = [&](int64_t bytes) { return reserved.GrowTo(bytes); },
      .may_go_on = [&] { return request_context.Check(); },
      .assume_shape = AssumedShapes(config),
      .take_default = [&](const std::string& input,
                          const Tensor& value) { defaults.push_back({input, value}); }};
  if (IsMindir(file)) {
    const fs::path checkpoint = fs::path(file).replace_extension(".ckpt");
    if (!files.Has(checkpoint)) return mindir_import::Import(source);
    ASSIGN_OR_RETURN(const ByteSource weights, files.Open(checkpoint));
    return mindir_import::Import(source, weights);
  }
  for (const inference::ModelInput& input : config.input()) {
    if (input.optional()) source.overridable.insert(input.name());
  }
  return onnx_import::Import(source);
}

// The last inputs of `spec` have these `defaults`.
absl::Status SetNetworks(NetworkSpec spec, const std::vector<NamedTensor>& defaults,
                         Model::Parts& parts) {
  for (NamedTensor& parameter : spec.parameters) parameter.tensor = AsWeight(parameter.tensor);
  if (!defaults.empty()) {
    ASSIGN_OR_RETURN(parts.overridable, Network::Create(spec));
    spec.inputs.resize(spec.inputs.size() - defaults.size());
    spec.parameters.insert(spec.parameters.end(), defaults.begin(), defaults.end());
  }
  ASSIGN_OR_RETURN(parts.network, Network::Create(std::move(spec)));
  return absl::OkStatus();
}

std::vector<NetworkTensor> InputsOf(const Model::Parts& parts) {
  const NetworkSpec& bound = parts.network->spec();
  std::vector<NetworkTensor> inputs;
  for (const auto& [name, type] :
       parts.overridable ? parts.overridable->spec().inputs : bound.inputs) {
    inputs.push_back({name, type});
  }
  // SetNetworks has made the last inputs the last parameters.
  for (size_t back = 1; back <= inputs.size() - bound.inputs.size(); ++back) {
    inputs[inputs.size() - back].default_value =
        bound.parameters[bound.parameters.size() - back].tensor;
  }
  return inputs;
}

absl::Status CheckKeeps(const RunOptions& served, const RunOptions& saved) {
  if (served.precision != saved.precision) {
    return Error(Reason::kInvalidRequest, "the network's precision is {}, but {} sets {}",
                 NameOf(saved.precision), kConfigFile, NameOf(served.precision));
  }
  if (!saved.exact || served.exact) return absl::OkStatus();
  return Error(Reason::kInvalidRequest, "the network is exact, but {} sets exact to false",
               kConfigFile);
}

int64_t MetadataBytesOf(const Servable::Description& description) {
  size_t bytes = description.config.SpaceUsedLong();
  for (const Port& output : description.signature.outputs) {
    for (const std::string& label : output.labels) bytes += sizeof(std::string) + label.size();
  }
  return static_cast<int64_t>(bytes);
}

void CompleteNames(const fs::path& file, inference::ModelConfig& config) {
  using Names = std::pair<const char*, const char*>;
  const auto [platform, backend] = IsSavedNetwork(file) ? Names("opserve_network", "opserve")
                                   : IsMindir(file)     ? Names("mindspore_mindir", "mindspore")
                                                        : Names("onnxruntime_onnx", "onnxruntime");
  config.set_platform(platform);
  config.set_backend(backend);
  if (config.default_model_filename().empty())
    config.set_default_model_filename(file.filename().string());
}

std::vector<NetworkTensor> Untyped(const auto& declarations) {
  std::vector<NetworkTensor> tensors;
  for (const auto& declared : declarations) tensors.push_back({declared.name()});
  return tensors;
}

}  // namespace

absl::Status Loader::ReadConfig(const std::string& name, std::optional<std::string_view> json) {
  const auto read = [&]() -> absl::Status {
    if (json) {
      ASSIGN_OR_RETURN(config_, ParseConfigJson(*json));
      suits_gpu_ = CheckForGpu(config_, *json);
    } else if (files_.Has(kConfigFile)) {
      ASSIGN_OR_RETURN(const FileContents file, files_.Read(kConfigFile, runtime_.host));
      ASSIGN_OR_RETURN(config_, ParseConfigText(file.bytes));
      suits_gpu_ = CheckForGpu(config_, file.bytes);
    }
    return CheckConfig(config_, name);
  };
  if (const absl::Status status = read(); !status.ok()) {
    return WithContext(status, json ? "config" : kConfigFile);
  }
  config_.set_name(name);
  return absl::OkStatus();
}

void Loader::WarnOfIgnoredFields() const {
  std::vector<std::string> fields = IgnoredFields(config_);
  if (config_.response_cache().enable() && runtime_.cache.max_bytes() == 0) {
    fields.emplace_back("response_cache without --cache-config");
  }
  if (fields.empty()) return;
  spdlog::warn("model {:?}: these settings have no effect: {}", config_.name(),
               fmt::join(fields, ", "));
}

absl::StatusOr<std::vector<int64_t>> Loader::Versions() const {
  ASSIGN_OR_RETURN(std::vector<int64_t> present, files_.Versions());
  // An ensemble's versions are empty folders, which Git and archives lose.
  if (present.empty() && config_.has_ensemble_scheduling()) present = {1};
  return SelectVersions(config_, present);
}

absl::StatusOr<std::unique_ptr<Servable>> Loader::Load(int64_t version,
                                                       std::shared_ptr<Statistics> statistics,
                                                       const NetworkToSave& saved) const {
  Servable::Description description{
      .config = config_, .version = version, .statistics = std::move(statistics)};
  inference::ModelConfig& config = description.config;
  if (config.version_policy().policy_choice_case() ==
      inference::ModelVersionPolicy::POLICY_CHOICE_NOT_SET) {
    config.mutable_version_policy()->mutable_latest()->set_num_versions(1);
  }
  if (config.has_ensemble_scheduling()) {
    if (saved.network == nullptr) return LoadEnsemble(std::move(description));
    return Error(Reason::kInvalidRequest, "it is an ensemble, so no network can be saved into it");
  }

  Model::Parts parts{.network = saved.network};
  CompleteParameters(config, saved.options);
  ASSIGN_OR_RETURN(parts.backend,
                   ChooseBackend(config_, runtime_.engine, runtime_.options.config_rules.gpu));
  if (parts.backend->name() == "cuda") RETURN_IF_ERROR(suits_gpu_);
  fs::path file = kSavedNetworkFile;
  if (parts.network == nullptr) {
    ASSIGN_OR_RETURN(file, FindNetworkFile(version));
    RETURN_IF_ERROR(About("file", file.string(), ReadNetwork(file, config, parts)));
  }
  ASSIGN_OR_RETURN(parts.options, RunOptionsOf(config));
  if (saved.network != nullptr) RETURN_IF_ERROR(CheckKeeps(parts.options, saved.options));

  CompleteNames(file, config);
  RETURN_IF_ERROR(ReadSignature(!IsSavedNetwork(file), description, parts));
  CompleteInstanceGroups(config, *parts.backend);
  RETURN_IF_ERROR(ReadScheduling(description, parts));
  RETURN_IF_ERROR(ReadLabels(description));
  const int64_t network_bytes = MetadataBytes(parts.network->spec()) * (parts.overridable ? 2 : 1);
  ASSIGN_OR_RETURN(description.metadata,
                   runtime_.host.Allocate(MetadataBytesOf(description) + network_bytes));

  auto model = std::make_unique<Model>(std::move(description), std::move(parts), runtime_);
  RETURN_IF_ERROR(WarmUp(*model, files_, runtime_.host, request_context_));
  return model;
}

absl::StatusOr<std::unique_ptr<Servable>> Loader::LoadEnsemble(
    Servable::Description description) const {
  inference::ModelConfig& config = description.config;
  const auto lacks_dims = [](const auto& tensor) { return tensor.dims().empty(); };
  if (config.input().empty() || config.output().empty() ||
      std::ranges::any_of(config.input(), lacks_dims) ||
      std::ranges::any_of(config.output(), lacks_dims)) {
    return Error(Reason::kInvalidFile,
                 "an ensemble must list its inputs and its outputs, with their dims");
  }
  std::vector<NetworkTensor> inputs = Untyped(config.input());
  for (int i = 0; i < config.input_size() && config.max_batch_size() == 0; ++i) {
    if (config.input(i).optional()) inputs[i].default_value = Tensor({}, nullptr);
  }
  std::ranges::stable_partition(inputs, [](const NetworkTensor& x) { return !x.default_value; });
  config.set_platform("ensemble");
  for (auto& step : *config.mutable_ensemble_scheduling()->mutable_step()) {
    if (!step.has_model_version()) step.set_model_version(-1);
  }
  ASSIGN_OR_RETURN(description.signature,
                   CompleteConfig(config, inputs, Untyped(config.output()),
                                  /*default_max_batch_size=*/0, /*wraps_scalars=*/false));
  RETURN_IF_ERROR(ReadLabels(description));
  ASSIGN_OR_RETURN(description.metadata, runtime_.host.Allocate(MetadataBytesOf(description)));
  return Ensemble::Create(std::move(description), runtime_);
}

absl::Status Loader::ReadSignature(bool is_imported, Servable::Description& description,
                                   Model::Parts& parts) const {
  inference::ModelConfig& config = description.config;
  const ConfigRules& rules = runtime_.options.config_rules;
  const bool must_be_whole = is_imported && !rules.auto_completes;
  if (must_be_whole && (config.input().empty() || config.output().empty())) {
    return Error(Reason::kInvalidFile,
                 "with --disable-auto-complete-config, {} must list the inputs and the outputs",
                 kConfigFile);
  }
  std::vector<NetworkTensor> inputs = InputsOf(parts), outputs = OutputsOf(parts);
  ASSIGN_OR_RETURN(parts.input_places, TakeServerInputs(config, inputs));
  RETURN_IF_ERROR(RaggedBatch::ForgetShapes(config, inputs, outputs));
  for (NetworkTensor& output : outputs) {
    output.is_state = std::ranges::count(config.sequence_batching().state(), output.name,
                                         &inference::ModelSequenceBatching::State::output_name) > 0;
  }
  ASSIGN_OR_RETURN(description.signature,
                   CompleteConfig(config, inputs, outputs,
                                  must_be_whole ? 0 : rules.default_max_batch_size, is_imported));
  return absl::OkStatus();
}

absl::Status Loader::ReadScheduling(const Servable::Description& description,
                                    Model::Parts& parts) const {
  const inference::ModelConfig& config = description.config;
  if (config.has_sequence_batching()) {
    ASSIGN_OR_RETURN(parts.sequence,
                     SequenceInputs::Create(config, *parts.network, files_, runtime_.host));
  } else if (RaggedBatch::IsAskedFor(config)) {
    ASSIGN_OR_RETURN(parts.ragged,
                     RaggedBatch::Create(config, description.signature, *parts.network));
  } else if (LengthBuckets::IsAskedFor(config)) {
    const auto infer_types = [&](const Types& inputs) -> absl::StatusOr<Types> {
      ASSIGN_OR_RETURN(const CompiledPlan compiled, PlanFor(parts, inputs));
      Types types;
      for (const Operand& y : compiled.plan->outputs)
        types.push_back({y.layout.dtype, y.layout.shape});
      return types;
    };
    ASSIGN_OR_RETURN(parts.buckets,
                     LengthBuckets::Create(config, description.signature, infer_types));
  }
  return absl::OkStatus();
}

absl::StatusOr<fs::path> Loader::FindNetworkFile(int64_t version) const {
  const fs::path folder = std::to_string(version);
  const fs::path name =
      config_.default_model_filename().empty() ? kOnnxFile : config_.default_model_filename();
  // A model with external data may be a folder of that name.
  std::vector<fs::path> candidates = {folder / name, folder / name / kOnnxFile};
  if (config_.default_model_filename().empty()) {
    candidates.insert(candidates.end(), {folder / kMindirFile, folder / kMindirGraphFile});
  }
  candidates.push_back(folder / kSavedNetworkFile);
  for (const fs::path& file : candidates) {
    if (files_.Has(file)) return file;
  }
  return Error(
      Reason::kInvalidFile,
      "there is no file {:?}; opserve serves ONNX models, MindIR models and saved networks",
      (folder / name).string());
}

absl::Status Loader::ReadNetwork(const fs::path& file, inference::ModelConfig& config,
                                 Model::Parts& parts) const {
  ASSIGN_OR_RETURN(const ByteSource source, files_.Open(file));
  ASSIGN_OR_RETURN(Device::Reservation reserved, runtime_.host.Reserve(source.size()));
  if (IsSavedNetwork(file)) {
    ASSIGN_OR_RETURN(SavedNetwork saved, ReadSavedNetwork(source, runtime_.host, &reserved));
    CompleteParameters(config, saved.options);
    return SetNetworks(std::move(saved.spec), {}, parts);
  }
  std::vector<NamedTensor> defaults;
  ASSIGN_OR_RETURN(NetworkSpec spec,
                   Import(files_, file, source, config_, reserved, request_context_, defaults));
  if (!defaults.empty() && (config.has_sequence_batching() || RaggedBatch::IsAskedFor(config) ||
                            LengthBuckets::IsAskedFor(config))) {
    return Error(Reason::kUnsupported,
                 "opserve does not support the optional initializer {:?} with sequences, ragged "
                 "batches or length buckets",
                 defaults[0].name);
  }
  return SetNetworks(std::move(spec), defaults, parts);
}

absl::StatusOr<CompiledPlan> Loader::PlanFor(const Model::Parts& parts, const Types& inputs) const {
  RunOptions options = parts.options;
  options.backend = parts.backend->name();
  return runtime_.engine.GetPlan(*parts.network, inputs, options, request_context_);
}

// Where a network does not declare a type, a plan shows the dtype and the rank.
std::vector<NetworkTensor> Loader::OutputsOf(const Model::Parts& parts) const {
  const Network& network = *parts.network;
  std::vector<NetworkTensor> outputs;
  for (const Network::Output& output : network.outputs()) {
    outputs.push_back({output.name, output.type});
  }
  const auto has_rank = [](const NetworkTensor& output) {
    return output.type && !HasAnyRank(output.type->shape);
  };
  if (std::ranges::all_of(outputs, has_rank)) return outputs;
  Types inputs;
  bool is_dynamic = false, takes_any_rank = false;
  for (const NamedType& input : network.spec().inputs) {
    is_dynamic |= std::ranges::count(input.type.shape, kDynamic) > 0;
    takes_any_rank |= HasAnyRank(input.type.shape);
    std::ranges::replace_if(
        inputs.emplace_back(input.type).shape, [](int64_t size) { return size < 0; }, 1);
  }
  const absl::StatusOr<CompiledPlan> compiled = PlanFor(parts, inputs);
  for (size_t i = 0; compiled.ok() && i < outputs.size(); ++i) {
    if (has_rank(outputs[i])) continue;
    const Layout& layout = compiled->plan->outputs[i].layout;
    outputs[i].is_guessed = true;
    outputs[i].type = {layout.dtype, is_dynamic ? Dims(layout.rank(), kDynamic) : layout.shape};
    if (takes_any_rank) outputs[i].type->shape = {kAnyRank};
  }
  return outputs;
}

absl::Status Loader::ReadLabels(Servable::Description& description) const {
  for (int i = 0; i < description.config.output_size(); ++i) {
    const std::string& name = description.config.output(i).label_filename();
    if (name.empty()) continue;
    ASSIGN_OR_RETURN(const FileContents file, About("output", description.config.output(i).name(),
                                                    files_.Read(name, runtime_.host)));
    ASSIGN_OR_RETURN(description.signature.outputs[i].labels,
                     About("label file", name, ParseLabels(file.bytes)));
  }
  return absl::OkStatus();
}

}  // namespace opserve::serving
