// Moves values to and from the server: in one message if they are few, and else in chunks.
#pragma once

#include "client/lib/session.h"
#include "opserve/tensor.h"

namespace opserve::client::internal {

// The largest tensor that travels inside another message.
inline constexpr size_t kMaxInlineBytes = size_t{4} << 20;

// Each gives the new resident tensor's id and type.
v1::Tensor CreateResident(const CallScope& scope, const Array& array);
v1::Tensor CreateResident(const CallScope& scope, const Init& init);

// `resident` gives the id and the type.
Array DownloadResident(const CallScope& scope, const v1::Tensor& resident);

}  // namespace opserve::client::internal
