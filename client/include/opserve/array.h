// Tensors in the caller's memory, and their types.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "opserve/api.h"

namespace opserve::client {

enum class DType : uint8_t {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
};

// The dtype of a C++ type. The 16-bit floats have none: they convert from and to doubles or bytes.
template <typename T>
constexpr DType DTypeOf() {
  using enum DType;
  constexpr size_t kWidth = sizeof(T);
  constexpr bool kIsComplex =
      std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>;
  static_assert(kIsComplex || (std::is_arithmetic_v<T> && kWidth <= 8), "no dtype holds this type");
  if (kIsComplex) return kWidth == 8 ? kComplex64 : kComplex128;
  if (std::is_same_v<T, bool>) return kBool;
  if (std::is_floating_point_v<T>)
    return kWidth == 2 ? kFloat16 : kWidth == 4 ? kFloat32 : kFloat64;
  if (kWidth == 1) return std::is_signed_v<T> ? kInt8 : kUint8;
  if (kWidth == 2) return std::is_signed_v<T> ? kInt16 : kUint16;
  if (kWidth == 4) return std::is_signed_v<T> ? kInt32 : kUint32;
  return std::is_signed_v<T> ? kInt64 : kUint64;
}

// Empty for a scalar.
using Shape = std::vector<int64_t>;

// In the type of a network's input or output, a size that may differ from run to run.
inline constexpr int64_t kDynamic = -1;

struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape = {};

  bool operator==(const TensorType&) const = default;
};

// "float32[2,3]"
OPSERVE_API std::string ToString(const TensorType& type);

// Immutable, row-major values. Copies are cheap and share them.
class OPSERVE_API Array {
 public:
  // Takes over `values`.
  template <typename T>
    requires(!std::is_same_v<T, bool>)
  Array(Shape shape, std::vector<T> values)
      : Array(std::move(shape), std::make_shared<const std::vector<T>>(std::move(values))) {}

  // Refers to `bytes` without copying them. They are aligned for the dtype, and stay as they are
  // until the last copy of the array lets go of `owner`.
  Array(TensorType type, std::span<const std::byte> bytes, std::shared_ptr<const void> owner);

  // Rounds to a float dtype. Any other dtype takes only values that it holds exactly. Here and in
  // ToDoubles, a complex number is two values: its real part and then its imaginary part.
  static Array FromDoubles(const TensorType& type, const std::vector<double>& values);

  // NumPy's .npy files. NumPy has no bfloat16, so that is saved as float32.
  static Array Load(const std::filesystem::path& path);
  void Save(const std::filesystem::path& path) const;

  const TensorType& type() const { return type_; }
  std::span<const std::byte> bytes() const { return bytes_; }

  // A view, valid while this array or a copy lives. Throws unless T is the dtype.
  template <typename T>
  std::span<const T> values() const& {
    RequireDType(DTypeOf<T>());
    return {reinterpret_cast<const T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }
  template <typename T>
  void values() const&& = delete;  // The view would outlive the array.

  std::vector<double> ToDoubles() const;

 private:
  template <typename T>
  Array(Shape shape, const std::shared_ptr<const std::vector<T>>& values)
      : Array({DTypeOf<T>(), std::move(shape)}, std::as_bytes(std::span(*values)), values) {}

  void RequireDType(DType dtype) const;

  TensorType type_;
  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
};

}  // namespace opserve::client
