// What every command shares: the common flags, the console and the connection.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/console.h"
#include "client/cli/interrupt_guard.h"
#include "opserve/client.h"

namespace opserve::client::cli {

using Json = nlohmann::ordered_json;

// A run with several faults ends with the highest.
enum class ExitCode {
  kOk = 0,
  kFailed = 1,       // A result was wrong.
  kInvalid = 2,      // Bad usage, an unreadable file, or a request or token that was refused.
  kUnavailable = 3,  // The server is unreachable, or lacks the back end or the resources.
};

ExitCode ExitCodeFor(const Error& error);

// Each takes the place of its variable.
struct CredentialFlags {
  std::string token_file;
  bool tls = false;
  std::string tls_ca, tls_cert, tls_key, tls_server_name;
};

struct SharedFlags {
  std::string server;
  std::string backend;
  std::string precision;
  bool no_fallback = false;
  bool exact = false;
  std::optional<uint64_t> seed;
  double timeout_seconds = 300;
  bool json = false;
  std::optional<int> threads;
  std::vector<std::string> plugins;
  CredentialFlags credentials;
};

class Context {
 public:
  explicit Context(SharedFlags flags) : flags_(std::move(flags)) {}

  const SharedFlags& flags() const { return flags_; }
  Console& console() { return console_; }

  // The first call connects, after starting a private server if none is named. The flags are the
  // client's defaults.
  const Client& Connect() { return Connect(/*sessions=*/1).front(); }
  // The first call opens so many sessions, spread round-robin over the replicas.
  const std::vector<Client>& Connect(int sessions);

  // What the flags and the environment ask of a client.
  ClientOptions MakeClientOptions();

  // For a command whose transfers repeat, and whose timing a bar would disturb.
  void HideTransfers() { show_transfers_ = false; }

  void Print(const Json& document);
  void WarnOfFallbacks(const std::vector<std::string>& fallbacks);
  // Shows `error`, with --json also as the one document of standard output.
  ExitCode Report(const Error& error);

 private:
  void ShowTransfer(const Progress& progress);
  void DeleteSessions();

  const SharedFlags flags_;
  Console console_;
  bool show_transfers_ = true;
  std::optional<PrivateServer> server_;
  std::vector<Client> clients_;
  std::optional<InterruptGuard> interrupt_guard_;
};

// {"dtype": "float32", "shape": [2, 3]}, after the name.
Json ToJson(const NamedType& tensor);
Json ToJson(const Error& error);

}  // namespace opserve::client::cli
