// JSON as the protocol's callers write and read it.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "kernels/core/status.h"

namespace google::protobuf {
class Message;
}

namespace opserve::http {

using Json = nlohmann::json;

// Bytes that are not UTF-8 are replaced.
std::string Dump(const Json& value);

// Unlike Protobuf's own mapping, it keeps fields' names and their zeros, and has 64-bit numbers.
Json ToJson(const google::protobuf::Message& message);

// Says that `what` must be `expected`, and what came in its place.
absl::Status Mismatch(std::string_view what, std::string_view expected, const Json& value);

// A member of an object. A missing one is null.
const Json& Member(const Json& object, std::string_view key);

// These read a member, and take null for an empty or zero one. `what` names the object, for errors.
absl::StatusOr<std::string> StringMember(const Json& object, std::string_view key,
                                         std::string_view what);
absl::StatusOr<uint64_t> SizeMember(const Json& object, std::string_view key,
                                    std::string_view what);
absl::StatusOr<bool> BoolMember(const Json& object, std::string_view key, std::string_view what);
// Null has no items, so it serves as the empty array or object.
absl::StatusOr<const Json*> ArrayMember(const Json& object, std::string_view key,
                                        std::string_view what);
absl::StatusOr<const Json*> ObjectMember(const Json& object, std::string_view key,
                                         std::string_view what);

}  // namespace opserve::http
