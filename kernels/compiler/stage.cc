#include "kernels/compiler/stage.h"

#include "kernels/ir/key.h"

namespace opserve {
namespace {

std::string_view BytesOf(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()),
          static_cast<size_t>(tensor.type().byte_size())};
}

}  // namespace

FrameValue FrameValue::Of(Tensor tensor, bool is_constant) {
  return {tensor.type(), tensor.dtype(), std::move(tensor), is_constant};
}

absl::Status CheckSoleElement(std::string_view name, const TensorType& type, DType dtype) {
  if (type.dtype == dtype && type.element_count() == 1) return absl::OkStatus();
  return Error(type.dtype == dtype ? Reason::kShapeMismatch : Reason::kDtypeMismatch,
               "{} must hold one {} value, got {}", name, dtype, type);
}

void Frame::WriteKey(std::span<const int> reads, KeyWriter& writer) const {
  writer.Write(position, slice_count, answers.size(), reads);
  for (const Tensor& answer : answers) writer.Write(answer.type(), BytesOf(answer));
  for (const int read : reads) {
    const auto found = values.find(read);
    writer.Write(found != values.end());
    if (found == values.end()) continue;
    const FrameValue& value = found->second;
    writer.Write(value.type, value.declared, value.mapped_axis, value.is_constant);
    if (value.is_constant) writer.Write(BytesOf(*value.tensor));
  }
}

}  // namespace opserve
