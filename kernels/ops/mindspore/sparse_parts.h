// Sparse tensors as the dense tensors that hold them. Time and memory follow the number of entries,
// and not the dense shape.
#pragma once

#include "kernels/ops/define_op.h"

namespace opserve::ops::mindspore {

// Attributes are doubles.
inline constexpr int64_t kLargestDenseSize = int64_t{1} << 53;

void VisitDenseShape(AttrVisitor& v, std::string_view name, Dims& shape);

// What the ops that take one sparse tensor share.
struct OfSparse {
  Dims shape;

  void Attrs(AttrVisitor& v) { VisitDenseShape(v, "shape", shape); }
};

// Likewise for two, of one shape.
struct OfTwoSparse {
  Dims x1_shape, x2_shape;

  void Attrs(AttrVisitor& v) {
    VisitDenseShape(v, "x1_shape", x1_shape);
    VisitDenseShape(v, "x2_shape", x2_shape);
  }
  absl::Status Check() const {
    if (x1_shape == x2_shape) return absl::OkStatus();
    return BadAttribute("x2_shape", "must equal x1_shape, {}, got {}", x1_shape, x2_shape);
  }
};

// In coordinate form. Its entries may be in any order, and may repeat.
struct Coo {
  // From `indices` [K,rank] and `values` [K]. Checking the indices ends a stage.
  static absl::StatusOr<Coo> Of(Lowering& lowering, std::string_view name, Expr indices,
                                Expr values, const Dims& shape);

  // int64 [K,rank]
  Expr Indices() const;
  // int64 [K]
  Expr Coordinate(int axis) const;
  Coo Picked(Expr entries) const {
    return {keys.Gather(entries, 0), values.Gather(entries, 0), shape};
  }
  // In row-major order. Entries of one place keep theirs.
  Coo Sorted() const { return Picked(Ranking(keys, keys.count(), /*largest=*/false)); }
  // Sorted, with one entry for each place, which is the sum of those that it had.
  absl::StatusOr<Coo> Coalesced(Lowering& lowering) const;
  // Its entries, and then those of another of its shape.
  Coo Followed(const Coo& by) const;

  Expr keys;  // int64 row-major positions in `shape`.
  Expr values;
  Dims shape;
};

// The row-major positions in `shape` of int64 `indices` [K,rank].
Expr KeysOf(Expr indices, const Dims& shape);

// Whether positions in `shape` fit int64.
absl::Status CheckDenseShape(const Dims& shape);

// Of an op that checks its indices.
OpSchema SparseSchema(std::string_view name, std::vector<InputSchema> inputs,
                      std::vector<DType> dtypes, std::string_view doc,
                      std::vector<OutputSchema> outputs, std::vector<std::string_view> call,
                      std::string_view example = R"({"shape": [3, 3]})");

// For the checks, which draw indices [K,2] within the shape [3,3].
inline InputSchema CooIndices(std::string_view name, std::string_view axes = "K2") {
  return Indexing(Shaped(Index(name), axes), '3');
}

}  // namespace opserve::ops::mindspore
