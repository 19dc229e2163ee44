// The command line of opserved.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace opserve {

// Exit codes.
inline constexpr int kBadUsage = 2, kCannotServe = 3;

// A size or a count of 0 takes its default from the machine.
struct ServerOptions {
  std::string address = "127.0.0.1";
  int grpc_port = 8001;
  std::string unix_socket;
  bool allow_unauthenticated = false;

  std::string backend = "auto";
  int threads = 0;
  int device = 0;
  bool cuda_graphs = true;
  std::string cuda_library;
  std::vector<std::string> plugins;

  int64_t memory_limit = 0;
  int64_t max_queue = 256;
  int64_t session_quota = 0;
  double session_lease_seconds = 60;

  std::string log_level = "info";
};

// The options, or the code to exit with once help or a usage error has been printed.
std::variant<ServerOptions, int> ParseCommandLine(int argc, char** argv);

}  // namespace opserve
