#include "client/cli/context.h"

#include <nlohmann/json.hpp>
#include <thread>

#include "client/lib/bridge.h"
#include "client/lib/credentials.h"
#include "client/lib/handles.h"

namespace opserve::client::cli {
namespace {

// Smaller transfers are over before a bar could be read.
constexpr int64_t kLongTransferBytes = int64_t{16} << 20;

std::vector<std::string> ServerFlags(const SharedFlags& flags) {
  std::vector<std::string> result;
  if (flags.threads) result = {"--threads", std::to_string(*flags.threads)};
  for (const std::string& plugin : flags.plugins) result.insert(result.end(), {"--plugin", plugin});
  // Spares the start of a GPU that would not be used.
  if (flags.backend == "cpu" || flags.backend == "reference") {
    result.insert(result.end(), {"--backend", "cpu"});
  }
  return result;
}

Credentials CredentialsOf(const CredentialFlags& flags) {
  Credentials credentials = internal::CredentialsFromEnvironment();
  const auto replace = [](auto& field, const std::string& flag) {
    if (!flag.empty()) field = flag;
  };
  if (!flags.token_file.empty()) credentials.token.clear();
  replace(credentials.token_file, flags.token_file);
  credentials.tls |= flags.tls;
  replace(credentials.tls_ca, flags.tls_ca);
  replace(credentials.tls_cert, flags.tls_cert);
  replace(credentials.tls_key, flags.tls_key);
  replace(credentials.tls_server_name, flags.tls_server_name);
  return credentials;
}

}  // namespace

ExitCode ExitCodeFor(const Error& error) {
  if (error.reason() == "SESSION_EXPIRED") return ExitCode::kUnavailable;
  switch (error.code()) {
    case Code::kInvalidArgument:
    case Code::kNotFound:
    case Code::kAlreadyExists:
    case Code::kPermissionDenied:
    case Code::kUnauthenticated:
    case Code::kOutOfRange: return ExitCode::kInvalid;
    case Code::kInternal:
    case Code::kDataLoss: return ExitCode::kFailed;
    default: return ExitCode::kUnavailable;
  }
}

const std::vector<Client>& Context::Connect(int sessions) {
  if (!clients_.empty()) return clients_;
  if (flags_.server.empty()) {
    server_.emplace(ServerFlags(flags_));
  } else if (!flags_.plugins.empty()) {
    internal::Throw(Reason::kInvalidRequest,
                    "--plugin is for a private server; {} has those that it was started with",
                    flags_.server);
  } else if (flags_.threads) {
    console_.Warn("--threads is for a private server, and does not change " + flags_.server);
  }
  const Replicas replicas(server_ ? server_->address() : flags_.server, MakeClientOptions());
  while (std::ssize(clients_) < sessions) clients_.push_back(replicas.Connect());
  if (server_) {
    server_->StopListening();
  } else {
    interrupt_guard_.emplace([this] { DeleteSessions(); });
  }
  return clients_;
}

ClientOptions Context::MakeClientOptions() {
  const std::chrono::duration<double> timeout(flags_.timeout_seconds);
  return {.defaults = {.backend = flags_.backend,
                       .precision = flags_.precision,
                       .forbid_fallback = flags_.no_fallback,
                       .timeout = std::chrono::ceil<std::chrono::milliseconds>(timeout),
                       .exact = flags_.exact ? std::optional(true) : std::nullopt,
                       .seed = flags_.seed},
          .on_progress = [this](const Progress& progress) { ShowTransfer(progress); },
          .credentials = flags_.server.empty() ? Credentials() : CredentialsOf(flags_.credentials)};
}

// Otherwise a shared server would hold their tensors until the leases run out.
void Context::DeleteSessions() {
  console_.Silence();  // The calls that are running are about to fail.
  std::vector<std::jthread> deletions;
  deletions.reserve(clients_.size());
  for (const Client& client : clients_) {
    deletions.emplace_back([&client] { internal::Access::SessionOf(client)->Delete(); });
  }
}

void Context::ShowTransfer(const Progress& progress) {
  if (!show_transfers_ || progress.total_bytes < kLongTransferBytes) return;
  console_.ShowProgress(
      progress.done_bytes, progress.total_bytes,
      fmt::format("{} {} of {}", progress.is_upload ? "sent" : "received",
                  FormatBytes(progress.done_bytes), FormatBytes(progress.total_bytes)));
}

void Context::Print(const Json& document) {
  // A file's name need not be UTF-8.
  console_.Print(document.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace));
}

void Context::WarnOfFallbacks(const std::vector<std::string>& fallbacks) {
  for (const std::string& fallback : fallbacks) console_.Warn("fallback: " + fallback);
}

ExitCode Context::Report(const Error& error) {
  console_.Fail(error.what());
  if (flags_.json) Print({{"error", ToJson(error)}});
  return ExitCodeFor(error);
}

Json ToJson(const NamedType& tensor) {
  return {{"name", tensor.name},
          {"dtype", NameOf(internal::ToCore(tensor.type).dtype)},
          {"shape", tensor.type.shape}};
}

Json ToJson(const Error& error) {
  Json json = {{"code", ToString(error.code())}, {"message", error.what()}};
  for (const auto& [key, value] : error.details()) json.emplace(key, value);
  return json;
}

}  // namespace opserve::client::cli
