// A dense, row-major tensor on one device. Copies share the buffer.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernels/core/device.h"
#include "kernels/core/shape.h"

namespace opserve {

class Tensor {
 public:
  Tensor(TensorType type, std::shared_ptr<const Buffer> buffer)
      : type_(std::move(type)), buffer_(std::move(buffer)) {}

  // Uninitialised. The caller fills it before sharing it. `type` has been validated.
  static absl::StatusOr<Tensor> Allocate(TensorType type, Device& device = UnmeteredHost());
  // The same, with memory that was reserved for it. `reserved` shrinks by that much.
  static absl::StatusOr<Tensor> AllocateFrom(Device::Reservation& reserved, TensorType type);

  // A host tensor of `values` rounded to the dtype. An integer dtype takes only whole numbers in
  // its range, and bool only 0 and 1. A complex element takes two values, as ToValues gives.
  static absl::StatusOr<Tensor> FromValues(TensorType type, std::span<const double> values,
                                           Device& host = UnmeteredHost());

  const TensorType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Dims& shape() const { return type_.shape; }
  Device& device() const { return buffer_->device(); }
  const std::shared_ptr<const Buffer>& buffer() const { return buffer_; }
  std::byte* data() const { return buffer_->data(); }

  Tensor AsReal() const { return {type_.AsReal(), buffer_}; }

  // For host tensors.
  template <typename T>
  std::span<T> elements() const {
    return {reinterpret_cast<T*>(data()), static_cast<size_t>(type_.element_count())};
  }
  std::vector<double> ToValues() const;

  // This tensor, unless its buffer is a stand-in, whose elements cannot be read directly.
  absl::StatusOr<Tensor> WithContents() const;

  // This tensor if it is already there, else a copy. One of the two devices is a host.
  absl::StatusOr<Tensor> To(Device& target) const;

 private:
  TensorType type_;
  std::shared_ptr<const Buffer> buffer_;
};

// `buffer` itself if `target` can use it as it is, else a copy there.
absl::StatusOr<std::shared_ptr<const Buffer>> MoveTo(Device& target,
                                                     std::shared_ptr<const Buffer> buffer);

// The values of a tensor of `dtype` that holds these real numbers.
std::vector<double> ValuesOfReals(DType dtype, std::span<const double> reals);

// Whether `value` can be stored in `dtype` with no more than rounding.
bool IsRepresentable(double value, DType dtype);

}  // namespace opserve
