// The fewest types that can stand for every dtype. For .cu files.
#pragma once

#include "kernels/cuda/elements.h"

namespace opserve::cuda {

// Calls `visitor(std::type_identity<T>{})` with the unsigned type of an element's size.
template <typename Visitor>
cudaError_t VisitBits(DType dtype, const Visitor& visitor) {
  return VisitWord(ByteSize(dtype), [&]<typename T>(std::type_identity<T> type) {
    if constexpr (std::is_integral_v<T>) return visitor(type);
    return cudaErrorInvalidValue;
  });
}

// The same, but with floats as themselves. Signed integers add and multiply as unsigned ones do.
template <typename Visitor>
cudaError_t VisitNumber(DType dtype, const Visitor& visitor) {
  return IsFloat(dtype) ? VisitFloat(dtype, visitor) : VisitBits(dtype, visitor);
}

}  // namespace opserve::cuda
