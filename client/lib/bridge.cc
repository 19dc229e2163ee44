#include "client/lib/bridge.h"

namespace opserve::client::internal {

// The two enums list the dtypes in one order.
static_assert(static_cast<size_t>(DType::kFloat64) + 1 == kAllDTypes.size());
static_assert(static_cast<int>(Code::kUnauthenticated) ==
              static_cast<int>(absl::StatusCode::kUnauthenticated));

void Throw(const absl::Status& status) {
  const auto details = Details(status);
  throw Error(static_cast<Code>(status.code()), std::string(status.message()),
              {details.begin(), details.end()});
}

absl::Status ToStatus(const Error& error) {
  absl::Status status(static_cast<absl::StatusCode>(error.code()), error.what());
  for (const auto& [key, value] : error.details()) status = WithDetail(status, key, value);
  return status;
}

opserve::TensorType ToCore(const TensorType& type) {
  return {static_cast<opserve::DType>(type.dtype), type.shape};
}

TensorType FromCore(const opserve::TensorType& type) {
  return {static_cast<DType>(type.dtype), type.shape};
}

Array FromCore(const opserve::Tensor& tensor) {
  return {FromCore(tensor.type()), std::span(tensor.data(), tensor.type().byte_size()),
          tensor.buffer()};
}

}  // namespace opserve::client::internal
