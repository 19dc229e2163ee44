#include "server/main/triton_flags.h"

#include <absl/strings/numbers.h>
#include <grpc/impl/channel_arg_names.h>

#include <map>
#include <utility>

namespace opserve {
namespace {

constexpr std::pair<const char*, const char*> kGrpcSettings[] = {
    {"--grpc-keepalive-time", GRPC_ARG_KEEPALIVE_TIME_MS},
    {"--grpc-keepalive-timeout", GRPC_ARG_KEEPALIVE_TIMEOUT_MS},
    {"--grpc-http2-max-pings-without-data", GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA},
    {"--grpc-http2-min-recv-ping-interval-without-data",
     GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS},
    {"--grpc-http2-max-ping-strikes", GRPC_ARG_HTTP2_MAX_PING_STRIKES},
};

// To Triton, 0 is no limit. To gRPC, it is no time at all.
constexpr std::pair<const char*, const char*> kGrpcAgeSettings[] = {
    {"--grpc-max-connection-age", GRPC_ARG_MAX_CONNECTION_AGE_MS},
    {"--grpc-max-connection-age-grace", GRPC_ARG_MAX_CONNECTION_AGE_GRACE_MS},
};

constexpr const char* kIgnoredFlags[] = {
    "--allow-cpu-metrics",
    "--backend-directory",
    "--buffer-manager-thread-count",
    "--cache-directory",
    "--cuda-memory-pool-byte-size",
    "--cuda-virtual-address-size",
    "--enable-peer-access",
    "--grpc-infer-allocation-pool-size",
    "--grpc-infer-response-compression-level",
    "--grpc-infer-thread-count",
    "--grpc-max-response-pool-size",
    "--host-policy",
    "--http-thread-count",
    "--id",
    "--log-error",
    "--log-info",
    "--log-warning",
    "--metrics-interval-ms",
    "--min-supported-compute-capability",
    "--model-load-gpu-limit",
    "--model-load-retry-count",
    "--model-load-thread-count",
    "--pinned-memory-pool-byte-size",
    "--rate-limit",
    "--rate-limit-resource",
    "--repoagent-directory",
    "--trace-count",
    "--trace-file",
    "--trace-level",
    "--trace-log-frequency",
    "--trace-rate",
};

// Each turns on what opserve lacks, and command lines often spell out that it is off.
constexpr const char* kAbsentFeatures[] = {
    "--allow-sagemaker", "--allow-vertex-ai", "--model-namespacing",
    "--reuse-grpc-port", "--reuse-http-port",
};

// Each is BACKEND,SETTING=VALUE, or SETTING=VALUE for all of Triton's back ends.
void ApplyBackendConfig(const std::vector<std::string>& entries, ServerOptions& options) {
  std::map<std::string, int> batch_sizes;
  for (const std::string& entry : entries) {
    const size_t comma = entry.find(','), start = comma == std::string::npos ? 0 : comma + 1;
    const size_t equals = entry.find('=', start);
    if (comma == 0 || equals == start || equals >= entry.size() - 1 || entry.empty()) {
      throw CLI::ValidationError("--backend-config",
                                 "it must be [BACKEND,]SETTING=VALUE, got " + entry);
    }
    const std::string backend = entry.substr(0, start);
    if (entry.substr(start, equals - start) != "default-max-batch-size" ||
        (!backend.empty() && backend != "onnxruntime,")) {
      options.ignored_flags.push_back("--backend-config=" + entry.substr(0, equals));
    } else if (!absl::SimpleAtoi(entry.substr(equals + 1), &batch_sizes[backend])) {
      throw CLI::ValidationError("--backend-config", "the size must be an integer, got " + entry);
    }
  }
  // A back end's own setting wins, wherever it stands.
  if (!batch_sizes.empty())
    options.default_max_batch_size = std::max(batch_sizes.rbegin()->second, 0);
}

void AddModelConfigFlags(CLI::App& app, ServerOptions& options) {
  app.add_option_function<std::vector<std::string>>(
         "--backend-config",
         [&](const std::vector<std::string>& entries) { ApplyBackendConfig(entries, options); })
      ->allow_extra_args(false)
      ->take_all();
  for (const char* flag : {"--disable-auto-complete-config", "--strict-model-config"}) {
    app.add_option_function<bool>(flag, [&](bool is_on) { options.auto_complete_config &= !is_on; })
        ->expected(0, 1)
        ->default_str("true");
  }
}

}  // namespace

CLI::Option* AddSwitch(CLI::App& app, const std::string& name, bool& value,
                       const std::string& description) {
  return app.add_option(name, value, description)
      ->expected(0, 1)
      ->default_str("true")
      ->option_text(value ? "[BOOL=true]" : "[BOOL=false]");
}

void AddTritonFlags(CLI::App& app, ServerOptions& options) {
  app.option_defaults()->group(kUnlistedGroup);
  for (const auto& [flag, setting] : kGrpcSettings) {
    app.add_option_function<int>(
           flag, [&options, key = setting](int value) { options.grpc_settings[key] = value; })
        ->check(CLI::NonNegativeNumber);
  }
  for (const auto& [flag, setting] : kGrpcAgeSettings) {
    app.add_option_function<int>(flag,
                                 [&options, key = setting](int value) {
                                   if (value > 0) options.grpc_settings[key] = value;
                                 })
        ->check(CLI::NonNegativeNumber);
  }
  AddModelConfigFlags(app, options);
  app.add_option_function<bool>("--grpc-keepalive-permit-without-calls", [&](bool permit) {
    options.grpc_settings[GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS] = permit;
  });
  for (const char* flag : {"--grpc-use-ssl", "--grpc-use-ssl-mutual"}) {
    app.add_option_function<bool>(flag, [](bool) {});
  }
  for (const char* flag : {"--grpc-server-cert", "--grpc-server-key", "--grpc-root-cert"}) {
    app.add_option(flag);
  }
  // Triton takes a level, or true or false.
  app.add_option_function<std::string>("--log-verbose", [&](const std::string& level) {
    if (level != "0" && CLI::detail::to_lower(level) != "false") options.log_level = "debug";
  });
  for (const char* flag : kAbsentFeatures) {
    app.add_option_function<bool>(flag, [flag](bool is_on) {
      if (is_on) throw CLI::ValidationError(flag, "opserve does not support it; it must be false");
    });
  }
  for (const char* flag : kIgnoredFlags) {
    app.add_option_function<std::string>(
           flag, [&options, flag](const std::string&) { options.ignored_flags.emplace_back(flag); })
        ->expected(0, 1);
  }
}

void ApplyTritonsTlsFlags(const CLI::App& app, ServerOptions& options) {
  const auto is_on = [&](const char* flag) { return app.count(flag) > 0 && app[flag]->as<bool>(); };
  const bool is_mutual = is_on("--grpc-use-ssl-mutual");
  const auto apply = [&](const char* flag, bool is_needed, std::string& path) {
    const std::string given = app.count(flag) > 0 ? app[flag]->as<std::string>() : "";
    if (!is_needed && !given.empty()) options.ignored_flags.emplace_back(flag);
    if (!is_needed) return;
    if (!given.empty()) path = given;
    if (path.empty()) {
      throw CLI::RequiresError(is_mutual ? "--grpc-use-ssl-mutual" : "--grpc-use-ssl", flag);
    }
  };
  apply("--grpc-server-cert", is_mutual || is_on("--grpc-use-ssl"), options.tls_cert);
  apply("--grpc-server-key", is_mutual || is_on("--grpc-use-ssl"), options.tls_key);
  apply("--grpc-root-cert", is_mutual, options.tls_client_ca);
}

}  // namespace opserve
