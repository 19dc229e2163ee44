// A tensor's elements as a JSON array, from and to the protocol's raw bytes.
#pragma once

#include <string>
#include <string_view>

#include "kernels/core/dtype.h"
#include "server/http/json.h"

namespace opserve::http {

// `data` is flat or nested. `what` names the tensor, for errors.
absl::StatusOr<std::string> ReadElements(const Json& data, DType dtype, std::string_view what);

// Appends a flat array. As Triton does, it writes NaN and the infinities as bare words.
void WriteElements(std::string_view raw, DType dtype, std::string& text);

// The same for BYTES, where a 4-byte length comes before each string.
void WriteStrings(std::string_view raw, std::string& text);

}  // namespace opserve::http
