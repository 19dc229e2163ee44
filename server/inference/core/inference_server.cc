#include "server/inference/core/inference_server.h"

#include <absl/strings/strip.h>

#include "kernels/core/version.h"
#include "server/errors/errors.h"
#include "server/inference/core/request.h"
#include "server/inference/core/response.h"
#include "server/inference/core/settings.h"
#include "server/models/repository/datatypes.h"
#include "server/models/repository/poller.h"
#include "server/models/repository/registry.h"

namespace opserve::serving {

using namespace ::inference;

namespace {

void Describe(const Port& port, ModelMetadataResponse::TensorMetadata& tensor) {
  tensor.set_name(port.name);
  tensor.set_datatype(DatatypeName(port.type.dtype));
  tensor.mutable_shape()->Assign(port.type.shape.begin(), port.type.shape.end());
}

void Set(StatisticDuration* statistic, uint64_t count, Statistics::Duration duration = {}) {
  statistic->set_count(count);
  statistic->set_ns(duration.count());
}

ModelMetrics MetricsOf(Servable& model) {
  const Statistics::Totals totals = model.statistics()->totals();
  ModelMetrics metrics{.failures = {totals.rejected, totals.canceled, totals.backend_failures,
                                    totals.other_failures},
                       .pending_requests = model.queue_length(),
                       .fallback_executions = totals.fallback_executions,
                       .load_seconds = std::chrono::duration<double>(totals.last_load).count()};
  if (const auto* plain = dynamic_cast<const Model*>(&model)) {
    metrics.parameter_bytes = plain->network()->parameter_bytes();
  }
  if (const SequenceTable* sequences = model.sequences())
    metrics.open_sequences = sequences->open_count();
  ModelStatistics& statistics = metrics.statistics;
  statistics.set_name(model.name());
  statistics.set_version(std::to_string(model.version()));
  statistics.set_last_inference(totals.last_request.time_since_epoch() /
                                std::chrono::milliseconds(1));
  statistics.set_inference_count(totals.rows);

  InferStatistics& requests = *statistics.mutable_inference_stats();
  Set(requests.mutable_success(), totals.successes, totals.total);
  Set(requests.mutable_fail(),
      totals.rejected + totals.canceled + totals.backend_failures + totals.other_failures,
      totals.total_of_failures);
  Set(requests.mutable_queue(), totals.successes, totals.queue);
  const uint64_t computed = totals.successes - totals.cache_hits;
  Set(requests.mutable_compute_input(), computed, totals.compute_input);
  Set(requests.mutable_compute_infer(), computed, totals.compute_infer);
  Set(requests.mutable_compute_output(), computed, totals.compute_output);
  Set(requests.mutable_cache_hit(), totals.cache_hits, totals.total_of_hits);
  Set(requests.mutable_cache_miss(), totals.cache_misses, totals.total_of_misses);

  for (const auto& [rows, executions] : totals.executions) {
    statistics.set_execution_count(statistics.execution_count() + executions.count);
    InferBatchStatistics& batch = *statistics.add_batch_stats();
    batch.set_batch_size(rows);
    Set(batch.mutable_compute_input(), executions.count, executions.compute_input);
    Set(batch.mutable_compute_infer(), executions.count, executions.compute_infer);
    // Each request copies its own outputs, after the batch has ended.
    Set(batch.mutable_compute_output(), executions.count);
  }
  return metrics;
}

using RawInputs = std::vector<std::shared_ptr<Buffer>>;
using Write = absl::FunctionRef<absl::Status(Response)>;

// Leaves only what names the request. Clearing its fields would keep their memory.
void Strip(ModelInferRequest& message) {
  ModelInferRequest names;
  names.set_model_name(std::move(*message.mutable_model_name()));
  names.set_id(std::move(*message.mutable_id()));
  message.Swap(&names);
}

// One request on its way through a model.
class Inference {
 public:
  Inference(Servable& model, const SharedMemory& shared_memory, Device& host, tracing::Span span)
      : model_(model), shared_memory_(shared_memory), host_(host), span_(std::move(span)) {}

