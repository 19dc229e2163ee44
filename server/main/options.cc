#include "server/main/options.h"

#include <CLI/CLI.hpp>
#include <filesystem>
#include <set>

#include "kernels/backend/cuda_families.h"
#include "kernels/core/version.h"
#include "server/main/access_flags.h"
#include "server/main/config_flags.h"
#include "server/main/triton_flags.h"

namespace opserve {
namespace {

// Triton has a flag for each listener, for its address and for its port.
struct ListenerFlags {
  std::string name;
  int port;
  bool is_allowed = true;
  std::string address;

  void AddTo(CLI::App& app, const std::string& purpose) {
    app.add_option("--" + name + "-port", port, "For " + purpose + ". 0 turns it off")
        ->check(CLI::Range(0, 65535))
        ->capture_default_str();
    app.add_option("--" + name + "-address", address)->group(kUnlistedGroup);
    AddSwitch(app, "--allow-" + name, is_allowed, "")->group(kUnlistedGroup);
  }

  bool IsAskedFor(const CLI::App& app) const {
    return app.count("--" + name + "-port") + app.count("--" + name + "-address") +
               app.count("--allow-" + name) >
           0;
  }
};

struct Listeners {
  ListenerFlags grpc{"grpc", 8001}, http{"http", 8000}, metrics{"metrics", 8002};

