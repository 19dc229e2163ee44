// opserved: puts the engine behind gRPC, and serves until it is told to stop.

#include <grpcpp/impl/service_type.h>
#include <malloc.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "kernels/core/version.h"
#include "proto/wire/convert.h"
#include "server/main/backends.h"
#include "server/main/listener.h"
#include "server/main/machine.h"
#include "server/rpc/op_service.h"

namespace opserve {
namespace {

// What running calls get to finish in, once the server stops.
constexpr std::chrono::seconds kDrain(5), kDrainAfterFault(1);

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

void WaitForStop(const sigset_t& signals, SessionTable& sessions) {
  constexpr timespec kTick{.tv_nsec = 250'000'000};
  while (sigtimedwait(&signals, nullptr, &kTick) < 0) {
    if (const int count = sessions.Expire(std::chrono::steady_clock::now()); count > 0) {
      spdlog::info("the leases of {} sessions ran out", count);
    }
  }
}

// gRPC waits for every handler, and nothing can stop a kernel that is running.
void ExitAtTheLatestAfter(std::chrono::seconds delay, int exit_code) {
  std::thread([=] {
    std::this_thread::sleep_for(delay);
    std::_Exit(exit_code);
  }).detach();
}

MemoryBudget HostBudget(const ServerOptions& options) {
  // The rest is for messages, plans and the libraries.
  const int64_t limit =
      options.memory_limit > 0 ? options.memory_limit : AvailableMemoryBytes() / 4 * 3;
  return {limit, std::min(limit / 4, int64_t{1} << 30)};
}

SessionPolicy PolicyOf(const ServerOptions& options, const Engine& engine) {
  const int64_t memory = engine.config().backends.front()->device().limit_bytes();
  return {.lease = std::chrono::duration<double>(options.session_lease_seconds),
          .quota_bytes = options.session_quota > 0 ? options.session_quota : memory};
}

void LogBackends(const EngineConfig& config) {
  for (const std::unique_ptr<Backend>& backend : config.backends) {
    spdlog::info("{}: {}; up to {}", backend->name(), backend->description(),
                 FormatBytes(backend->device().limit_bytes()));
  }
  for (const auto& [name, reason] : config.unavailable)
    spdlog::info("{} is unavailable: {}", name, reason);
}

absl::Status Serve(const ServerOptions& options) {
  const sigset_t stop_signals = BlockStopSignals();
  ASSIGN_OR_RETURN(const std::vector<std::string> addresses, ListeningAddresses(options));
  HostDevice host(HostBudget(options));
  ASSIGN_OR_RETURN(EngineConfig config, CreateBackends(options, host));
  LogBackends(config);
  Engine engine(std::move(config));
  SessionTable sessions(PolicyOf(options, engine), wire::kFirstServerId);

  std::atomic<bool> device_lost = false;
  const auto on_device_lost = [&](const absl::Status& error) {
    if (device_lost.exchange(true)) return;
    spdlog::critical("the device failed: {:?}", error.message());
    kill(getpid(), SIGTERM);
  };
  Listener::Services services;
  services.push_back(rpc::CreateOpService({host, engine, sessions}, on_device_lost));
  ASSIGN_OR_RETURN(const std::unique_ptr<Listener> listener, Listener::Start(addresses, services));
  spdlog::info("opserved {} is ready on {}", kVersion, fmt::join(addresses, " and "));

  WaitForStop(stop_signals, sessions);
  spdlog::info("stopping");
  const std::chrono::seconds drain = device_lost ? kDrainAfterFault : kDrain;
  ExitAtTheLatestAfter(drain + std::chrono::seconds(3), device_lost ? kCannotServe : 0);
  listener->TurnHealthOff();
  // Calls that are on their way then learn the cause, where gRPC would just cancel them.
  if (device_lost) std::this_thread::sleep_for(std::chrono::milliseconds(250));
  listener->Stop(drain);
  if (!device_lost) return absl::OkStatus();
  return Error(Reason::kDeviceLost, "stopped, since only a new process can use the device again");
}

}  // namespace
}  // namespace opserve

int main(int argc, char** argv) {
  const auto parsed = opserve::ParseCommandLine(argc, argv);
  if (const int* exit_code = std::get_if<int>(&parsed)) return *exit_code;
  const auto& options = std::get<opserve::ServerOptions>(parsed);

  spdlog::set_default_logger(spdlog::stderr_color_mt("opserved"));
  spdlog::set_level(spdlog::level::from_str(options.log_level));
  opserve::KeepFreedMemory();
  const absl::Status status = opserve::Serve(options);
  if (status.ok()) return 0;
  spdlog::error("{}", status.message());
  return absl::IsInvalidArgument(status) ? opserve::kBadUsage : opserve::kCannotServe;
}
