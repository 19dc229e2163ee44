// The element types. This header needs only the standard library.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

namespace opserve {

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
  // A real part and then an imaginary one, each a float32 or a float64. No kernel sees these.
  kComplex64,
  kComplex128,
};

inline constexpr std::array kRealDTypes = {
    DType::kBool,     DType::kInt8,    DType::kInt16,  DType::kInt32,  DType::kInt64,
    DType::kUint8,    DType::kUint16,  DType::kUint32, DType::kUint64, DType::kFloat16,
    DType::kBFloat16, DType::kFloat32, DType::kFloat64};

inline constexpr auto kAllDTypes = [] {
  std::array<DType, kRealDTypes.size() + 2> all{};
  for (size_t i = 0; i < all.size(); ++i) all[i] = static_cast<DType>(i);
  return all;
}();

constexpr bool IsComplex(DType dtype) { return dtype >= DType::kComplex64; }

// Of the parts of a complex number. Any other dtype is its own.
constexpr DType PartOf(DType dtype) {
  if (!IsComplex(dtype)) return dtype;
  return dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
}

// The narrowest complex dtype whose parts hold a float, or a complex number's.
constexpr DType ComplexOf(DType dtype) {
  return PartOf(dtype) == DType::kFloat64 ? DType::kComplex128 : DType::kComplex64;
}

// The compiler's own types: their conversions round to nearest even and keep subnormals.
using Float16 = _Float16;
using BFloat16 = __bf16;

// Calls `visitor(std::type_identity<T>{})` with the C++ type of an element, or of its parts.
template <typename Visitor>
constexpr decltype(auto) VisitDType(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    case DType::kBool: return visitor(std::type_identity<bool>{});
    case DType::kInt8: return visitor(std::type_identity<int8_t>{});
    case DType::kInt16: return visitor(std::type_identity<int16_t>{});
    case DType::kInt32: return visitor(std::type_identity<int32_t>{});
    case DType::kInt64: return visitor(std::type_identity<int64_t>{});
    case DType::kUint8: return visitor(std::type_identity<uint8_t>{});
    case DType::kUint16: return visitor(std::type_identity<uint16_t>{});
    case DType::kUint32: return visitor(std::type_identity<uint32_t>{});
    case DType::kUint64: return visitor(std::type_identity<uint64_t>{});
    case DType::kFloat16: return visitor(std::type_identity<Float16>{});
    case DType::kBFloat16: return visitor(std::type_identity<BFloat16>{});
    case DType::kFloat32:
    case DType::kComplex64: return visitor(std::type_identity<float>{});
    case DType::kFloat64:
    case DType::kComplex128: break;
  }
  return visitor(std::type_identity<double>{});
}

constexpr int64_t ByteSize(DType dtype) {
  return (IsComplex(dtype) ? 2 : 1) *
         VisitDType(dtype, []<typename T>(std::type_identity<T>) { return int64_t{sizeof(T)}; });
}

// A float or a complex number.
constexpr bool IsInexact(DType dtype) { return dtype >= DType::kFloat16; }
constexpr bool IsFloat(DType dtype) { return IsInexact(dtype) && !IsComplex(dtype); }
constexpr bool IsFloat16Bit(DType dtype) { return IsFloat(dtype) && ByteSize(dtype) == 2; }
constexpr bool IsInteger(DType dtype) { return dtype != DType::kBool && !IsInexact(dtype); }
constexpr bool IsSignedInteger(DType dtype) { return IsInteger(dtype) && dtype < DType::kUint8; }

// The type in which sums of `dtype` values are kept.
constexpr DType AccumulatorOf(DType dtype) { return IsFloat16Bit(dtype) ? DType::kFloat32 : dtype; }

// "float32", as workload files and requests spell it.
std::string_view NameOf(DType dtype);
std::optional<DType> DTypeNamed(std::string_view name);

inline std::string_view format_as(DType dtype) { return NameOf(dtype); }

}  // namespace opserve
