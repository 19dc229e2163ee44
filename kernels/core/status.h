// Errors. Every failure is an absl::Status with a stable reason, which also decides its code.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <string>
#include <string_view>
#include <utility>

namespace opserve {

enum class Reason {
  // INVALID_ARGUMENT
  kInvalidRequest,
  kInvalidFile,
  kInvalidNetwork,
  kInvalidAttribute,
  kInvalidVmap,
  kUnknownOp,
  kShapeMismatch,
  kDtypeMismatch,
  kIndexOutOfRange,
  kSizeOverflow,
  // NOT_FOUND
  kSessionExpired,
  kTensorNotFound,
  kNetworkNotFound,
  // RESOURCE_EXHAUSTED
  kLimitExceeded,
  kOutOfMemory,
  kQuotaExceeded,
  kQueueFull,
  // UNAVAILABLE
  kQueueTimeout,  // It waited as long as the server allows, and never ran.
  kShuttingDown,  // It never ran, so another server may be asked.
  kDeviceLost,    // The device cannot run anything until the process restarts.
  // One code each
  kUnauthenticated,     // UNAUTHENTICATED
  kPermissionDenied,    // PERMISSION_DENIED
  kBackendUnavailable,  // FAILED_PRECONDITION
  kUnsupported,         // UNIMPLEMENTED: a back end declines a node
  kCancelled,           // CANCELLED
  kDeadlineExceeded,    // DEADLINE_EXCEEDED
  kInternal,            // INTERNAL: always our bug
};

absl::Status MakeError(Reason reason, std::string_view message);

template <typename... Args>
absl::Status Error(Reason reason, fmt::format_string<Args...> format, Args&&... args) {
  return MakeError(reason, fmt::format(format, std::forward<Args>(args)...));
}

bool HasReason(const absl::Status& status, Reason reason);

// Puts "context: " before the message, and keeps the code and the details.
absl::Status WithContext(const absl::Status& status, std::string_view context);

// Details are facts for programs to branch on: "reason", "node", "op" and "attribute".
absl::Status WithDetail(absl::Status status, std::string_view key, std::string_view value);
std::map<std::string, std::string> Details(const absl::Status& status);

}  // namespace opserve

#define RETURN_IF_ERROR(expression)                                    \
  do {                                                                 \
    if (absl::Status error_ = (expression); !error_.ok()) [[unlikely]] \
      return error_;                                                   \
  } while (false)

#define OPSERVE_JOIN_TOKENS(a, b) a##b
#define OPSERVE_JOIN(a, b) OPSERVE_JOIN_TOKENS(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ASSIGN_OR_RETURN(target, ...)                           \
  auto OPSERVE_JOIN(result_, __LINE__) = (__VA_ARGS__);         \
  if (!OPSERVE_JOIN(result_, __LINE__).ok()) [[unlikely]]       \
    return std::move(OPSERVE_JOIN(result_, __LINE__)).status(); \
  target = *std::move(OPSERVE_JOIN(result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
