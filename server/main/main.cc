// opserved: puts the engine behind gRPC and REST, and serves until it is told to stop.

#include <spdlog/spdlog.h>

#include <atomic>
#include <csignal>

#include "kernels/core/version.h"
#include "proto/wire/convert.h"
#include "server/inference/core/inference_server.h"
#include "server/inference/grpc/service.h"
#include "server/inference/rest/rest.h"
#include "server/log/log.h"
#include "server/main/access_policy.h"
#include "server/main/addresses.h"
#include "server/main/backends.h"
#include "server/main/budgets.h"
#include "server/main/drain.h"
#include "server/main/hangup_signal.h"
#include "server/main/heap.h"
#include "server/main/listeners.h"
#include "server/metrics/exporter.h"
#include "server/native/diagnosis_service.h"
#include "server/native/model_service.h"
#include "server/native/op_service.h"
#include "server/native/tuning_service.h"
#include "server/transport/grpc/health_service.h"
#include "server/transport/grpc/reflection_service.h"

namespace opserve {
namespace {

using DeviceLostHandler = std::function<void(const absl::Status&)>;

// Once the device has failed. In the delay, calls that are on their way learn the cause.
constexpr DrainTimes kDrainAfterFault{.delay_seconds = 0.25, .timeout_seconds = 1};
constexpr std::chrono::milliseconds kTick(250);

void ExpireSessions(SessionTable& sessions) {
  if (const int count = sessions.Expire(std::chrono::steady_clock::now()); count > 0) {
    spdlog::info("the leases of {} sessions ran out", count);
  }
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

serving::ControlMode ControlModeOf(const ServerOptions& options) {
  using enum serving::ControlMode;
  if (options.model_control_mode == "explicit") return kExplicit;
  return options.model_control_mode == "poll" && options.poll_seconds > 0 ? kPoll : kNone;
}

serving::ServingOptions ServingOptionsOf(const ServerOptions& options, metrics::Exporter& exporter,
                                         SharedQuotas& quotas,
                                         const DeviceLostHandler& on_device_lost) {
  serving::ServingOptions serving{
      .repositories = {options.model_repositories.begin(), options.model_repositories.end()},
      .control_mode = ControlModeOf(options),
      .startup_models = options.load_models,
      .strict_readiness = options.strict_readiness,
      .allow_shared_memory = options.allow_client_shm,
      .max_queue = options.limits.max_queue,
      .config_rules = {.auto_completes = options.auto_complete_config,
                       .default_max_batch_size = options.default_max_batch_size,
                       .gpu = options.device},
      .poll_interval =
          std::chrono::ceil<std::chrono::milliseconds>(rpc::Seconds(options.poll_seconds)),
      .cache_bytes = options.cache_bytes,
      .tracing = options.tracing,
      .open_charge =
          [&quotas](const std::string& client, const Device& device) {
            return quotas.AccountOf(client).HoldMemory(0, device);
          },
      .on_device_lost = on_device_lost};
  if (options.metrics.port != 0) {
    serving.on_request = [&exporter](const auto& request) { exporter.Observe(request); };
  }
  return serving;
}

std::vector<rpc::Service> CreateServices(const ServerOptions& options,
                                         const rpc::ServerState& state,
                                         serving::InferenceServer& models, StopSignal& stop,
                                         const DeviceLostHandler& on_device_lost) {
  std::vector services{CreateInferenceService(models, state.transport_limits)};
  const auto is_ready = [&models] { return models.is_ready(); };
  rpc::HealthChecks health{{"", is_ready}, {services.front().name, is_ready}};
  std::vector native{rpc::CreateOpService(state, on_device_lost),
                     rpc::CreateDiagnosisService(state, on_device_lost),
                     rpc::CreateTuningService(state, on_device_lost),
                     serving::CreateModelService(models, state.sessions)};
  if (options.native_api) {
    health[native.front().name] = [&stop] { return !stop.Await({}); };
    std::ranges::move(std::exchange(native, {}), std::back_inserter(services));
  }
  services.push_back(rpc::CreateHealthService(health));
  rpc::AddReflection(services);
  // What is turned off is not listed, but tells its callers why.
  for (rpc::Service& service : native) {
    for (rpc::Method& method : service.methods) {
      method = rpc::Unsupported(method.name, "the server was started with --disable-native-api");
    }
    services.push_back(std::move(service));
  }
  return services;
}

absl::Status Serve(const ServerOptions& options, StopSignal& stop) {
  RETURN_IF_ERROR(ListeningAddresses(options).status());  // Before models take their time to load.
  HostDevice host(HostBudget(options.limits));
  ASSIGN_OR_RETURN(const std::unique_ptr<access::Policy> policy, LoadAccessPolicy(options, host));
  const HangupSignal hangup([&] { ReloadCredentials(options, *policy); });
  ASSIGN_OR_RETURN(EngineConfig config, CreateBackends(options, host));
  LogBackends(config);
  Engine engine(std::move(config));
  SessionTable sessions(PolicyOf(options.limits, engine), wire::kFirstServerId);

  std::atomic<bool> device_lost = false;
  const auto on_device_lost = [&](const absl::Status& error) {
    if (device_lost.exchange(true)) return;
    spdlog::critical("the device failed: {:?}", error.message());
    stop.Request(kCannotServe);
  };
  metrics::Exporter exporter(options.metrics_config, WatchedGpus(options));
  ASSIGN_OR_RETURN(
      const std::unique_ptr<serving::InferenceServer> models,
      serving::InferenceServer::Create(
          ServingOptionsOf(options, exporter, sessions.quotas(), on_device_lost), engine, host));
  // As with Triton, an open port means that the models are loaded: KServe probes only the port.
  const absl::Status loaded = models->Start();
  if (options.exit_on_error && !loaded.ok()) {
    return absl::UnavailableError(fmt::format("--exit-on-error: {:?}", loaded.message()));
  }

  stop.DeferStops();
  Listeners listeners(*policy);
  const Offerings offerings{
      CreateServices(options, {host, engine, sessions, policy->limits, policy->bytes}, *models,
                     stop, on_device_lost),
      http::RestHandler(*models),
      [&] { return exporter.Scrape(*models, engine, sessions, policy->bytes); }};
  ASSIGN_OR_RETURN(const std::vector<std::string> places, listeners.Start(options, offerings));
  spdlog::info("opserved {} is ready: {}", kVersion, fmt::join(places, ", "));
  const IdleMemoryTrimmer trimmer(engine);
  while (!stop.Await(kTick)) {
    listeners.Sweep();
    ExpireSessions(sessions);
    models->EndIdleSequences();
  }

  models->BeginShutdown();
  const DrainTimes times{options.drain_delay_seconds,
                         static_cast<double>(options.exit_timeout_seconds)};
  Drain(listeners, device_lost ? kDrainAfterFault : times, stop);
  if (!device_lost) return absl::OkStatus();
  return Error(Reason::kDeviceLost, "stopped, since only a new process can use the device again");
}

}  // namespace
}  // namespace opserve

int main(int argc, char** argv) {
  opserve::HangupSignal::Block();
  opserve::StopSignal& stop = opserve::StopSignal::Install();
  const auto parsed = opserve::ParseCommandLine(argc, argv);
  if (const int* exit_code = std::get_if<int>(&parsed)) return *exit_code;
  const auto& options = std::get<opserve::ServerOptions>(parsed);

  using enum opserve::LogFormat;
  opserve::StartLogging(options.log_format == "json" ? kJson : kText, options.log_level);
  for (const std::string& flag : options.ignored_flags) spdlog::warn("{} has no effect", flag);
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on the size of files then fails only that write.
  std::signal(SIGPIPE, SIG_IGN);  // OpenSSL may write to a socket that its peer has closed.
  opserve::KeepFreedMemory();
  const absl::Status status = opserve::Serve(options, stop);
  if (status.ok()) return 0;
  spdlog::error("{}", status.message());
  return absl::IsInvalidArgument(status) ? opserve::kBadUsage : opserve::kCannotServe;
}
