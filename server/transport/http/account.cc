#include "server/transport/http/account.h"

#include <algorithm>

namespace opserve::http {

absl::Status Account::Expect(int64_t bytes) {
  return reservation_.GrowTo(Total(heap_bytes_ + bytes, tensor_bytes_));
}

absl::Status Account::Settle(int64_t heap_bytes, int64_t tensor_bytes) {
  RETURN_IF_ERROR(Hold(heap_bytes, tensor_bytes));
  reservation_.ShrinkTo(Total(heap_bytes, tensor_bytes));
  return absl::OkStatus();
}

absl::Status Account::Hold(int64_t heap_bytes, int64_t tensor_bytes) {
  RETURN_IF_ERROR(reservation_.GrowTo(Total(heap_bytes, tensor_bytes)));
  heap_bytes_ = heap_bytes;
  tensor_bytes_ = tensor_bytes;
  return absl::OkStatus();
}

int64_t Account::Total(int64_t heap_bytes, int64_t tensor_bytes) const {
  return heap_bytes + std::min(tensor_bytes, limit_);
}

}  // namespace opserve::http
