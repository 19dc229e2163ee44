#include "client/cli/context.h"

#include <nlohmann/json.hpp>
#include <system_error>

#include "client/lib/bridge.h"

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

}  // namespace

ExitCode ExitCodeFor(const Error& error) {
  if (error.reason() == "SESSION_EXPIRED") return ExitCode::kUnavailable;
  switch (error.code()) {
    case Code::kInvalidArgument:
    case Code::kNotFound:
    case Code::kAlreadyExists:
    case Code::kOutOfRange: return ExitCode::kInvalid;
    case Code::kInternal:
    case Code::kDataLoss: return ExitCode::kFailed;
    default: return ExitCode::kUnavailable;
  }
}

const Client& Context::Connect() {
  if (client_) return *client_;
  if (flags_.server.empty()) {
    server_.emplace(ServerFlags(flags_));
  } else if (!flags_.plugins.empty()) {
    internal::Throw(Reason::kInvalidRequest,
                    "--plugin is for a private server; {} has those that it was started with",
                    flags_.server);
  } else if (flags_.threads) {
    console_.Warn("--threads is for a private server, and does not change " + flags_.server);
  }
  const std::chrono::duration<double> timeout(flags_.timeout_seconds);
  client_.emplace(
      server_ ? server_->address() : flags_.server,
      ClientOptions{.defaults = {.backend = flags_.backend,
                                 .precision = flags_.precision,
                                 .forbid_fallback = flags_.no_fallback,
                                 .timeout = std::chrono::ceil<std::chrono::milliseconds>(timeout),
                                 .exact = flags_.exact},
                    .on_progress = [this](const Progress& progress) { ShowTransfer(progress); }});
  if (server_) server_->StopListening();
  return *client_;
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

std::string CannotWrite(const std::string& path) {
  return fmt::format("{}: cannot write it: {}", path, std::generic_category().message(errno));
}

}  // namespace opserve::client::cli
