#include "server/main/options.h"

#include <CLI/CLI.hpp>

#include "kernels/core/version.h"

namespace opserve {
namespace {

void AddListenerFlags(CLI::App& app, ServerOptions& options) {
  app.option_defaults()->group("Listening");
  app.add_option("--address", options.address, "The address to listen on")
      ->envname("OPSERVE_ADDRESS")
      ->capture_default_str();
  app.add_option("--grpc-port", options.grpc_port, "0 turns the TCP listener off")
      ->check(CLI::Range(0, 65535))
      ->capture_default_str();
  app.add_option("--unix-socket", options.unix_socket,
                 "Also listen here; clients name it unix:PATH")
      ->type_name("PATH");
  app.add_flag("--allow-unauthenticated", options.allow_unauthenticated,
               "Let anyone who can reach an address beyond loopback use the server")
      ->envname("OPSERVE_ALLOW_UNAUTHENTICATED");
}

void AddComputeFlags(CLI::App& app, ServerOptions& options) {
  app.option_defaults()->group("Computing");
  app.add_option("--backend", options.backend, "auto is CUDA if a GPU works, else the CPU")
      ->check(CLI::IsMember({"auto", "cpu", "cuda"}))
      ->capture_default_str();
  app.add_option("--threads", options.threads, "Default: the CPUs that the process may use")
      ->check(CLI::Range(1, 1024));
  app.add_option("--device", options.device, "The GPU to use")
      ->check(CLI::Range(0, 1023))
      ->capture_default_str();
  app.add_flag_callback(
      "--no-cuda-graphs", [&] { options.cuda_graphs = false; },
      "Launch every kernel anew, and replay no hot plan as a CUDA graph");
  app.add_option("--cuda-library", options.cuda_library,
                 "The CUDA back end. Default: the one that came with this program")
      ->type_name("FILE");
  app.add_option("--plugin", options.plugins, "A library of more ops. May be given several times")
      ->allow_extra_args(false)
      ->type_name("FILE.so");
}

void AddLimitFlags(CLI::App& app, ServerOptions& options) {
  const CLI::AsSizeValue size(/*kb_is_1000=*/true);
  const CLI::Range positive(int64_t{1}, INT64_MAX);
  app.option_defaults()->group("Limits");
  app.add_option("--memory-limit", options.memory_limit,
                 "For tensors, on each device, such as 512MiB. Default: most of what there is")
      ->transform(size)
      ->check(positive)
      ->option_text("BYTES");
  app.add_option("--session-quota", options.session_quota,
                 "What one session may keep resident. Default: the memory limit")
      ->transform(size)
      ->check(positive)
      ->option_text("BYTES");
  app.add_option("--session-lease", options.session_lease_seconds,
                 "Seconds without a call after which a session is deleted")
      ->check(CLI::Range(0.1, 86400.0))
      ->capture_default_str();
  app.add_option("--max-queue", options.max_queue, "Requests that may wait for each back end")
      ->check(CLI::Range(0, 1 << 16))
      ->capture_default_str();
}

}  // namespace

std::variant<ServerOptions, int> ParseCommandLine(int argc, char** argv) {
  ServerOptions options;
  CLI::App app("Runs tensor ops and networks for gRPC clients.", "opserved");
  app.set_version_flag("--version", "opserved " + std::string(kVersion));
  app.add_option("--log-level", options.log_level, "debug also logs each failed request")
      ->check(CLI::IsMember({"debug", "info", "warn", "error"}))
      ->capture_default_str();
  AddListenerFlags(app, options);
  AddComputeFlags(app, options);
  AddLimitFlags(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  return options;
}

}  // namespace opserve
