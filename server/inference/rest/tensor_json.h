// A tensor's elements as a JSON array, from and to the protocol's raw bytes.
#pragma once

#include <memory>
#include <string_view>

#include "kernels/core/dtype.h"
#include "server/transport/http/body.h"
#include "server/transport/http/json_document.h"

namespace opserve::http {

// `data` is flat or nested. `what` names the tensor, for errors.
absl::StatusOr<std::shared_ptr<Buffer>> ReadElements(const Excerpt& data, DType dtype,
                                                     std::string_view what, Device& host);

// Appends a flat array. As Triton does, it writes NaN and the infinities as bare words.
absl::Status WriteElements(std::string_view raw, DType dtype, Body& body, Account& account);

// The same for BYTES, where a 4-byte length comes before each string.
absl::Status WriteStrings(std::string_view raw, Body& body, Account& account);

}  // namespace opserve::http
