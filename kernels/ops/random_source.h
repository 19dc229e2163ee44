// Where ONNX's random ops get their keys. MindSpore's take theirs as an input.
#pragma once

#include <algorithm>
#include <optional>

#include "kernels/ops/op.h"

namespace opserve {

// A second base of a Lowering.
class RandomSource {
 public:
  // The key of prim::RandomBits for the op that is being lowered, whose attribute `seed` is
  // `own_seed`. It is no constant, and differs between nodes, iterations and slices.
  virtual absl::StatusOr<Value> RandomKey(std::optional<double> own_seed) = 0;

 protected:
  ~RandomSource() = default;
};

// An op that calls this has the attribute `seed`.
inline absl::StatusOr<Value> RandomKeyFrom(Lowering& lowering, std::optional<double> own_seed) {
  auto* source = dynamic_cast<RandomSource*>(&lowering);
  if (source == nullptr) return Error(Reason::kInternal, "the op draws outside a run");
  return source->RandomKey(own_seed);
}

inline bool MayDraw(const OpSchema& op) {
  return op.is_onnx() && std::ranges::count(op.attributes, "seed", &AttrSchema::name) > 0;
}

}  // namespace opserve
