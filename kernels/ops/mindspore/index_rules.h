// What the ops that take or give indices share.
#pragma once

#include <algorithm>
#include <optional>
#include <string_view>
#include <vector>

#include "kernels/ops/define_op.h"

namespace opserve::ops::mindspore {

// An input of positions on the axis with the letter `axis`. Unlike Index, it may be int16.
inline InputSchema Positions(std::string_view name, std::string_view axes, char axis) {
  return Indexing(Shaped(Exact(name, {DType::kInt16, DType::kInt32, DType::kInt64}), axes), axis);
}
// Such an input in a dtype that the primitives take.
inline Expr AsIndex(Expr indices) {
  return indices.dtype() == DType::kInt16 ? indices.Cast(DType::kInt32) : indices;
}

// One more than the largest of the vector `ids`, none of which may be negative.
absl::StatusOr<int64_t> IdCount(Lowering& lowering, std::string_view name, Expr ids);

// Whether no element of a mask is set. Its values end a stage.
absl::StatusOr<bool> IsNone(Lowering& lowering, Expr mask);

// For an attribute that is one of some dtypes.
struct DTypeAmong {
  std::vector<DType> dtypes;

  AttrType Type() const {
    AttrType type{AttrType::Kind::kDType};
    for (const DType dtype : dtypes) type.choices.push_back(NameOf(dtype));
    return type;
  }
  std::optional<DType> Parse(const Attr& attr) const {
    const std::optional<DType> dtype = AnyDType().Parse(attr);
    return dtype && std::ranges::count(dtypes, *dtype) > 0 ? dtype : std::nullopt;
  }
};

}  // namespace opserve::ops::mindspore
