#include "opserve/mismatch.h"

#include <cmath>
#include <complex>
#include <limits>

#include "client/lib/bridge.h"

namespace opserve::client {
namespace {

// How far `got` is beyond its tolerance. Not positive if it passes.
template <typename T>
double Excess(T got, T want, const Tolerance& tolerance) {
  if constexpr (std::is_integral_v<T>) {
    // Subtracted as unsigned integers, where doubles would round and signed ones overflow.
    return static_cast<double>(static_cast<uint64_t>(std::max(got, want)) -
                               static_cast<uint64_t>(std::min(got, want)));
  } else {
    const auto a = static_cast<double>(got), b = static_cast<double>(want);
    if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
    if (!std::isfinite(a) || !std::isfinite(b)) return std::numeric_limits<double>::infinity();
    return std::abs(a - b) - (tolerance.atol + tolerance.rtol * std::abs(b));
  }
}

// Finite numbers are compared by their distance in the plane, and others part by part.
template <typename T>
double Excess(std::complex<T> got, std::complex<T> want, const Tolerance& tolerance) {
  const std::complex<double> a = got, b = want;
  if (std::isfinite(std::abs(a) + std::abs(b))) {
    return std::abs(a - b) - (tolerance.atol + tolerance.rtol * std::abs(b));
  }
  return std::max(Excess(a.real(), b.real(), tolerance), Excess(a.imag(), b.imag(), tolerance));
}

template <typename T>
std::string FormatValue(std::complex<T> value) {
  return fmt::format("{}{:+}j", value.real(), value.imag());
}

template <typename T>
std::string FormatValue(T value) {
  if constexpr (std::is_integral_v<T> || sizeof(T) >= sizeof(float)) {
    return fmt::to_string(value);
  } else {
    return fmt::to_string(static_cast<float>(value));
  }
}

Shape Unflatten(int64_t offset, const Shape& shape) {
  Shape index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; offset /= shape[axis]) {
    index[axis] = offset % shape[axis];
  }
  return index;
}

template <typename T>
std::optional<std::string> CompareValues(const Array& got_array, const Array& want_array,
                                         const Tolerance& tolerance) {
  const auto* got = reinterpret_cast<const T*>(got_array.bytes().data());
  const auto* want = reinterpret_cast<const T*>(want_array.bytes().data());
  const int64_t count = Product(got_array.type().shape);
  int64_t off_count = 0, worst = 0;
  double worst_excess = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double excess = Excess(got[i], want[i], tolerance);
    off_count += excess > 0;
    if (excess > worst_excess) {
      worst = i;
      worst_excess = excess;
    }
  }
  if (off_count == 0) return std::nullopt;
  return fmt::format(
      "{} of {} values {} off; worst at index [{}]: got {}, want {}{}", off_count, count,
      off_count == 1 ? "is" : "are", fmt::join(Unflatten(worst, got_array.type().shape), ","),
      FormatValue(got[worst]), FormatValue(want[worst]),
      std::is_integral_v<T> ? ""
                            : fmt::format(" (rtol {}, atol {})", tolerance.rtol, tolerance.atol));
}

}  // namespace

std::optional<std::string> FindMismatch(const TensorType& got, const TensorType& want) {
  if (got == want) return std::nullopt;
  return fmt::format("wrong {}: got {}, want {}", got.dtype == want.dtype ? "shape" : "dtype",
                     ToString(got), ToString(want));
}

std::optional<std::string> FindMismatch(const Array& got, const Array& want,
                                        const Tolerance& tolerance) {
  if (auto mismatch = FindMismatch(got.type(), want.type())) return mismatch;
  if (got.type().dtype == DType::kComplex64) {
    return CompareValues<std::complex<float>>(got, want, tolerance);
  }
  if (got.type().dtype == DType::kComplex128) {
    return CompareValues<std::complex<double>>(got, want, tolerance);
  }
  return VisitDType(internal::ToCore(got.type()).dtype, [&]<typename T>(std::type_identity<T>) {
    return CompareValues<T>(got, want, tolerance);
  });
}

}  // namespace opserve::client
