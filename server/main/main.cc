// opserved: puts the engine behind gRPC and REST, and serves until it is told to stop.

#include <grpcpp/impl/service_type.h>
#include <malloc.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "kernels/core/version.h"
#include "proto/wire/convert.h"
#include "server/http/rest.h"
#include "server/inference/service.h"
#include "server/log/log.h"
#include "server/main/addresses.h"
#include "server/main/backends.h"
#include "server/main/budgets.h"
#include "server/main/listener.h"
#include "server/main/web.h"
#include "server/metrics/exporter.h"
#include "server/rpc/diagnosis_service.h"
#include "server/rpc/op_service.h"
#include "server/serving/inference_server.h"
#include "server/serving/model_service.h"

namespace opserve {
namespace {

using DeviceLostHandler = std::function<void(const absl::Status&)>;

// What running calls get to finish in, once the device has failed.
constexpr std::chrono::seconds kDrainAfterFault(1);

// gRPC allocates and frees each large message anew, and fresh pages cost more than most ops.
void KeepFreedMemory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 128 << 20);
}

// Called before any thread starts, so that only WaitForStop sees these signals.
sigset_t BlockStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

bool IsStopPending() {
  sigset_t pending;
  sigpending(&pending);
  return sigismember(&pending, SIGINT) == 1 || sigismember(&pending, SIGTERM) == 1;
}

void WaitForStop(const sigset_t& signals, absl::FunctionRef<void()> on_tick) {
  constexpr timespec kTick{.tv_nsec = 250'000'000};
  do {
    on_tick();
  } while (sigtimedwait(&signals, nullptr, &kTick) < 0);
}

void ExpireSessions(SessionTable& sessions) {
  if (const int count = sessions.Expire(std::chrono::steady_clock::now()); count > 0) {
    spdlog::info("the leases of {} sessions ran out", count);
  }
}

// gRPC waits for every handler, and nothing can stop a kernel that is running.
void ExitAtTheLatestAfter(std::chrono::seconds delay, int exit_code) {
  std::thread([=] {
    std::this_thread::sleep_for(delay);
    std::_Exit(exit_code);
  }).detach();
}

void LogBackends(const EngineConfig& config) {
  for (const std::unique_ptr<Backend>& backend : config.backends) {
    spdlog::info("{}: {}; up to {}", backend->name(), backend->description(),
                 FormatBytes(backend->device().limit_bytes()));
  }
  for (const auto& [name, reason] : config.unavailable)
    spdlog::info("{} is unavailable: {}", name, reason);
}

std::optional<metrics::Gpus> WatchedGpus(const ServerOptions& options) {
  if (options.metrics.port == 0 || !options.gpu_metrics) return std::nullopt;
  absl::StatusOr<metrics::Gpus> gpus = metrics::Gpus::Open();
  if (gpus.ok()) return *std::move(gpus);
  spdlog::debug("there are no GPU metrics: {}", gpus.status().message());
  return std::nullopt;
}

serving::ServingOptions ServingOptionsOf(const ServerOptions& options, metrics::Exporter& exporter,
                                         const DeviceLostHandler& on_device_lost) {
  serving::ServingOptions serving{
      .repositories = {options.model_repositories.begin(), options.model_repositories.end()},
      .control_mode = options.model_control_mode == "explicit" ? serving::ControlMode::kExplicit
                                                               : serving::ControlMode::kNone,
      .startup_models = options.load_models,
      .strict_readiness = options.strict_readiness,
      .allow_shared_memory = options.allow_client_shm,
      .max_queue = options.limits.max_queue,
      .on_device_lost = on_device_lost};
  if (options.metrics.port != 0) {
    serving.on_request = [&exporter](const auto& request) { exporter.Observe(request); };
  }
  return serving;
}

Listener::Services CreateServices(const ServerOptions& options, const rpc::ServerState& state,
                                  serving::InferenceServer& models,
                                  const DeviceLostHandler& on_device_lost) {
  Listener::Services services;
  services.push_back(CreateInferenceService(models));
  if (!options.native_api) return services;
  services.push_back(rpc::CreateOpService(state, on_device_lost));
  services.push_back(rpc::CreateDiagnosisService(state, on_device_lost));
  services.push_back(serving::CreateModelService(models, state.sessions));
  return services;
}

// Every listener of the server. They stop when it dies.
struct Listeners {
  std::unique_ptr<Listener> grpc;  // Null if only REST is served.
  WebListeners web;

