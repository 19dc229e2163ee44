#include "kernels/engine/rows.h"

#include <algorithm>

namespace opserve {
namespace {

// The deleter of a buffer from AppendRows, which is how such a buffer is told from others. Tensors
// share its first bytes, and only the longest of them may append in place.
struct Block {
  void operator()(const Buffer* /*buffer*/) { owned.reset(); }

  Buffer::Shared owned;
  int64_t used = 0;
};

absl::Status CopyBytes(const Tensor& from, int64_t offset, int64_t bytes, std::byte* to) {
  return bytes == 0 ? absl::OkStatus() : from.device().Download(from.data() + offset, to, bytes);
}

absl::StatusOr<TensorType> JoinedType(const TensorType& head, const TensorType& tail) {
  if (head.dtype != tail.dtype) {
    return Error(Reason::kDtypeMismatch, "the inputs must have one dtype, got {} and {}", head,
                 tail);
  }
  if (head.rank() == 0 || tail.rank() == 0 || head.WithDim(0, 0) != tail.WithDim(0, 0)) {
    return Error(Reason::kShapeMismatch,
                 "the shapes must have an axis 0, and may differ only there, got {} and {}", head,
                 tail);
  }
  TensorType joined = head.WithDim(0, head.dim(0) + tail.dim(0));
  RETURN_IF_ERROR(ValidateType(joined));
  return joined;
}

}  // namespace

absl::StatusOr<Tensor> AppendRows(const Tensor& head, const Tensor& tail, int64_t appends_left,
                                  Device& host) {
  ASSIGN_OR_RETURN(TensorType type, JoinedType(head.type(), tail.type()));
  const int64_t used = head.type().byte_size(), added = tail.type().byte_size();
  const int64_t needed = used + added;
  Buffer::Shared buffer = head.buffer();
  if (added == 0) return Tensor(std::move(type), std::move(buffer));

  const Block* block = std::get_deleter<Block>(buffer);
  if (block == nullptr || block->used != used || buffer->size() < needed) {
    const int64_t spare = std::min(appends_left, needed / added) * added;
    ASSIGN_OR_RETURN(const Buffer::Shared larger, host.Allocate(needed + spare));
    RETURN_IF_ERROR(CopyBytes(head, 0, used, larger->data()));
    buffer = Buffer::Shared(larger.get(), Block{larger});
  }
  RETURN_IF_ERROR(CopyBytes(tail, 0, added, buffer->data() + used));
  std::get_deleter<Block>(buffer)->used = needed;
  return Tensor(std::move(type), std::move(buffer));
}

absl::StatusOr<Tensor> Trimmed(Tensor tensor) {
  const Block* block = std::get_deleter<Block>(tensor.buffer());
  if (block == nullptr) return tensor;
  const int64_t bytes = tensor.type().byte_size();
  if (block->owned->size() == bytes) return Tensor(tensor.type(), block->owned);
  ASSIGN_OR_RETURN(Tensor exact, Tensor::Allocate(tensor.type(), tensor.device()));
  RETURN_IF_ERROR(CopyBytes(tensor, 0, bytes, exact.data()));
  return exact;
}

absl::StatusOr<Tensor> PickRows(const Tensor& data, const Tensor& indices, Device& host) {
  if (indices.dtype() != DType::kInt32 && indices.dtype() != DType::kInt64) {
    return Error(Reason::kDtypeMismatch, "indices must be int32 or int64, got {}", indices.type());
  }
  if (data.shape().empty()) {
    return Error(Reason::kShapeMismatch, "data must have an axis 0, got {}", data.type());
  }
  TensorType type{data.dtype(), indices.shape()};
  type.shape.insert(type.shape.end(), data.shape().begin() + 1, data.shape().end());
  RETURN_IF_ERROR(ValidateType(type));
  ASSIGN_OR_RETURN(Tensor picked, Tensor::Allocate(std::move(type), host));
  ASSIGN_OR_RETURN(const Tensor positions, indices.To(host));

  const int64_t size = data.shape()[0], row_bytes = data.type().WithDim(0, 1).byte_size();
  const int64_t count = indices.type().element_count();
  const auto index_at = [&, is_wide = indices.dtype() == DType::kInt64](int64_t i) -> int64_t {
    return is_wide ? reinterpret_cast<const int64_t*>(positions.data())[i]
                   : reinterpret_cast<const int32_t*>(positions.data())[i];
  };
  for (int64_t i = 0, run = 0; i < count; i += run) {
    const int64_t index = index_at(i);
    if (index < -size || index >= size) {
      return Error(Reason::kIndexOutOfRange, "indices must be in [{}, {}), got {}", -size, size,
                   index);
    }
    const int64_t row = index < 0 ? index + size : index;
    run = 1;
    while (i + run < count && row + run < size && index_at(i + run) == row + run) ++run;
    RETURN_IF_ERROR(
        CopyBytes(data, row * row_bytes, run * row_bytes, picked.data() + i * row_bytes));
  }
  return picked;
}

}  // namespace opserve
