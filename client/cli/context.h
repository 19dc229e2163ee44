// What every command shares: the common flags, the console and the connection.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/console.h"
#include "client/cli/private_server.h"
#include "opserve/client.h"

namespace opserve::client::cli {

using Json = nlohmann::ordered_json;

// A run with several faults ends with the highest.
enum class ExitCode {
  kOk = 0,
  kFailed = 1,       // A result was wrong.
  kInvalid = 2,      // Bad usage, an unreadable file, or a request refused as invalid.
  kUnavailable = 3,  // The server is unreachable, or lacks the back end or the resources.
};

ExitCode ExitCodeFor(const Error& error);

struct SharedFlags {
  std::string server;
  std::string backend;
  std::string precision;
  bool no_fallback = false;
  bool exact = false;
  double timeout_seconds = 300;
  bool json = false;
  std::optional<int> threads;
  std::vector<std::string> plugins;
};

class Context {
 public:
  explicit Context(SharedFlags flags) : flags_(std::move(flags)) {}

  const SharedFlags& flags() const { return flags_; }
  Console& console() { return console_; }

  // The first call connects, after starting a private server if none is named. The flags are the
  // client's defaults.
  const Client& Connect();

  // For a command whose transfers repeat, and whose timing a bar would disturb.
  void HideTransfers() { show_transfers_ = false; }

  void Print(const Json& document);
  void WarnOfFallbacks(const std::vector<std::string>& fallbacks);
  // Shows `error`, with --json also as the one document of standard output.
  ExitCode Report(const Error& error);

 private:
  void ShowTransfer(const Progress& progress);

  const SharedFlags flags_;
  Console console_;
  bool show_transfers_ = true;
  std::optional<PrivateServer> server_;
  std::optional<Client> client_;
};

// {"dtype": "float32", "shape": [2, 3]}, after the name.
Json ToJson(const NamedType& tensor);
Json ToJson(const Error& error);

// Says why, from errno.
std::string CannotWrite(const std::string& path);

}  // namespace opserve::client::cli
