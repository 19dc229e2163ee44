// The Open Inference Protocol and Triton's extensions, whatever the transport.
#pragma once

#include <absl/functional/function_ref.h>

#include <atomic>
#include <memory>
#include <vector>

#include "kernels/runtime/request_context.h"
#include "proto/inference/messages.pb.h"
#include "server/models/repository/options.h"
#include "server/tracing/span.h"

namespace opserve {
class Buffer;
class Device;
class Engine;
namespace tracing {
class Tracer;
}
}  // namespace opserve

namespace opserve::serving {

class Poller;
class Registry;
class SharedMemory;
struct Response;

// One version that is ready. Its totals last through reloads, until it is unloaded.
struct ModelMetrics {
  inference::ModelStatistics statistics;
  // These add up to the statistics' failures. Their names are Triton's reasons.
  struct Failures {
    uint64_t rejected = 0, canceled = 0, backend = 0, other = 0;
  } failures;
  int64_t pending_requests = 0;
  int64_t parameter_bytes = 0;
  uint64_t fallback_executions = 0;  // Those with a step on another back end than the chosen one.
  double load_seconds = 0;
  std::optional<int64_t> open_sequences;  // If it keeps any.
};

// Whether a token with the role `infer` may send it.
template <typename Request>
inline constexpr bool kIsForInference =
    !std::is_same_v<Request, inference::RepositoryIndexRequest> &&
    !std::is_same_v<Request, inference::RepositoryModelLoadRequest> &&
    !std::is_same_v<Request, inference::RepositoryModelUnloadRequest> &&
    !std::is_same_v<Request, inference::TraceSettingRequest> &&
    !std::is_same_v<Request, inference::LogSettingsRequest>;

// Thread-safe. Every call blocks until it is done. Errors have the protocol's codes: NOT_FOUND,
// INVALID_ARGUMENT, UNAVAILABLE (not ready, queue full, timed out in the queue), UNIMPLEMENTED, and
// the engine's. Their messages may quote what a caller sent.
class InferenceServer {
 public:
  // Loads nothing yet. Fails if a repository is not a folder. `engine` and `host` outlive the
  // result.
  static absl::StatusOr<std::unique_ptr<InferenceServer>> Create(ServingOptions options,
                                                                 Engine& engine, Device& host);
  ~InferenceServer();

  // Loads the models of the start, then turns ready. Calls may come meanwhile. A model that fails
  // is logged and shown in the index, and the others serve: the result is the first such failure.
  absl::Status Start(const RequestContext& request_context = {});
  // Turns unready for good, and goes on serving.
  void BeginShutdown();
  bool is_ready() const;

  std::vector<ModelMetrics> Metrics() const;
  // To be called a few times a second.
  void EndIdleSequences();
  Registry& registry() { return *registry_; }

  // Runs `request`, and gives the response to `write`, whose failure is the request's. It frees the
  // request's inputs once it has read them. If there are `raw_inputs`, which are on the host, they
  // stand for raw_input_contents and become the tensors without a copy.
  //
  // Requests are batched when they are in here together, so a stream needs several threads.
  absl::Status Infer(inference::ModelInferRequest& request,
                     std::vector<std::shared_ptr<Buffer>> raw_inputs,
                     const RequestContext& request_context,
                     absl::FunctionRef<absl::Status(Response)> write,
                     const tracing::Span::Context& trace = {});
  // The same for requests that must run one after another, since they are of one sequence. Empty
  // for any other.
  std::string SequenceOf(const inference::ModelInferRequest& request) const;

  // Handle(XRequest, interruption) gives an XResponse. Here and in Infer, the interruption is only
  // asked on the calling thread.
#define OPSERVE_INFERENCE_METHODS(METHOD) \
  METHOD(ServerLive)                      \
  METHOD(ServerReady)                     \
  METHOD(ModelReady)                      \
  METHOD(ServerMetadata)                  \
  METHOD(ModelMetadata)                   \
  METHOD(ModelConfig)                     \
  METHOD(ModelStatistics)                 \
  METHOD(RepositoryIndex)                 \
  METHOD(RepositoryModelLoad)             \
  METHOD(RepositoryModelUnload)           \
  METHOD(SystemSharedMemoryStatus)        \
  METHOD(SystemSharedMemoryRegister)      \
  METHOD(SystemSharedMemoryUnregister)    \
  METHOD(CudaSharedMemoryUnregister)      \
  METHOD(TraceSetting)                    \
  METHOD(LogSettings)
#define OPSERVE_DECLARE_HANDLE(Name)                                                        \
  absl::StatusOr<inference::Name##Response> Handle(const inference::Name##Request& request, \
                                                   const RequestContext& request_context = {});
  OPSERVE_INFERENCE_METHODS(OPSERVE_DECLARE_HANDLE)
#undef OPSERVE_DECLARE_HANDLE

 private:
  InferenceServer(ServingOptions options, Engine& engine, Device& host);

  const ServingOptions options_;
  const std::unique_ptr<Registry> registry_;
  const std::unique_ptr<SharedMemory> shared_memory_;
  std::unique_ptr<tracing::Tracer> tracer_;
  std::unique_ptr<Poller> poller_;
  std::atomic<bool> has_started_ = false, is_stopping_ = false;
};

}  // namespace opserve::serving