  absl::Status Start(const ServerOptions& options, const std::vector<std::string>& grpc_addresses,
                     const Listener::Services& services, http::Handler rest,
                     http::Handler metrics) {
    // Scripts wait for gRPC's port, so it opens last.
    RETURN_IF_ERROR(web.Add("REST", options.http, options.http_max_input_size, std::move(rest)));
    RETURN_IF_ERROR(web.Add("metrics", options.metrics, 0, std::move(metrics)));
    std::vector<std::string> places = web.descriptions();
    if (!grpc_addresses.empty()) {
      ASSIGN_OR_RETURN(grpc, Listener::Start(grpc_addresses, services, options));
      places.insert(places.begin(), fmt::format("gRPC on {}", fmt::join(grpc_addresses, " and ")));
    }
    spdlog::info("opserved {} is ready: {}", kVersion, fmt::join(places, ", "));
    return absl::OkStatus();
  }
};

absl::Status Serve(const ServerOptions& options) {
  const sigset_t stop_signals = BlockStopSignals();
  ASSIGN_OR_RETURN(const std::vector<std::string> addresses, ListeningAddresses(options));
  HostDevice host(HostBudget(options.limits));
  ASSIGN_OR_RETURN(EngineConfig config, CreateBackends(options, host));
  LogBackends(config);
  Engine engine(std::move(config));
  SessionTable sessions(PolicyOf(options.limits, engine), wire::kFirstServerId);

  std::atomic<bool> device_lost = false;
  const auto on_device_lost = [&](const absl::Status& error) {
    if (device_lost.exchange(true)) return;
    spdlog::critical("the device failed: {:?}", error.message());
    kill(getpid(), SIGTERM);
  };
  metrics::Exporter exporter(WatchedGpus(options));
  ASSIGN_OR_RETURN(const std::unique_ptr<serving::InferenceServer> models,
                   serving::InferenceServer::Create(
                       ServingOptionsOf(options, exporter, on_device_lost), engine, host));
  // As with Triton, an open port means that the models are loaded: KServe probes only the port.
  const absl::Status loaded = models->Start({.is_cancelled = IsStopPending});
  if (options.exit_on_error && !loaded.ok() && !IsStopPending()) {
    return absl::UnavailableError(fmt::format("--exit-on-error: {:?}", loaded.message()));
  }

  const Listener::Services services =
      CreateServices(options, {host, engine, sessions}, *models, on_device_lost);
  Listeners listeners;
  RETURN_IF_ERROR(
      listeners.Start(options, addresses, services, http::RestHandler(*models),
                      MetricsHandler([&] { return exporter.Scrape(*models, engine, sessions); })));
  WaitForStop(stop_signals, [&] {
    if (listeners.grpc) listeners.grpc->SetReady(models->is_ready());
    ExpireSessions(sessions);
  });

  spdlog::info("stopping");
  const std::chrono::seconds drain =
      device_lost ? kDrainAfterFault : std::chrono::seconds(options.exit_timeout_seconds);
  ExitAtTheLatestAfter(drain + std::chrono::seconds(3), device_lost ? kCannotServe : 0);
  models->BeginShutdown();
  if (listeners.grpc) listeners.grpc->TurnHealthOff();
  // Calls that are on their way then learn the cause, where gRPC would just cancel them.
  if (device_lost) std::this_thread::sleep_for(std::chrono::milliseconds(250));
  listeners.web.Stop(drain);
  if (listeners.grpc) listeners.grpc->Stop(drain);
  if (!device_lost) return absl::OkStatus();
  return Error(Reason::kDeviceLost, "stopped, since only a new process can use the device again");
}

}  // namespace
}  // namespace opserve

int main(int argc, char** argv) {
  const auto parsed = opserve::ParseCommandLine(argc, argv);
  if (const int* exit_code = std::get_if<int>(&parsed)) return *exit_code;
  const auto& options = std::get<opserve::ServerOptions>(parsed);

  using enum opserve::LogFormat;
  opserve::StartLogging(options.log_format == "json" ? kJson : kText, options.log_level);
  for (const std::string& flag : options.ignored_flags) spdlog::warn("{} has no effect", flag);
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on the size of files then fails only that write.
  opserve::KeepFreedMemory();
  const absl::Status status = opserve::Serve(options);
  if (status.ok()) return 0;
  spdlog::error("{}", status.message());
  return absl::IsInvalidArgument(status) ? opserve::kBadUsage : opserve::kCannotServe;
}
