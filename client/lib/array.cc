#include "opserve/array.h"

#include "client/lib/bridge.h"
#include "client/lib/staged_files.h"
#include "kernels/core/npy.h"

namespace opserve::client {

using internal::Check;
using internal::FromCore;
using internal::Throw;
using internal::ToCore;
using internal::Unwrap;

std::string ToString(const TensorType& type) { return format_as(ToCore(type)); }

Array::Array(TensorType type, std::span<const std::byte> bytes, std::shared_ptr<const void> owner)
    : type_(std::move(type)), bytes_(bytes), owner_(std::move(owner)) {
  const opserve::TensorType core = ToCore(type_);
  Check(ValidateType(core));
  if (core.byte_size() != std::ssize(bytes)) {
    Throw(Reason::kShapeMismatch, "{} needs {} values in {} bytes, got {} bytes", core,
          core.element_count(), core.byte_size(), bytes.size());
  }
}

Array Array::FromDoubles(const TensorType& type, const std::vector<double>& values) {
  Check(ValidateType(ToCore(type)));
  return FromCore(Unwrap(opserve::Tensor::FromValues(ToCore(type), values)));
}

Array Array::Load(const std::filesystem::path& path) { return FromCore(Unwrap(ReadNpyFile(path))); }

void Array::Save(const std::filesystem::path& path) const {
  internal::StagedFiles files;
  files.Add(path, *this);
  files.Commit();
}

std::vector<double> Array::ToDoubles() const {
  return VisitDType(ToCore(type_).dtype, [&]<typename T>(std::type_identity<T>) {
    const std::span values(reinterpret_cast<const T*>(bytes_.data()), bytes_.size() / sizeof(T));
    return std::vector<double>(values.begin(), values.end());
  });
}

void Array::RequireDType(DType dtype) const {
  if (dtype == type_.dtype) return;
  Throw(Reason::kDtypeMismatch, "the array is {}, not {}", ToCore(type_), ToCore({dtype}).dtype);
}

}  // namespace opserve::client
