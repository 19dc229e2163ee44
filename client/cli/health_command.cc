#include <future>
#include <nlohmann/json.hpp>

#include "client/cli/commands.h"
#include "client/lib/session.h"
#include "proto/grpc/health/v1/health.grpc.pb.h"

namespace opserve::client::cli {
namespace {

namespace health = grpc::health::v1;

absl::Status Probe(const internal::Channel& channel, internal::Deadline deadline) {
  ASSIGN_OR_RETURN(
      const health::HealthCheckResponse response,
      channel.Invoke(&health::Health::Stub::AsyncCheck, health::HealthCheckRequest(), deadline));
  return response.status() == health::HealthCheckResponse::SERVING
             ? absl::OkStatus()
             : absl::UnavailableError("it is starting or stopping, or has lost its device");
}

}  // namespace

ExitCode HealthCommand::Execute(Context& context) const {
  if (context.flags().server.empty()) {
    internal::Throw(Reason::kInvalidRequest, "name the server with --server or OPSERVE_SERVER");
  }
  ClientOptions options = context.MakeClientOptions();
  // A probe needs no token, so it must not fail for want of the file.
  options.credentials->token.clear();
  options.credentials->token_file.clear();
  const internal::Security security(*options.credentials);
  const auto timeout = internal::ConnectTimeout(options);

  std::vector<std::pair<std::string, std::future<absl::Status>>> probes;
  for (const auto& address : internal::AddressBook(context.flags().server).LookUp(timeout)) {
    probes.emplace_back(
        address.label(),
        std::async(std::launch::async, Probe,
                   internal::Channel(address, security, internal::Channel::Use::kStateless),
                   internal::Clock::now() + timeout));
  }

  bool is_any_ready = false;
  Json replicas = Json::array();
  Console& console = context.console();
  for (auto& [address, probe] : probes) {
    const absl::Status status = probe.get();
    is_any_ready |= status.ok();
    replicas.push_back(
        {{"address", address}, {"ready", status.ok()}, {"message", status.message()}});
    if (context.flags().json) continue;
    console.Print(
        console.Paint(status.ok() ? address + " is ready"
                                  : fmt::format("{} is not ready: {}", address, status.message())));
  }
  if (context.flags().json) context.Print({{"ready", is_any_ready}, {"replicas", replicas}});
  return is_any_ready ? ExitCode::kOk : ExitCode::kUnavailable;
}

}  // namespace opserve::client::cli
