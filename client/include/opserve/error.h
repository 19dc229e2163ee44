// Every failure of the library or the server is thrown as an Error.
#pragma once

#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "opserve/api.h"

namespace opserve::client {

// gRPC's status codes, with its numbers.
enum class Code {
  kCancelled = 1,
  kUnknown,
  kInvalidArgument,
  kDeadlineExceeded,
  kNotFound,
  kAlreadyExists,
  kPermissionDenied,
  kResourceExhausted,
  kFailedPrecondition,
  kAborted,
  kOutOfRange,
  kUnimplemented,
  kInternal,
  kUnavailable,
  kDataLoss,
  kUnauthenticated,
};

// "INVALID_ARGUMENT"
OPSERVE_API std::string ToString(Code code);

// what() is for people, and may be reworded. Programs branch on code() and reason().
class OPSERVE_API Error : public std::runtime_error {
 public:
  using Details = std::map<std::string, std::string, std::less<>>;

  Error(Code code, const std::string& message, Details details = {});

  Code code() const { return code_; }
  const Details& details() const { return *details_; }

  // A stable name for the cause, such as "SHAPE_MISMATCH".
  std::string reason() const { return Detail("reason"); }
  // What lies behind SERVER_UNREACHABLE, such as "CONNECTION_LOST" or "UNTRUSTED_CERTIFICATE".
  std::string cause() const { return Detail("cause"); }
  // Where the fault lies. Each is empty if it does not apply.
  std::string node() const { return Detail("node"); }
  std::string op() const { return Detail("op"); }
  std::string attribute() const { return Detail("attribute"); }

 private:
  std::string Detail(std::string_view key) const;

  Code code_;
  std::shared_ptr<const Details> details_;  // Shared, so that a copy cannot throw.
};

}  // namespace opserve::client
