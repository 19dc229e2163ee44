// The server's certificate and key, and the authorities of its clients.
#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>

#include "kernels/core/status.h"

namespace opserve::access {

struct TlsFiles {
  std::string certificate, key, client_ca;
};

struct Tls {
  TlsFiles pem;                      // The files' contents, for gRPC.
  std::shared_ptr<SSL_CTX> context;  // For HTTP.
};

// Fails, naming the flag and the file, on whatever would fail every handshake. A client's
// certificate is verified if it shows one, but is left to Authenticator to demand: probes have
// none.
absl::StatusOr<Tls> LoadTls(const TlsFiles& paths);

// In PEM. Empty if the client showed none.
std::string PeerCertificate(const SSL& session);

}  // namespace opserve::access
