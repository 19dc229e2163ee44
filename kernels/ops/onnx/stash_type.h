// The attribute that names the dtype of an op's intermediate values, by ONNX's number for it.
#pragma once

#include <optional>

#include "kernels/ops/onnx/dtypes.h"

namespace opserve::ops::onnx {

struct StashType {
  int64_t number = 1;

  void Visit(AttrVisitor& v) {
    v.Optional("stash_type", number, Integer(),
               "The dtype of intermediate values: 1 is float32, 10 float16, 11 float64 and 16 "
               "bfloat16. They are computed in at least float32.");
  }
  std::optional<DType> dtype() const {
    const std::optional<DType> numbered = DTypeNumbered(number);
    return numbered && IsFloat(*numbered) ? numbered : std::nullopt;
  }
  absl::Status Check() const {
    if (dtype()) return absl::OkStatus();
    return BadAttribute("stash_type", "must be 1, 10, 11 or 16, got {}", number);
  }
  bool is_float64() const { return dtype() == DType::kFloat64; }
};

}  // namespace opserve::ops::onnx
