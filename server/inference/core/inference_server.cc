#include "server/inference/core/inference_server.h"

#include <absl/strings/strip.h>

#include "kernels/core/version.h"
#include "server/errors/errors.h"
#include "server/inference/core/request.h"
#include "server/inference/core/response.h"
#include "server/models/repository/datatypes.h"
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

ModelMetrics MetricsOf(const Model& model) {
  const Statistics::Totals totals = model.statistics()->totals();
  ModelMetrics metrics{.failures = {totals.rejected, totals.canceled, totals.backend_failures,
                                    totals.other_failures},
                       .pending_requests = model.queue_length(),
                       .parameter_bytes = model.network()->parameter_bytes(),
                       .fallback_executions = totals.fallback_executions};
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
  Set(requests.mutable_compute_input(), totals.successes, totals.compute_input);
  Set(requests.mutable_compute_infer(), totals.successes, totals.compute_infer);
  Set(requests.mutable_compute_output(), totals.successes, totals.compute_output);
  Set(requests.mutable_cache_hit(), 0);
  Set(requests.mutable_cache_miss(), 0);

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
  Inference(Model& model, const SharedMemory& shared_memory, Device& host)
      : model_(model), shared_memory_(shared_memory), host_(host) {}

  // Counts the request in the model's statistics.
  RequestRecord Serve(ModelInferRequest& message, RawInputs raw_inputs,
                      const RequestContext& request_context, Write write) {
    record_ = {.model = model_.name(), .version = model_.version()};
    const absl::Status status =
        Catching([&] { return Run(message, std::move(raw_inputs), request_context, write); });
    record_.id = message.id();
    record_.status = About("model", model_.name(), status);
    if (HasReason(status, Reason::kQueueFull)) {
      record_.status = Unavailable("QUEUE_FULL", record_.status.message());
    }
    record_.total = Clock::now() - start_;
    model_.statistics()->AddRequest(record_, rows_.value_or(0), rows_.has_value());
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
    const Clock::time_point read = Clock::now();
    ASSIGN_OR_RETURN(Outcome outcome, model_.Run(std::move(request.inputs), request.urgency,
                                                 request.seed, request_context));
    const Clock::time_point computed = Clock::now();
    ASSIGN_OR_RETURN(Response response, MakeResponse(request, outcome.outputs, signature, host_));
    outcome.outputs.clear();  // So that the response can free each tensor once it is copied.
    response.head.set_model_name(model_.name());
    response.head.set_model_version(std::to_string(model_.version()));
    RETURN_IF_ERROR(write(std::move(response)));

    record_.queue = outcome.queue;
    record_.compute_input = read - start_ + outcome.compute_input;
    record_.compute_infer = outcome.compute_infer;
    record_.compute_output = Clock::now() - computed;
    return absl::OkStatus();
  }

  Model& model_;
  const SharedMemory& shared_memory_;
  Device& host_;
  const Clock::time_point start_ = Clock::now();
  std::optional<int64_t> rows_;  // Once the request has proved valid.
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
  for (const std::filesystem::path& repository : options.repositories) {
    std::error_code error;
    const std::filesystem::directory_iterator listing(repository, error);
    if (error) {
      return Error(Reason::kInvalidFile, "cannot read the model repository {:?}: {}",
                   repository.string(), error.message());
    }
  }
  return std::unique_ptr<InferenceServer>(new InferenceServer(std::move(options), engine, host));
}

InferenceServer::InferenceServer(ServingOptions options, Engine& engine, Device& host)
    : options_(std::move(options)),
      registry_(std::make_unique<Registry>(
          options_, Runtime{engine, host, options_.max_queue, options_.config_rules})),
      shared_memory_(std::make_unique<SharedMemory>(options_.allow_shared_memory)) {}

InferenceServer::~InferenceServer() = default;

absl::Status InferenceServer::Start(const RequestContext& request_context) {
  absl::Status status = registry_->LoadAtStart(options_.startup_models, request_context);
  has_started_ = true;
  return status;
}

bool InferenceServer::is_ready() const {
  return has_started_ && !is_stopping_ && !registry_->has_lost_device() &&
         !(options_.strict_readiness && registry_->has_failed_model());
}

std::vector<ModelMetrics> InferenceServer::Metrics() const {
  std::vector<ModelMetrics> metrics;
  for (const auto& model : registry_->Served()) metrics.push_back(MetricsOf(*model));
  return metrics;
}

absl::Status InferenceServer::Infer(ModelInferRequest& request, RawInputs raw_inputs,
                                    const RequestContext& request_context, Write write) {
  ASSIGN_OR_RETURN(const auto model,
                   registry_->Find(request.model_name(), request.model_version()));
  const RequestRecord record = Inference(*model, *shared_memory_, registry_->runtime().host)
                                   .Serve(request, std::move(raw_inputs), request_context, write);
  if (options_.on_request) options_.on_request(record);
  registry_->NoticeFault(record.status);
  return record.status;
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
  ModelReadyResponse response;
  response.set_ready(registry_->Find(request.name(), request.version()).ok());
  return response;
}

absl::StatusOr<ServerMetadataResponse> InferenceServer::Handle(const ServerMetadataRequest&,
                                                               const RequestContext&) {
  ServerMetadataResponse response;
  response.set_name("opserve");
  response.set_version(kVersion);
  for (const char* extension :
       {"model_configuration", "statistics", "model_repository", "classification",
        "binary_tensor_data", "schedule_policy", "parameters"}) {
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
  const absl::Status status = registry_->Unload(request.model_name(), request_context);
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

}  // namespace opserve::serving