  // Counts the request in the model's statistics.
  RequestRecord Serve(ModelInferRequest& message, RawInputs raw_inputs, const SequenceTag& tag,
                      const RequestContext& request_context, Write write) {
    const absl::Status status =
        Catching([&] { return Run(message, std::move(raw_inputs), request_context, write); });
    // Or else a retry would count twice, or go on from a sequence that its caller has given up.
    if (!status.ok() && (has_changed_state_ || tag.is_start || tag.is_end ||
                         absl::IsCancelled(status) || absl::IsDeadlineExceeded(status))) {
      model_.EndSequence(request_context.owner, tag);
    }
    record_.id = message.id();
    record_.status = About("model", model_.name(), status);
    if (HasReason(status, Reason::kQueueFull)) {
      record_.status = Unavailable("QUEUE_FULL", record_.status.message());
    }
    record_.total = Clock::now() - start_;
    model_.Count(record_, outcome_, rows_);
    return record_;
  }

 private:
  absl::Status Run(ModelInferRequest& message, RawInputs raw_inputs,
                   const RequestContext& request_context, Write write) {
    const Signature& signature = model_.signature();
    ASSIGN_OR_RETURN(Request request, ReadRequest(message, std::move(raw_inputs), signature,
                                                  {shared_memory_, request_context.owner}, host_));
    Strip(message);
    rows_ = model_.RowsOf(request.inputs);
    request.terms.span = span_;
    request.terms.has_changed_state = &has_changed_state_;
    const Clock::time_point read = Clock::now();
    ASSIGN_OR_RETURN(
        outcome_, model_.Run(std::move(request.inputs), std::move(request.terms), request_context));
    const Clock::time_point computed = Clock::now();
    ASSIGN_OR_RETURN(Response response, MakeResponse(request, outcome_.outputs, signature, host_));
    outcome_.outputs.clear();  // So that the response can free each tensor once it is copied.
    response.head.set_model_name(model_.name());
    response.head.set_model_version(std::to_string(model_.version()));
    RETURN_IF_ERROR(write(std::move(response)));

    record_.compute_input = read - start_;
    record_.compute_output = Clock::now() - computed;
    return absl::OkStatus();
  }