  void Resolve(const CLI::App& app, ServerOptions& options) const {
    // A command line that places gRPC may be one of many on its machine. Unless it serves models
    // over TCP, it gets only the listeners that it names.
    const bool has_defaults = options.unix_socket.empty() && (app.count("--grpc-port") == 0 ||
                                                              !options.model_repositories.empty());
    const auto resolve = [&](const ListenerFlags& flags, const std::string& otherwise) -> WebPort {
      const bool is_on = flags.is_allowed && (has_defaults || flags.IsAskedFor(app));
      return {is_on ? flags.port : 0, flags.address.empty() ? otherwise : flags.address,
              flags.IsAskedFor(app)};
    };
    options.http = resolve(http, options.address);
    options.metrics = resolve(metrics, options.http.address);
    options.grpc_port = grpc.is_allowed ? grpc.port : 0;
    if (!grpc.address.empty()) options.address = grpc.address;
  }
};

void AddListenerFlags(CLI::App& app, Listeners& listeners, ServerOptions& options) {
  app.option_defaults()->group("Listening");
  app.add_option("--address", options.address, "The address to listen on")
      ->envname("OPSERVE_ADDRESS")
      ->capture_default_str();
  listeners.grpc.AddTo(app, "gRPC");
  listeners.http.AddTo(app, "inference over REST");
  listeners.metrics.AddTo(app, "Prometheus");
  app.add_option("--unix-socket", options.unix_socket,
                 "Also serve gRPC here; clients name it unix:PATH")
      ->type_name("PATH");
  app.add_flag_callback(
      "--disable-native-api", [&] { options.native_api = false; },
      "Serve only the inference protocol: no tensors, ops or networks");
  AddSwitch(app, "--allow-gpu-metrics", options.gpu_metrics, "Report the GPUs' figures too");
}

void AddModelFlags(CLI::App& app, ServerOptions& options) {
  app.option_defaults()->group("Models");
  app.add_option("--model-repository,--model-repo,--model-store", options.model_repositories,
                 "A folder of models in Triton's layout. It may be repeated")
      ->allow_extra_args(false)
      ->take_all()
      ->option_text("DIR");
  app.add_option(
         "--model-control-mode", options.model_control_mode,
         "none loads all models at the start. explicit loads, unloads and saves on request. "
         "poll follows the repository")
      ->transform(CLI::IsMember({"none", "explicit", "poll"}, CLI::ignore_case))
      ->capture_default_str();
  app.add_option("--repository-poll-secs", options.poll_seconds,
                 "In poll mode. 0 never looks again")
      ->check(CLI::Range(0.0, 1e9))
      ->option_text("SECONDS=15");
  app.add_option("--load-model", options.load_models,
                 "In explicit mode, load it at the start. It may be repeated, and * is all")
      ->allow_extra_args(false)
      ->take_all()
      ->option_text("NAME");
  AddSwitch(app, "--exit-on-error", options.exit_on_error, "Exit if a model fails at the start");
  AddSwitch(app, "--strict-readiness", options.strict_readiness,
            "Report not ready while a model has failed");
  AddSwitch(app, "--allow-client-shm", options.allow_client_shm,
            "Let callers pass tensors in this machine's shared memory");
}

void AddLogFlags(CLI::App& app, ServerOptions& options) {
  app.option_defaults()->group("Logging");
  app.add_option("--log-level", options.log_level, "debug also logs inferences and failed requests")
      ->check(CLI::IsMember({"debug", "info", "warn", "error"}))
      ->capture_default_str();
  app.add_option("--log-format", options.log_format, "json writes one object a line")
      ->check(CLI::IsMember({"text", "json", "default", "ISO8601"}))  // The last two are Triton's.
      ->option_text("text|json");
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
  app.add_option("--disable-kernel", options.disabled_kernels,
                 "Switch a family of CUDA kernels off. It may be repeated")
      ->check(CLI::IsMember(cuda::kFamilyNames))
      ->allow_extra_args(false)
      ->take_all()
      ->option_text("FAMILY");
  app.add_option("--cuda-library", options.cuda_library,
                 "The CUDA back end. Default: the one that came with this program")
      ->type_name("FILE");
  app.add_option("--plugin", options.plugins, "A library of more ops. May be given several times")
      ->allow_extra_args(false)
      ->take_all()
      ->type_name("FILE.so");
}

void AddLimitFlags(CLI::App& app, ServerOptions& options) {
  const CLI::AsSizeValue size(/*kb_is_1000=*/true);
  AddLimitFlags(app, options.limits);
  app.add_option("--http-max-input-size", options.http_max_input_size,
                 "Of a REST request's body, once decompressed. Default: 256MiB")
      ->transform(size)
      ->check(CLI::Range(int64_t{1}, int64_t{INT32_MAX}))
      ->option_text("BYTES");
}

std::vector<std::string> WithoutRepeats(const std::vector<std::string>& paths) {
  std::vector<std::string> kept;
  std::set<std::filesystem::path> seen;
  for (const std::string& path : paths) {
    if (seen.insert((std::filesystem::path(path) / "").lexically_normal()).second)
      kept.push_back(path);
  }
  return kept;
}

}  // namespace

std::variant<ServerOptions, int> ParseCommandLine(int argc, const char* const* argv) {
  ServerOptions options;
  CLI::App app("Runs tensor ops and networks, and serves models.", "opserved");
  app.set_version_flag("--version", "opserved " + std::string(kVersion));
  // KServe and the chart put a user's flags after their own. A flag that makes a list keeps all.
  app.option_defaults()->take_last();
  Listeners listeners;
  AddListenerFlags(app, listeners, options);
  AddModelFlags(app, options);
  AddComputeFlags(app, options);
  AddAccessFlags(app, options);
  AddLimitFlags(app, options);
  AddLogFlags(app, options);
  AddConfigFlags(app, options);
  AddTritonFlags(app, options);
  // KServe puts the name of Triton's program before its flags.
  if (argc > 1 && std::string_view(argv[1]) == "tritonserver") --argc, ++argv;
  try {
    app.parse(argc, argv);
    ApplyTritonsTlsFlags(app, options);
    CheckAccessFlags(options);
    if (!options.tracing.is_enabled && !options.tracing.settings.empty()) {
      options.ignored_flags.emplace_back("--trace-config without mode=opentelemetry");
    }
    if (!options.load_models.empty() && options.model_control_mode != "explicit") {
      throw CLI::RequiresError("--load-model", "--model-control-mode explicit");
    }
  } catch (const CLI::ParseError& error) {
    // Only now, since CLI11 leaves the name of a hidden flag out of its errors too.
    for (CLI::Option* option : app.get_options()) {
      if (option->get_group() == kUnlistedGroup) option->group("");
    }
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  listeners.Resolve(app, options);
  options.model_repositories = WithoutRepeats(options.model_repositories);
  options.plugins = WithoutRepeats(options.plugins);
  return options;
}

}  // namespace opserve
