// SERVER_UNREACHABLE and its causes, which gRPC tells apart only in its messages.
#pragma once

#include <absl/status/status.h>

#include <string_view>

namespace opserve::client::internal {

inline constexpr std::string_view kNoConnection = "NO_CONNECTION";
// The peer accepted the connection and closed it before any call.
inline constexpr std::string_view kConnectionClosed = "CONNECTION_CLOSED";
// The only cause after which the call may have run.
inline constexpr std::string_view kConnectionLost = "CONNECTION_LOST";

// Words the failure of a call that gRPC ended with `message`.
absl::Status Unreachable(std::string_view address, std::string_view message, bool uses_tls);

bool HasCause(const absl::Status& status, std::string_view cause);

}  // namespace opserve::client::internal
