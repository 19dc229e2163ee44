#include "server/access/tls.h"

#include <absl/cleanup/cleanup.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <vector>

#include "server/access/secret_file.h"

namespace opserve::access {
namespace {

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;
using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;

Bio Reading(const std::string& pem) {
  return {BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free};
}

absl::Status Check(bool has_worked) {
  if (has_worked) return absl::OkStatus();
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  return Error(Reason::kInvalidFile, "OpenSSL refuses it: {}", reason != nullptr ? reason : "");
}

absl::StatusOr<std::vector<Certificate>> ParseCertificates(const std::string& pem) {
  const Bio text = Reading(pem);
  std::vector<Certificate> certificates;
  while (X509* next = PEM_read_bio_X509(text.get(), nullptr, nullptr, nullptr)) {
    certificates.emplace_back(next, X509_free);
  }
  RETURN_IF_ERROR(Check(ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE));
  if (certificates.empty()) return Error(Reason::kInvalidFile, "it holds no certificate in PEM");
  return certificates;
}

absl::Status UseChain(const std::string& pem, SSL_CTX* context) {
  ASSIGN_OR_RETURN(const std::vector<Certificate> chain, ParseCertificates(pem));
  if (X509_cmp_current_time(X509_get0_notAfter(chain.front().get())) < 0) {
    return Error(Reason::kInvalidFile, "the certificate has expired");
  }
  RETURN_IF_ERROR(Check(SSL_CTX_use_certificate(context, chain.front().get()) == 1));
  for (size_t i = 1; i < chain.size(); ++i) {
    RETURN_IF_ERROR(Check(SSL_CTX_add1_chain_cert(context, chain[i].get()) == 1));
  }
  return absl::OkStatus();
}

absl::Status UseKey(const std::string& pem, SSL_CTX* context) {
  const auto no_passphrase = [](char*, int, int, void*) { return -1; };  // Or OpenSSL prompts.
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(Reading(pem).get(), nullptr, no_passphrase, nullptr), EVP_PKEY_free);
  if (key == nullptr) {
    return Error(Reason::kInvalidFile, "it holds no private key in PEM without a passphrase");
  }
  if (X509_check_private_key(SSL_CTX_get0_certificate(context), key.get()) != 1) {
    return Error(Reason::kInvalidFile, "it is not the key of --tls-cert");
  }
  return Check(SSL_CTX_use_PrivateKey(context, key.get()) == 1);
}

absl::Status TrustClientsOf(const std::string& pem, SSL_CTX* context) {
  ASSIGN_OR_RETURN(const std::vector<Certificate> authorities, ParseCertificates(pem));
  for (const Certificate& authority : authorities) {
    RETURN_IF_ERROR(
        Check(X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get()) == 1 &&
              SSL_CTX_add_client_CA(context, authority.get()) == 1));
  }
  // An intermediate authority is trusted without its root.
  X509_STORE_set_flags(SSL_CTX_get_cert_store(context), X509_V_FLAG_PARTIAL_CHAIN);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  // A ticket would lose the client's chain, which is verified again after a reload.
  constexpr int kMaxResumableSessions = 1024;
  SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
  SSL_CTX_sess_set_cache_size(context, kMaxResumableSessions);
  // Without one, a client that resumes a session is turned away.
  constexpr unsigned char kName[] = "opserve";
  return Check(SSL_CTX_set_session_id_context(context, kName, sizeof kName) == 1);
}

absl::Status Load(std::string_view flag, const std::string& path,
                  absl::Status (*use)(const std::string&, SSL_CTX*), SSL_CTX* context) {
  const absl::StatusOr<std::string> pem = ReadSecretFile(path);
  const absl::Status status = pem.ok() ? use(*pem, context) : pem.status();
  ERR_clear_error();
  return status.ok() ? status : WithContext(status, fmt::format("{} {:?}", flag, path));
}

// A session's own data is the protocol that it offers, as ALPN writes it, or null.
int SelectProtocol(SSL* session, const unsigned char** selected, unsigned char* length,
                   const unsigned char* offers, unsigned int offers_length, void*) {
  const auto* own = static_cast<const unsigned char*>(SSL_get_app_data(session));
  unsigned char* common = nullptr;
  if (own == nullptr || SSL_select_next_proto(&common, length, own, 1 + own[0], offers,
                                              offers_length) != OPENSSL_NPN_NEGOTIATED) {
    return SSL_TLSEXT_ERR_NOACK;
  }
  *selected = common;
  return SSL_TLSEXT_ERR_OK;
}

}  // namespace

absl::StatusOr<Tls> LoadTls(const TlsFiles& paths) {
  Tls tls{.context = {SSL_CTX_new(TLS_server_method()), SSL_CTX_free}};
  SSL_CTX* context = tls.context.get();
  RETURN_IF_ERROR(Check(context != nullptr));
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_alpn_select_cb(context, SelectProtocol, nullptr);
  RETURN_IF_ERROR(Load("--tls-cert", paths.certificate, UseChain, context));
  RETURN_IF_ERROR(Load("--tls-key", paths.key, UseKey, context));
  if (paths.client_ca.empty()) return tls;
  RETURN_IF_ERROR(Load("--tls-client-ca", paths.client_ca, TrustClientsOf, context));
  return tls;
}

void OfferHttp2(SSL& session) {
  static unsigned char protocol[] = {2, 'h', '2'};
  SSL_set_app_data(&session, protocol);
}

std::string PeerCertificate(const SSL& session) {
  const X509* certificate = SSL_get0_peer_certificate(&session);
  const Bio text(BIO_new(BIO_s_mem()), BIO_free);
  if (certificate == nullptr || PEM_write_bio_X509(text.get(), certificate) != 1) return "";
  const STACK_OF(X509)* chain = SSL_get_peer_cert_chain(&session);
  for (int i = 0; i < sk_X509_num(chain); ++i) {
    if (PEM_write_bio_X509(text.get(), sk_X509_value(chain, i)) != 1) return "";
  }
  char* bytes = nullptr;
  const size_t count = BIO_get_mem_data(text.get(), &bytes);
  return {bytes, count};
}

bool IsFromAuthority(const std::string& certificate, const SSL_CTX& context) {
  const absl::Cleanup forget_errors = ERR_clear_error;
  const absl::StatusOr<std::vector<Certificate>> chain = ParseCertificates(certificate);
  STACK_OF(X509)* untrusted = sk_X509_new_null();
  X509_STORE_CTX* check = X509_STORE_CTX_new();
  const absl::Cleanup release = [&] {
    X509_STORE_CTX_free(check);
    sk_X509_free(untrusted);
  };
  if (!chain.ok() || untrusted == nullptr || check == nullptr) return false;
  for (const Certificate& each : *chain) sk_X509_push(untrusted, each.get());
  if (X509_STORE_CTX_init(check, SSL_CTX_get_cert_store(&context), chain->front().get(),
                          untrusted) != 1) {
    return false;
  }
  X509_STORE_CTX_set_default(check, "ssl_client");
  X509_STORE_CTX_set_flags(check, X509_V_FLAG_NO_CHECK_TIME);  // That is the handshake's to judge.
  return X509_verify_cert(check) == 1;
}

}  // namespace opserve::access
