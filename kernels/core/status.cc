#include "kernels/core/status.h"

#include <absl/strings/cord.h>

namespace opserve {
namespace {

struct ReasonInfo {
  std::string_view name;
  absl::StatusCode code;
};

ReasonInfo InfoOf(Reason reason) {
  using enum Reason;
  using Code = absl::StatusCode;
  switch (reason) {
    case kInvalidRequest: return {"INVALID_REQUEST", Code::kInvalidArgument};
    case kInvalidFile: return {"INVALID_FILE", Code::kInvalidArgument};
    case kInvalidNetwork: return {"INVALID_NETWORK", Code::kInvalidArgument};
    case kInvalidAttribute: return {"INVALID_ATTRIBUTE", Code::kInvalidArgument};
    case kInvalidVmap: return {"INVALID_VMAP", Code::kInvalidArgument};
    case kUnknownOp: return {"UNKNOWN_OP", Code::kInvalidArgument};
    case kShapeMismatch: return {"SHAPE_MISMATCH", Code::kInvalidArgument};
    case kDtypeMismatch: return {"DTYPE_MISMATCH", Code::kInvalidArgument};
    case kIndexOutOfRange: return {"INDEX_OUT_OF_RANGE", Code::kInvalidArgument};
    case kSizeOverflow: return {"SIZE_OVERFLOW", Code::kInvalidArgument};
    case kSessionExpired: return {"SESSION_EXPIRED", Code::kNotFound};
    case kTensorNotFound: return {"TENSOR_NOT_FOUND", Code::kNotFound};
    case kNetworkNotFound: return {"NETWORK_NOT_FOUND", Code::kNotFound};
    case kLimitExceeded: return {"LIMIT_EXCEEDED", Code::kResourceExhausted};
    case kOutOfMemory: return {"OUT_OF_MEMORY", Code::kResourceExhausted};
    case kQuotaExceeded: return {"QUOTA_EXCEEDED", Code::kResourceExhausted};
    case kQueueFull: return {"QUEUE_FULL", Code::kResourceExhausted};
    case kQueueTimeout: return {"QUEUE_TIMEOUT", Code::kUnavailable};
    case kShuttingDown: return {"SHUTTING_DOWN", Code::kUnavailable};
    case kUnauthenticated: return {"UNAUTHENTICATED", Code::kUnauthenticated};
    case kPermissionDenied: return {"PERMISSION_DENIED", Code::kPermissionDenied};
    case kBackendUnavailable: return {"BACKEND_UNAVAILABLE", Code::kFailedPrecondition};
    case kUnsupported: return {"UNSUPPORTED", Code::kUnimplemented};
    case kDeviceLost: return {"DEVICE_LOST", Code::kUnavailable};
    case kCancelled: return {"CANCELLED", Code::kCancelled};
    case kDeadlineExceeded: return {"DEADLINE_EXCEEDED", Code::kDeadlineExceeded};
    case kInternal: break;
  }
  return {"INTERNAL", Code::kInternal};
}

}  // namespace

absl::Status MakeError(Reason reason, std::string_view message) {
  const auto [name, code] = InfoOf(reason);
  return WithDetail(absl::Status(code, message), "reason", name);
}

bool HasReason(const absl::Status& status, Reason reason) {
  const auto found = status.GetPayload("reason");
  return found.has_value() && *found == InfoOf(reason).name;
}

absl::Status WithContext(const absl::Status& status, std::string_view context) {
  absl::Status result(status.code(), fmt::format("{}: {}", context, status.message()));
  status.ForEachPayload(
      [&](std::string_view key, const absl::Cord& value) { result.SetPayload(key, value); });
  return result;
}

absl::Status WithDetail(absl::Status status, std::string_view key, std::string_view value) {
  status.SetPayload(key, absl::Cord(value));
  return status;
}

std::map<std::string, std::string> Details(const absl::Status& status) {
  std::map<std::string, std::string> details;
  status.ForEachPayload(
      [&](std::string_view key, const absl::Cord& value) { details.emplace(key, value); });
  return details;
}

}  // namespace opserve
