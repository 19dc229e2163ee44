// Descriptors of cuDNN's backend API, with ownership and typed attributes.
#pragma once

#include <cudnn.h>

#include <algorithm>
#include <memory>
#include <string_view>
#include <type_traits>
#include <vector>

#include "kernels/core/shape.h"
#include "kernels/core/status.h"

namespace opserve::cuda {

// What cuDNN refuses is kUnsupported. `action` completes "cuDNN could not ...".
absl::Status CudnnStatus(cudnnStatus_t status, std::string_view action);

// Planning with a handle is deprecated in favour of a device's description, but it is what PyTorch
// does, and before cuDNN 9.23 some plans that were made without one fail to execute.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
inline constexpr auto kGraphHandle = CUDNN_ATTR_OPERATIONGRAPH_HANDLE;
inline constexpr auto kPlanHandle = CUDNN_ATTR_EXECUTION_PLAN_HANDLE;
#pragma GCC diagnostic pop

// Copies share the descriptor, which keeps alive those that it refers to. After a failure, its own
// or a part's, every call does nothing, so a whole graph needs one look at `status()`.
class Descriptor {
 public:
  using Attribute = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  const absl::Status& status() const { return status_; }
  cudnnBackendDescriptor_t get() const { return owner_->raw; }

  template <typename T>
  Descriptor& Set(Attribute name, const T& value) {
    return Write(name, TypeOf<T>(), 1, static_cast<const void*>(&value));
  }
  template <typename T>
  Descriptor& Set(Attribute name, const std::vector<T>& values) {
    return Write(name, TypeOf<T>(), std::ssize(values), static_cast<const void*>(values.data()));
  }
  Descriptor& Set(Attribute name, const Dims& values) {
    return Set(name, std::vector(values.begin(), values.end()));
  }
  Descriptor& Set(Attribute name, const Descriptor& part) { return Set(name, std::vector{part}); }
  Descriptor& Set(Attribute name, const std::vector<Descriptor>& parts);
  Descriptor& Finalize();

  // At most `limit` values.
  template <typename T>
  absl::StatusOr<std::vector<T>> Get(Attribute name, int64_t limit) const {
    std::vector<T> values(limit);
    ASSIGN_OR_RETURN(const int64_t count, Read(name, TypeOf<T>(), limit, values.data()));
    values.resize(std::min(count, limit));
    return values;
  }
  absl::StatusOr<std::vector<Descriptor>> GetParts(Attribute name,
                                                   cudnnBackendDescriptorType_t type,
                                                   int64_t limit) const;
  // How many parts GetParts could give.
  absl::StatusOr<int64_t> CountParts(Attribute name) const {
    return Read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
  }

 private:
  template <typename T>
  static constexpr cudnnBackendAttributeType_t TypeOf() {
    using std::is_same_v;
    if constexpr (is_same_v<T, bool>)
      return CUDNN_TYPE_BOOLEAN;
    else if constexpr (is_same_v<T, int32_t>)
      return CUDNN_TYPE_INT32;
    else if constexpr (is_same_v<T, int64_t>)
      return CUDNN_TYPE_INT64;
    else if constexpr (is_same_v<T, float>)
      return CUDNN_TYPE_FLOAT;
    else if constexpr (is_same_v<T, double>)
      return CUDNN_TYPE_DOUBLE;
    else if constexpr (is_same_v<T, const void*>)
      return CUDNN_TYPE_VOID_PTR;
    else if constexpr (is_same_v<T, cudnnHandle_t>)
      return CUDNN_TYPE_HANDLE;
    else if constexpr (is_same_v<T, cudnnDataType_t>)
      return CUDNN_TYPE_DATA_TYPE;
    else if constexpr (is_same_v<T, cudnnConvolutionMode_t>)
      return CUDNN_TYPE_CONVOLUTION_MODE;
    else if constexpr (is_same_v<T, cudnnPointwiseMode_t>)
      return CUDNN_TYPE_POINTWISE_MODE;
    else if constexpr (is_same_v<T, cudnnBackendHeurMode_t>)
      return CUDNN_TYPE_HEUR_MODE;
    else if constexpr (is_same_v<T, cudnnBackendBehaviorNote_t>)
      return CUDNN_TYPE_BEHAVIOR_NOTE;
    else if constexpr (is_same_v<T, cudnnBackendNumericalNote_t>)
      return CUDNN_TYPE_NUMERICAL_NOTE;
    else
      static_assert(false, "not the type of an attribute");
  }

  Descriptor& Write(Attribute name, cudnnBackendAttributeType_t type, int64_t count,
                    const void* values);
  absl::StatusOr<int64_t> Read(Attribute name, cudnnBackendAttributeType_t type, int64_t limit,
                               void* values) const;

  struct Owner {
    ~Owner();

    cudnnBackendDescriptor_t raw = nullptr;
    std::vector<std::shared_ptr<const Owner>> parts;
  };

  absl::Status status_;
  std::shared_ptr<Owner> owner_ = std::make_shared<Owner>();
};

}  // namespace opserve::cuda
