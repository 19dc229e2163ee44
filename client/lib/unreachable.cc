#include "client/lib/unreachable.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <initializer_list>

#include "kernels/core/status.h"

namespace opserve::client::internal {
namespace {

struct Diagnosis {
  std::string_view cause;
  std::string_view explanation;
};

Diagnosis Diagnose(std::string_view message, bool uses_tls) {
  const auto says = [&](std::initializer_list<std::string_view> signs) {
    return std::ranges::any_of(
        signs, [&](std::string_view sign) { return absl::StrContainsIgnoreCase(message, sign); });
  };
  if (uses_tls && says({"security handshaker", "secure subchannel", "empty address list"})) {
    return {"INVALID_TLS_FILES", "a TLS file is damaged, or the key is not the certificate's"};
  }
  if (says({"errors resolving", "DNS resolution", "address lookup", "name resolution"})) {
    return {kNoConnection, "its name is not found"};
  }
  // A message that is not known must not pass for that of a call that was never sent.
  if (!says({"failed to connect to all addresses"})) return {kConnectionLost, ""};

  if (says({"certificate verify failed", "CERTIFICATE_VERIFY_FAILED"})) {
    return {"UNTRUSTED_CERTIFICATE",
            "its certificate is not trusted; name its authority with --tls-ca or OPSERVE_TLS_CA"};
  }
  if (says({"hostname verification", "is not in peer certificate"})) {
    return {"WRONG_HOST_NAME",
            "its certificate is for another host name; connect by that name, or give it with "
            "--tls-server-name or OPSERVE_TLS_SERVER_NAME"};
  }
  if (says({"wrong version number", "WRONG_VERSION_NUMBER", "packet length too long"})) {
    return {"SERVER_WITHOUT_TLS", "it does not use TLS, and this client does"};
  }
  if (says({"Failed to connect to remote host", "connect failed", "timed out"})) {
    return {kNoConnection, ""};
  }
  return {kConnectionClosed,
          uses_tls ? "it closed the connection; it may not use TLS, or want a client certificate "
                     "that it trusts (--tls-cert and --tls-key, or OPSERVE_TLS_CERT and "
                     "OPSERVE_TLS_KEY)"
                   : "it closed the connection; if it uses TLS, give --tls-ca or OPSERVE_TLS_CA"};
}

}  // namespace

absl::Status Unreachable(std::string_view address, std::string_view message, bool uses_tls) {
  const auto [cause, explanation] = Diagnose(message, uses_tls);
  const std::string detail =
      explanation.empty() ? std::string(message) : fmt::format("{} ({})", explanation, message);
  const absl::Status status = absl::UnavailableError(
      cause == kConnectionLost
          ? fmt::format(
                "lost the server at {} during the call; if it crashed, its log says why ({})",
                address, detail)
          : fmt::format("cannot reach the server at {}: {}", address, detail));
  return WithDetail(WithDetail(status, "reason", "SERVER_UNREACHABLE"), "cause", cause);
}

bool HasCause(const absl::Status& status, std::string_view cause) {
  return Details(status)["cause"] == cause;
}

}  // namespace opserve::client::internal
