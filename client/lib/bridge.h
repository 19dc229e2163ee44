// Between the public API, which throws Error, and kernels/core, which returns absl::Status.
// Several names exist on both sides; here, those of kernels/core are written with `opserve::`.
#pragma once

#include <string_view>
#include <utility>

#include "kernels/core/network_spec.h"
#include "kernels/core/tensor.h"
#include "opserve/array.h"
#include "opserve/error.h"
#include "opserve/network.h"

namespace opserve::client::internal {

[[noreturn]] void Throw(const absl::Status& status);

template <typename... Args>
[[noreturn]] void Throw(Reason reason, fmt::format_string<Args...> format, Args&&... args) {
  Throw(opserve::Error(reason, format, std::forward<Args>(args)...));
}

inline void Check(const absl::Status& status) {
  if (!status.ok()) Throw(status);
}

template <typename T>
T Unwrap(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

absl::Status ToStatus(const Error& error);

// Calls `work`, and puts "context: " before the message of an Error that it throws.
template <typename Work>
auto InContext(std::string_view context, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    Throw(WithContext(ToStatus(error), context));
  }
}

opserve::TensorType ToCore(const TensorType& type);
TensorType FromCore(const opserve::TensorType& type);

// Shares the memory of a host tensor.
Array FromCore(const opserve::Tensor& tensor);

Node FromCore(const NodeSpec& spec);

}  // namespace opserve::client::internal
