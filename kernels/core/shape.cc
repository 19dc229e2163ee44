#include "kernels/core/shape.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>

#include "kernels/core/any_rank.h"

namespace opserve {
namespace {

// Far above any memory, and low enough that sums and small multiples of sizes cannot overflow.
constexpr int64_t kMaxElements = int64_t{1} << 48;

}  // namespace

bool MayEqual(absl::Span<const int64_t> a, absl::Span<const int64_t> b) {
  return std::ranges::equal(a, b, [](int64_t x, int64_t y) { return MayEqual(x, y); });
}

int64_t Product(absl::Span<const int64_t> sizes) {
  // Unsigned, so that an empty result has no elements even before its other sizes are validated.
  return static_cast<int64_t>(
      std::accumulate(sizes.begin(), sizes.end(), uint64_t{1}, std::multiplies<uint64_t>()));
}

std::optional<Dims> BroadcastShapes(const Dims& a, const Dims& b) {
  if (a.size() < b.size()) return BroadcastShapes(b, a);
  Dims result = a;
  for (size_t i = 0; i < b.size(); ++i) {
    int64_t& size = result[a.size() - b.size() + i];
    if (size == 1 || (size == kDynamic && b[i] != 1)) {
      size = b[i];
    } else if (b[i] != 1 && !MayEqual(size, b[i])) {
      return std::nullopt;
    }
  }
  return result;
}

TensorType TensorType::WithDim(int64_t axis, int64_t size) const {
  TensorType result = *this;
  result.shape[axis < 0 ? axis + rank() : axis] = size;
  return result;
}

TensorType TensorType::AsReal() const {
  TensorType real = WithDType(PartOf(dtype));
  if (IsComplex(dtype)) real.shape.push_back(2);
  return real;
}

std::string format_as(const TensorType& type) {
  return fmt::format("{}[{}]", type.dtype, fmt::join(type.shape, ","));
}

std::string FormatBytes(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  static constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  const int power = (std::bit_width(static_cast<uint64_t>(bytes)) - 1) / 10;
  return fmt::format("{:.4g} {}", std::ldexp(bytes, -10 * power), kUnits[power - 1]);
}

absl::Status ValidateType(const TensorType& type, Sizes sizes) {
  if (type.rank() > kMaxRank) {
    return Error(Reason::kShapeMismatch, "the rank is {}, and the fixed limit is {}", type.rank(),
                 kMaxRank);
  }
  const int64_t lowest = sizes == Sizes::kStatic ? 0 : kDynamic;
  if (std::ranges::any_of(type.shape, [&](int64_t size) { return size < lowest; })) {
    return Error(Reason::kShapeMismatch, "{} has a negative size", type);
  }
  return CheckSizeFits(type);
}

absl::Status CheckSizeFits(const TensorType& type) {
  // Sizes of 0 are passed over, so that the strides of an empty tensor fit too.
  int64_t count = 1;
  for (const int64_t size : type.shape) {
    if (size > 0 && (__builtin_mul_overflow(count, size, &count) || count > kMaxElements)) {
      return Error(Reason::kSizeOverflow,
                   "the size of {} overflows: a tensor holds at most 2^48 elements, a fixed limit",
                   type);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<TensorType> ParseType(std::string_view dtype, Dims shape, Sizes sizes) {
  const std::optional<DType> parsed = DTypeNamed(dtype);
  if (!parsed) {
    return Error(Reason::kDtypeMismatch, "dtype must be one of {}, got {:?}",
                 fmt::join(kAllDTypes, ", "), dtype);
  }
  TensorType type{*parsed, std::move(shape)};
  if (sizes == Sizes::kMayBeDynamic && HasAnyRank(type.shape)) return type;
  RETURN_IF_ERROR(ValidateType(type, sizes));
  return type;
}

size_t Erase(Dims& items, int64_t value) {
  return EraseIf(items, [&](int64_t item) { return item == value; });
}

}  // namespace opserve
