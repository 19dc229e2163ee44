#include "server/main/access_flags.h"

#include <cmath>
#include <cstdlib>

namespace opserve {
namespace {

// CLI::Range lets NaN through.
CLI::Validator SecondsFrom(double least) {
  const auto is_number = [](const std::string& text) {
    return std::isnan(std::strtod(text.c_str(), nullptr)) ? "it must be a number" : "";
  };
  return CLI::Range(least, 86400.0) & CLI::Validator(is_number, "");
}

void AddCredentialFlags(CLI::App& app, ServerOptions& options) {
  // A variable that is unset must not turn the protection off.
  const auto is_named = [](const std::string& path) {
    return path.empty() ? "the file's name is empty" : "";
  };
  const auto add_file = [&](const char* flag, std::string& path, const char* description) {
    app.add_option(flag, path, description)->check(is_named)->option_text("FILE");
  };
  app.option_defaults()->group("Access");
  add_file("--token-file", options.token_file,
           "One token a line, with the role infer after it or none. Callers send \"authorization: "
           "Bearer TOKEN\"");
  add_file("--tls-cert", options.tls_cert, "The server's certificates in PEM, for gRPC and REST");
  add_file("--tls-key", options.tls_key, "Its private key in PEM");
  add_file("--tls-client-ca", options.tls_client_ca,
           "Callers need a certificate from one of these authorities");
  app.add_flag("--allow-unauthenticated", options.allow_unauthenticated,
               "Listen beyond loopback with neither tokens nor client certificates")
      ->envname("OPSERVE_ALLOW_UNAUTHENTICATED");
}

void AddTransportFlags(CLI::App& app, access::TransportLimits& limits) {
  app.option_defaults()->group("Limits");
  app.add_option("--max-connections", limits.max_connections,
                 "In use on each port. Default: 4096, or a quarter of the limit on open files")
      ->check(CLI::Range(1, 1 << 20));
  app.add_option("--max-calls", limits.max_calls, "Running gRPC calls and open streams")
      ->check(CLI::Range(1, 1 << 16))
      ->capture_default_str();
  app.add_option("--max-bytes-in-flight", limits.max_bytes_in_flight,
                 "For requests and replies. Default: an eighth of the memory, from 256MiB to 4GiB")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true))
      ->check(CLI::Range(int64_t{1}, int64_t{1} << 50))
      ->option_text("BYTES");
  app.add_option("--transfer-timeout", limits.transfer_timeout_seconds,
                 "Seconds for one message to arrive, or to be taken")
      ->check(SecondsFrom(0.1))
      ->capture_default_str();
}

void AddLifecycleFlags(CLI::App& app, ServerOptions& options) {
  app.option_defaults()->group("Lifecycle");
  app.add_option("--drain-delay", options.drain_delay_seconds,
                 "Seconds of serving on after SIGTERM, while reporting not ready")
      ->check(SecondsFrom(0))
      ->capture_default_str();
  app.add_option("--exit-timeout-secs", options.exit_timeout_seconds,
                 "What running calls then get to finish in")
      ->check(CLI::Range(0, 86400))
      ->capture_default_str();
  app.add_option("--max-connection-age", options.transport.max_connection_age_seconds,
                 "Seconds after which a client is asked to reconnect. Default: never")
      ->check(SecondsFrom(0));
}

}  // namespace

void AddAccessFlags(CLI::App& app, ServerOptions& options) {
  AddCredentialFlags(app, options);
  AddLifecycleFlags(app, options);
  AddTransportFlags(app, options.transport);
}

void CheckAccessFlags(const ServerOptions& options) {
  if (options.tls_key.empty() && !options.tls_cert.empty()) {
    throw CLI::RequiresError("--tls-cert", "--tls-key");
  }
  if (!options.tls_cert.empty()) return;
  if (!options.tls_key.empty()) throw CLI::RequiresError("--tls-key", "--tls-cert");
  if (!options.tls_client_ca.empty()) throw CLI::RequiresError("--tls-client-ca", "--tls-cert");
}

}  // namespace opserve
