#include "kernels/core/tensor.h"

#include <algorithm>
#include <cmath>

namespace opserve {

absl::StatusOr<Tensor> Tensor::Allocate(TensorType type, Device& device) {
  ASSIGN_OR_RETURN(std::shared_ptr<Buffer> buffer, device.Allocate(type.byte_size()));
  return Tensor(std::move(type), std::move(buffer));
}

absl::StatusOr<Tensor> Tensor::AllocateFrom(Device::Reservation& reserved, TensorType type) {
  reserved.ShrinkTo(reserved.bytes() - type.byte_size());
  return Allocate(std::move(type), reserved.device());
}

absl::StatusOr<Tensor> Tensor::FromValues(TensorType type, std::span<const double> values,
                                          Device& host) {
  if (const int64_t count = type.AsReal().element_count(); std::ssize(values) != count) {
    return Error(Reason::kShapeMismatch, "{} needs {} values{}, got {}", type, count,
                 IsComplex(type.dtype) ? ", real and imaginary parts in turn" : "", values.size());
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (!IsRepresentable(values[i], type.dtype)) {
      return Error(Reason::kDtypeMismatch, "value {} is {}, which {} cannot hold", i, values[i],
                   type.dtype);
    }
  }
  ASSIGN_OR_RETURN(Tensor tensor, Allocate(std::move(type), host));
  VisitDType(tensor.dtype(), [&]<typename T>(std::type_identity<T>) {
    std::ranges::transform(values, tensor.AsReal().elements<T>().begin(),
                           [](double value) { return static_cast<T>(value); });
  });
  return tensor;
}

std::vector<double> Tensor::ToValues() const {
  return VisitDType(dtype(), [&]<typename T>(std::type_identity<T>) {
    const std::span<const T> all = AsReal().elements<const T>();
    return std::vector<double>(all.begin(), all.end());
  });
}

absl::StatusOr<Tensor> Tensor::WithContents() const {
  ASSIGN_OR_RETURN(Buffer::Shared contents, Buffer::Contents(buffer_));
  return Tensor(type_, std::move(contents));
}

absl::StatusOr<Tensor> Tensor::To(Device& target) const {
  ASSIGN_OR_RETURN(std::shared_ptr<const Buffer> moved, MoveTo(target, buffer_));
  return Tensor(type_, std::move(moved));
}

absl::StatusOr<std::shared_ptr<const Buffer>> MoveTo(Device& target,
                                                     std::shared_ptr<const Buffer> buffer) {
  Device& source = buffer->device();
  if (&source == &target || (source.is_host() && target.is_host())) return buffer;
  ASSIGN_OR_RETURN(std::shared_ptr<const Buffer> copy, target.Allocate(buffer->size()));
  RETURN_IF_ERROR(source.is_host() ? target.Upload(buffer->data(), copy->data(), buffer->size())
                                   : source.Download(buffer->data(), copy->data(), buffer->size()));
  return copy;
}

std::vector<double> ValuesOfReals(DType dtype, std::span<const double> reals) {
  const size_t parts = IsComplex(dtype) ? 2 : 1;
  std::vector<double> values(parts * reals.size());
  for (size_t i = 0; i < reals.size(); ++i) values[parts * i] = reals[i];
  return values;
}

bool IsRepresentable(double value, DType dtype) {
  if (IsInexact(dtype)) return true;
  if (dtype == DType::kBool) return value == 0 || value == 1;
  const bool is_signed = IsSignedInteger(dtype);
  const double end = std::ldexp(1.0, static_cast<int>(8 * ByteSize(dtype)) - is_signed);
  return value == std::trunc(value) && value >= (is_signed ? -end : 0) && value < end;
}

}  // namespace opserve
