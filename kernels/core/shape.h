// Shapes, and the type of a tensor: its dtype and shape.
#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/types/span.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/core/dtype.h"
#include "kernels/core/status.h"

namespace opserve {

// One integer per axis: sizes, strides, paddings or a list of axes. Usual ranks need no allocation,
// which would otherwise be half the cost of a compile.
using Dims = absl::InlinedVector<int64_t, 6>;

// As std::erase_if, which takes only the standard's containers.
template <typename T, size_t kInline, typename Predicate>
size_t EraseIf(absl::InlinedVector<T, kInline>& items, Predicate predicate) {
  const auto removed = std::ranges::remove_if(items, predicate);
  const size_t count = removed.size();
  items.erase(removed.begin(), removed.end());
  return count;
}

size_t Erase(Dims& items, int64_t value);

// A size that a network's declaration leaves to each run.
inline constexpr int64_t kDynamic = -1;

// The highest rank of a tensor that a caller sends or receives. Values inside a plan may have more.
inline constexpr int kMaxRank = 16;

constexpr bool MayEqual(int64_t a, int64_t b) { return a == b || a == kDynamic || b == kDynamic; }
bool MayEqual(absl::Span<const int64_t> a, absl::Span<const int64_t> b);

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t multiple) { return CeilDiv(a, multiple) * multiple; }

// For the sizes of a validated type, whose product cannot overflow.
int64_t Product(absl::Span<const int64_t> sizes);

// NumPy's rule, on sizes that may be dynamic. Empty if the shapes do not broadcast.
std::optional<Dims> BroadcastShapes(const Dims& a, const Dims& b);

// 0, 1, ..., count - 1
inline Dims Iota(int count) {
  Dims axes(count);
  for (int i = 0; i < count; ++i) axes[i] = i;
  return axes;
}

struct TensorType {
  DType dtype = DType::kFloat32;
  Dims shape;

  int rank() const { return static_cast<int>(shape.size()); }
  // A negative axis counts from the end.
  int64_t dim(int64_t axis) const { return shape[axis < 0 ? axis + rank() : axis]; }
  // These two need static sizes.
  int64_t element_count() const { return Product(shape); }
  int64_t byte_size() const { return element_count() * ByteSize(dtype); }

  TensorType WithDim(int64_t axis, int64_t size) const;
  TensorType WithDType(DType other) const { return {other, shape}; }
  // The same memory as real numbers. A complex type gains a last axis of 2, for its parts.
  TensorType AsReal() const;

  bool operator==(const TensorType&) const = default;
};

// "float32[2,3]"
std::string format_as(const TensorType& type);

// "1.5 MiB"
std::string FormatBytes(int64_t bytes);

enum class Sizes { kStatic, kMayBeDynamic };

// Every type that comes from outside passes this first. It checks the rank, and that no size is
// negative and no product of sizes overflows.
absl::Status ValidateType(const TensorType& type, Sizes sizes = Sizes::kStatic);

// The overflow check alone, for values inside a plan.
absl::Status CheckSizeFits(const TensorType& type);

// A validated type from a dtype's name.
absl::StatusOr<TensorType> ParseType(std::string_view dtype, Dims shape,
                                     Sizes sizes = Sizes::kStatic);

}  // namespace opserve
