#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "kernels/core/network_spec.h"

namespace opserve {

enum class Precision {
  kStrict,     // Each tensor's own dtype.
  kForceFp16,  // float32 values are stored as float16.
  kTf32,       // A GPU may round the operands of float32 products to TF32.
  kBf16,       // Float32 products may round their operands to bfloat16.
  kFp16,       // Or to float16.
};

// That of kBf16 or kFp16.
std::optional<DType> OperandDTypeOf(Precision precision);

std::string_view NameOf(Precision precision);
// An empty name is kStrict.
absl::StatusOr<Precision> ParsePrecision(std::string_view name);

struct RunOptions {
  std::string backend;  // Empty or "auto" is the engine's default.
  Precision precision = Precision::kStrict;
  bool forbid_fallback = false;
  std::optional<Vmap> vmap;
  bool exact = false;            // Rules out the optimisations that round differently.
  std::optional<uint64_t> seed;  // Of ONNX's random ops. Plans do not depend on it.
};

}  // namespace opserve
