// The command line of opserved.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "server/access/transport_limits.h"
#include "server/main/limit_flags.h"
#include "server/metrics/options.h"
#include "server/tracing/options.h"

namespace opserve {

// Exit codes.
inline constexpr int kBadUsage = 2, kCannotServe = 3;

// Where an HTTP listener goes. A port of 0 turns it off.
struct WebPort {
  int port = 0;
  std::string address;
  bool was_asked_for = false;  // Or else the port is a default, and may be busy.
};

// A size or a count of 0 takes its default from the machine.
struct ServerOptions {
  std::string address = "127.0.0.1";  // gRPC's.
  int grpc_port = 8001;
  std::string unix_socket;
  bool allow_unauthenticated = false;
  WebPort http, metrics;
  bool native_api = true;
  bool gpu_metrics = true;
  std::map<std::string, int> grpc_settings;  // gRPC's channel arguments.
  std::string token_file, tls_cert, tls_key, tls_client_ca;
  access::TransportLimits transport;
  double drain_delay_seconds = 0;
  int exit_timeout_seconds = 30;

  std::vector<std::string> model_repositories;
  std::string model_control_mode = "none";
  std::vector<std::string> load_models;
  bool strict_readiness = false;
  bool exit_on_error = false;
  bool allow_client_shm = false;
  bool auto_complete_config = true;
  int default_max_batch_size = 4;
  double poll_seconds = 15;
  int64_t cache_bytes = 0;

  std::string backend = "auto";
  int threads = 0;
  int device = 0;
  bool cuda_graphs = true;
  std::vector<std::string> disabled_kernels;
  std::string cuda_library;
  std::vector<std::string> plugins;

  LimitOptions limits;
  int64_t http_max_input_size = int64_t{256} << 20;

  std::string log_level = "info";
  std::string log_format = "text";
  tracing::Options tracing;
  metrics::Options metrics_config;
  std::vector<std::string> ignored_flags;
};

// The options, or the code to exit with once help or a usage error has been printed.
std::variant<ServerOptions, int> ParseCommandLine(int argc, const char* const* argv);

}  // namespace opserve
