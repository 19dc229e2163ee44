// ONNX's average pool, for the ops that build on it.
#pragma once

#include "kernels/ops/onnx/sliding.h"

namespace opserve::ops::onnx {

struct PoolAttrs {
  SlidingAttrs sliding;
  bool ceil_mode = false;

  void Visit(AttrVisitor& v);
  absl::Status Check() const;
  absl::StatusOr<PlacedWindow> Place(Expr x) const;
};

struct AveragePool : PoolAttrs {
  bool count_include_pad = false;

  void Attrs(AttrVisitor& v);
  absl::StatusOr<Expr> Lower(Expr x) const;
};

}  // namespace opserve::ops::onnx
