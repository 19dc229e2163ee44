#include "opserve/error.h"

#include <absl/status/status.h>

namespace opserve::client {

std::string ToString(Code code) {
  return absl::StatusCodeToString(static_cast<absl::StatusCode>(code));
}

Error::Error(Code code, const std::string& message, Details details)
    : std::runtime_error(message),
      code_(code),
      details_(std::make_shared<const Details>(std::move(details))) {}

std::string Error::Detail(std::string_view key) const {
  const auto found = details_->find(key);
  return found == details_->end() ? "" : found->second;
}

}  // namespace opserve::client
