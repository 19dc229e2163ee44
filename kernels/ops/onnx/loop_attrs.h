// The attributes of onnx.Loop, which the compiler reads too.
#pragma once

#include "kernels/ir/primitive.h"
#include "kernels/ops/attributes.h"
#include "kernels/ops/onnx/dtypes.h"

namespace opserve::ops::onnx {

struct LoopAttrs {
  void Attrs(AttrVisitor& v) {
    v.Optional("captured", captured, Integer{0}, "How many last inputs the body only reads.");
    v.Optional("scan_dtypes", scan_dtypes, Integers{{0}},
               "ONNX's numbers for the dtypes of the body's scan outputs. Used only if the body "
               "never runs, and its types cannot be worked out without running it.");
    v.Optional("scan_sizes", scan_sizes, IntegerPairs{{0}},
               "Likewise their sizes: a scan output's index and a size, for each axis in turn.");
  }

  // Empty if they are not given.
  absl::StatusOr<Types> ScanTypes() const {
    Types types;
    for (const int64_t number : scan_dtypes.value_or(Dims())) {
      const std::optional<DType> dtype = DTypeNumbered(number);
      if (!dtype) return BadAttribute("scan_dtypes", "holds {}, which is no known dtype", number);
      types.push_back({*dtype, {}});
    }
    for (const Dims& pair : scan_sizes.value_or(std::vector<Dims>())) {
      if (pair[0] >= std::ssize(types)) {
        return BadAttribute("scan_sizes", "names scan output {}, which scan_dtypes lacks", pair[0]);
      }
      types[pair[0]].shape.push_back(pair[1]);
    }
    for (const TensorType& type : types) RETURN_IF_ERROR(ValidateType(type));
    return types;
  }

  int64_t captured = 0;
  std::optional<Dims> scan_dtypes;
  std::optional<std::vector<Dims>> scan_sizes;
};

}  // namespace opserve::ops::onnx
