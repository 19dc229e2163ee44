#include "kernels/cuda/conv/cudnn_descriptor.h"

#include <array>

namespace opserve::cuda {
namespace {

Reason ReasonFor(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
      status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) {
    return Reason::kOutOfMemory;
  }
  return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED ? Reason::kUnsupported
                                                                     : Reason::kInternal;
}

std::vector<cudnnBackendDescriptor_t> RawOf(const std::vector<Descriptor>& descriptors) {
  std::vector<cudnnBackendDescriptor_t> raw(descriptors.size());
  std::ranges::transform(descriptors, raw.begin(), &Descriptor::get);
  return raw;
}

}  // namespace

absl::Status CudnnStatus(cudnnStatus_t status, std::string_view action) {
  if (status == CUDNN_STATUS_SUCCESS) return absl::OkStatus();
  std::array<char, 512> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size() - 1);
  return Error(ReasonFor(status), "cuDNN could not {}: {} {}", action, cudnnGetErrorString(status),
               detail.data());
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  status_ = CudnnStatus(cudnnBackendCreateDescriptor(type, &owner_->raw), "create a descriptor");
}

Descriptor::Owner::~Owner() {
  if (raw != nullptr) cudnnBackendDestroyDescriptor(raw);
}

Descriptor& Descriptor::Set(Attribute name, const std::vector<Descriptor>& parts) {
  for (const Descriptor& part : parts) {
    status_.Update(part.status_);
    owner_->parts.push_back(part.owner_);
  }
  return Write(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(parts),
               static_cast<const void*>(RawOf(parts).data()));
}

Descriptor& Descriptor::Finalize() {
  if (status_.ok()) status_ = CudnnStatus(cudnnBackendFinalize(get()), "finalize a descriptor");
  return *this;
}

absl::StatusOr<std::vector<Descriptor>> Descriptor::GetParts(Attribute name,
                                                             cudnnBackendDescriptorType_t type,
                                                             int64_t limit) const {
  std::vector<Descriptor> parts;
  for (int64_t i = 0; i < limit; ++i) {
    Descriptor& part = parts.emplace_back(type);
    RETURN_IF_ERROR(part.status_);
    part.owner_->parts.push_back(owner_);  // It may refer to what this one refers to.
  }
  if (parts.empty()) return parts;
  ASSIGN_OR_RETURN(const int64_t count, Read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, limit,
                                             static_cast<void*>(RawOf(parts).data())));
  parts.erase(parts.begin() + std::min(count, limit), parts.end());
  return parts;
}

Descriptor& Descriptor::Write(Attribute name, cudnnBackendAttributeType_t type, int64_t count,
                              const void* values) {
  if (status_.ok()) {
    status_ =
        CudnnStatus(cudnnBackendSetAttribute(get(), name, type, count, values), "set an attribute");
  }
  return *this;
}

absl::StatusOr<int64_t> Descriptor::Read(Attribute name, cudnnBackendAttributeType_t type,
                                         int64_t limit, void* values) const {
  RETURN_IF_ERROR(status_);
  int64_t count = 0;
  RETURN_IF_ERROR(CudnnStatus(cudnnBackendGetAttribute(get(), name, type, limit, &count, values),
                              "read an attribute"));
  return count;
}

}  // namespace opserve::cuda
