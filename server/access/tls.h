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
  std::shared_ptr<SSL_CTX> context;
};

// Fails, naming the flag and the file, on whatever would fail every handshake. A client's
// certificate is verified if it shows one, but is left to Authenticator to demand: probes have
// none.
absl::StatusOr<Tls> LoadTls(const TlsFiles& paths);

// Makes `session` answer a client's offer of HTTP/2, as gRPC's clients demand.
void OfferHttp2(SSL& session);

// The client's certificate and then the chain that it sent, in PEM. Empty if it showed none.
std::string PeerCertificate(const SSL& session);

// Whether such a certificate, which has passed a handshake, is from an authority of `context`.
bool IsFromAuthority(const std::string& certificate, const SSL_CTX& context);

}  // namespace opserve::access
