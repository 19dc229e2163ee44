// The body of a response. It is kept in pieces, so that growing copies nothing and a tensor can be
// sent from where it lies.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "server/transport/http/account.h"

namespace opserve::http {

class Body {
 public:
  // Less than this is best copied, and sent in one write with whatever surrounds it.
  static constexpr int64_t kPieceBytes = 64 << 10;

  Body() = default;
  Body(std::string text)  // NOLINT(google-explicit-constructor): most bodies are just a text.
      : text_bytes_(std::ssize(text)), tail_(std::move(text)) {}

  int64_t size() const { return text_bytes_ + tensor_bytes_; }
  int64_t text_bytes() const { return text_bytes_; }
  int64_t tensor_bytes() const { return tensor_bytes_; }

  // Charges the text, and then copies it.
  absl::Status Append(std::string_view text, Account& account);
  // Shares a buffer of the host, which the caller has charged.
  void Append(std::shared_ptr<const Buffer> tensor);

  // In order. None is empty.
  std::vector<std::string_view> Pieces() const;
  // Copies all of it.
  std::string Join() const;

 private:
  void EndTail();

  int64_t text_bytes_ = 0, tensor_bytes_ = 0;
  std::vector<std::variant<std::string, std::shared_ptr<const Buffer>>> pieces_;
  std::string tail_;  // It follows the pieces.
};

// Those of a buffer on the host.
inline std::string_view BytesOf(const Buffer& buffer) {
  return {reinterpret_cast<const char*>(buffer.data()), static_cast<size_t>(buffer.size())};
}

}  // namespace opserve::http