  Servable& model_;
  const SharedMemory& shared_memory_;
  Device& host_;
  const tracing::Span span_;
  const Clock::time_point start_ = Clock::now();
  std::optional<int64_t> rows_;  // Once the request has proved valid.
  std::atomic<bool> has_changed_state_ = false;
  Outcome outcome_;
  RequestRecord record_;
};

absl::StatusOr<Overrides> OverridesOf(const RepositoryModelLoadRequest& request) {
  Overrides overrides;
  for (const auto& [name, value] : request.parameters()) {
    std::string_view path = name;
    if (name == "config" && value.has_string_param()) {
      if (!value.string_param().empty()) overrides.config_json = value.string_param();
    } else if (absl::ConsumePrefix(&path, "file:") && value.has_bytes_param()) {
      overrides.files.emplace(path, value.bytes_param());
    } else {
      return Error(Reason::kInvalidRequest,
                   R"(a load takes "config" as a string and "file:PATH" as bytes, got {:?})", name);
    }
  }
  if (!overrides.files.empty() && !overrides.config_json) {
    return Error(Reason::kInvalidRequest, R"(files need the parameter "config" too; {{}} will do)");
  }
  return overrides;
}

}  // namespace

absl::StatusOr<std::unique_ptr<InferenceServer>> InferenceServer::Create(ServingOptions options,
                                                                         Engine& engine,
                                                                         Device& host) {
  std::unique_ptr<InferenceServer> server(new InferenceServer(std::move(options), engine, host));
  RETURN_IF_ERROR(server->registry_->repository().CheckReadable());
  ASSIGN_OR_RETURN(server->tracer_, tracing::Tracer::Create(server->options_.tracing));
  return server;
}

InferenceServer::InferenceServer(ServingOptions options, Engine& engine, Device& host)
    : options_(std::move(options)),
      registry_(std::make_unique<Registry>(options_, engine, host)),
      shared_memory_(std::make_unique<SharedMemory>(options_.allow_shared_memory)) {}

InferenceServer::~InferenceServer() = default;

absl::Status InferenceServer::Start(const RequestContext& request_context) {
  if (options_.control_mode == ControlMode::kPoll) poller_ = std::make_unique<Poller>(*registry_);
  absl::Status status = registry_->LoadAtStart(options_.startup_models, request_context);
  if (poller_ != nullptr) poller_->Start(options_.poll_interval);
  has_started_ = true;
  return status;
}

void InferenceServer::BeginShutdown() {
  is_stopping_ = true;
  for (const auto& models : {registry_->Served(), registry_->Draining()}) {
    for (const std::shared_ptr<Servable>& model : models) {
      if (SequenceTable* sequences = model->sequences()) sequences->BeginShutdown();
    }
  }
}

bool InferenceServer::is_ready() const {
  return has_started_ && !is_stopping_ && !registry_->has_lost_device() &&
         !(options_.strict_readiness && registry_->has_failed_model());
}

std::vector<ModelMetrics> InferenceServer::Metrics() const {
  std::vector<ModelMetrics> metrics;
  for (const auto& model : registry_->Served()) metrics.push_back(MetricsOf(*model));
  // Sequences on old weights count for the model's highest version.
  for (const std::shared_ptr<Servable>& old : registry_->Draining()) {
    const auto highest = std::find_if(
        metrics.rbegin(), metrics.rend(),
        [&](const ModelMetrics& each) { return each.statistics.name() == old->name(); });
    if (highest == metrics.rend()) continue;
    highest->open_sequences = highest->open_sequences.value_or(0) + old->sequences()->open_count();
  }
  return metrics;
}

void InferenceServer::EndIdleSequences() { registry_->EndIdleSequences(); }

absl::Status InferenceServer::Infer(ModelInferRequest& request, RawInputs raw_inputs,
                                    const RequestContext& request_context, Write write,
                                    const tracing::Span::Context& trace) {
  // A tag that is malformed fails later, as one of the model's requests.
  const SequenceTag tag = ReadSequenceTag(request).value_or(SequenceTag());
  ASSIGN_OR_RETURN(const auto model, registry_->Find(request.model_name(), request.model_version(),
                                                     request_context.owner, tag));
  const tracing::Span span = tracer_->Begin(model->name(), trace);
  if (!request.id().empty()) span.Set("triton.request_id", request.id());
  const RequestRecord record =
      Inference(*model, *shared_memory_, registry_->runtime().host, span)
          .Serve(request, std::move(raw_inputs), tag, request_context, write);
  span.End(record.status);
  registry_->NoticeFault(record.status);
  return record.status;
}

std::string InferenceServer::SequenceOf(const ModelInferRequest& request) const {
  const SequenceTag tag = ReadSequenceTag(request).value_or(SequenceTag());
  if (!tag.has_id()) return "";
  const auto model = registry_->Find(request.model_name(), request.model_version());
  return model.ok() && (*model)->is_stateful() ? tag.DescribeId() : "";
}

absl::StatusOr<ServerLiveResponse> InferenceServer::Handle(const ServerLiveRequest&,
                                                           const RequestContext&) {
  ServerLiveResponse response;
  response.set_live(!registry_->has_lost_device());
  return response;
}

absl::StatusOr<ServerReadyResponse> InferenceServer::Handle(const ServerReadyRequest&,
                                                            const RequestContext&) {
  ServerReadyResponse response;
  response.set_ready(is_ready());
  return response;
}

absl::StatusOr<ModelReadyResponse> InferenceServer::Handle(const ModelReadyRequest& request,
                                                           const RequestContext&) {
  const auto model = registry_->Find(request.name(), request.version());
  ModelReadyResponse response;
  response.set_ready(model.ok() && (*model)->CheckReady().ok());
  return response;
}

absl::StatusOr<ServerMetadataResponse> InferenceServer::Handle(const ServerMetadataRequest&,
                                                               const RequestContext&) {
  ServerMetadataResponse response;
  response.set_name("opserve");
  response.set_version(kVersion);
  for (const char* extension :
       {"model_configuration", "statistics", "model_repository", "classification",
        "binary_tensor_data", "schedule_policy", "parameters", "sequence", "sequence(string_id)",
        "model_repository(unload_dependents)", "trace", "logging"}) {
    response.add_extensions(extension);
  }
  if (options_.allow_shared_memory) response.add_extensions("system_shared_memory");
  return response;
}

absl::StatusOr<ModelMetadataResponse> InferenceServer::Handle(const ModelMetadataRequest& request,
                                                              const RequestContext&) {
  ASSIGN_OR_RETURN(const auto model, registry_->Find(request.name(), request.version()));
  ModelMetadataResponse response;
  response.set_name(model->name());
  for (const auto& each :
       request.version().empty() ? registry_->Served(model->name()) : std::vector{model}) {
    response.add_versions(std::to_string(each->version()));
  }
  response.set_platform(model->config().platform());
  for (const Port& port : model->signature().inputs) Describe(port, *response.add_inputs());
  for (const Port& port : model->signature().outputs) Describe(port, *response.add_outputs());
  return response;
}

absl::StatusOr<ModelConfigResponse> InferenceServer::Handle(const ModelConfigRequest& request,
                                                            const RequestContext&) {
  ASSIGN_OR_RETURN(const auto model, registry_->Find(request.name(), request.version()));
  ModelConfigResponse response;
  *response.mutable_config() = model->config();
  return response;
}

absl::StatusOr<ModelStatisticsResponse> InferenceServer::Handle(
    const ModelStatisticsRequest& request, const RequestContext&) {
  if (!request.name().empty()) {
    RETURN_IF_ERROR(registry_->Find(request.name(), request.version()).status());
  }
  ModelStatisticsResponse response;
  for (const auto& model : registry_->Served(request.name())) {
    if (request.version().empty() || ParseVersion(request.version()) == model->version()) {
      *response.add_model_stats() = MetricsOf(*model).statistics;
    }
  }
  return response;
}

absl::StatusOr<RepositoryIndexResponse> InferenceServer::Handle(
    const RepositoryIndexRequest& request, const RequestContext&) {
  RepositoryIndexResponse response;
  for (const ModelState& model : registry_->Index()) {
    const auto add = [&](const std::string& version) {
      RepositoryIndexResponse::ModelIndex& entry = *response.add_models();
      entry.set_name(model.name);
      entry.set_version(version);
      entry.set_state(model.state);
      entry.set_reason(model.reason);
    };
    for (const int64_t version : model.versions) add(std::to_string(version));
    if (model.versions.empty() && !request.ready()) add("");
  }
  return response;
}

absl::StatusOr<RepositoryModelLoadResponse> InferenceServer::Handle(
    const RepositoryModelLoadRequest& request, const RequestContext& request_context) {
  ASSIGN_OR_RETURN(const Overrides overrides, OverridesOf(request));
  RETURN_IF_ERROR(registry_->Load(request.model_name(), overrides, request_context));
  return RepositoryModelLoadResponse();
}

absl::StatusOr<RepositoryModelUnloadResponse> InferenceServer::Handle(
    const RepositoryModelUnloadRequest& request, const RequestContext& request_context) {
  const auto dependents = request.parameters().find("unload_dependents");
  const absl::Status status = registry_->Unload(
      request.model_name(), request_context,
      dependents != request.parameters().end() && dependents->second.bool_param());
  // Triton's callers unload what may not be there.
  if (!absl::IsNotFound(status)) RETURN_IF_ERROR(status);
  return RepositoryModelUnloadResponse();
}

absl::StatusOr<SystemSharedMemoryStatusResponse> InferenceServer::Handle(
    const SystemSharedMemoryStatusRequest& request, const RequestContext& request_context) {
  ASSIGN_OR_RETURN(const std::vector<Region> regions,
                   shared_memory_->List(request_context.owner, request.name()));
  SystemSharedMemoryStatusResponse response;
  for (const Region& region : regions) {
    SystemSharedMemoryStatusResponse::RegionStatus& status =
        (*response.mutable_regions())[region.name];
    status.set_name(region.name);
    status.set_key(region.key);
    status.set_offset(region.offset);
    status.set_byte_size(region.byte_size);
  }
  return response;
}

absl::StatusOr<SystemSharedMemoryRegisterResponse> InferenceServer::Handle(
    const SystemSharedMemoryRegisterRequest& request, const RequestContext& request_context) {
  RETURN_IF_ERROR(shared_memory_->Register(request_context.owner, request.name(), request.key(),
                                           request.offset(), request.byte_size()));
  return SystemSharedMemoryRegisterResponse();
}

absl::StatusOr<SystemSharedMemoryUnregisterResponse> InferenceServer::Handle(
    const SystemSharedMemoryUnregisterRequest& request, const RequestContext& request_context) {
  shared_memory_->Unregister(request_context.owner, request.name());
  return SystemSharedMemoryUnregisterResponse();
}

// No such region can be registered, but perf_analyzer unregisters them all.
absl::StatusOr<CudaSharedMemoryUnregisterResponse> InferenceServer::Handle(
    const CudaSharedMemoryUnregisterRequest&, const RequestContext&) {
  return CudaSharedMemoryUnregisterResponse();
}

absl::StatusOr<TraceSettingResponse> InferenceServer::Handle(const TraceSettingRequest& request,
                                                             const RequestContext&) {
  if (!request.model_name().empty()) {
    RETURN_IF_ERROR(registry_->Find(request.model_name(), "").status());
  }
  return ChangeTraceSettings(request, *tracer_);
}

absl::StatusOr<LogSettingsResponse> InferenceServer::Handle(const LogSettingsRequest& request,
                                                            const RequestContext&) {
  return ChangeLogSettings(request);
}

}  // namespace opserve::serving
