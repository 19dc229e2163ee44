// ONNX's convolution, for the ops that build on it.
#pragma once

#include <optional>

#include "kernels/ops/onnx/sliding.h"

namespace opserve::ops::onnx {

// A convolution whose operands have been checked.
struct Placed {
  Window window;
  TensorType output;
};

struct ConvAttrs {
  SlidingAttrs sliding;
  int64_t group = 1;

  // All but auto_pad.
  void Visit(AttrVisitor& v);
  absl::Status Check() const { return sliding.Check(); }

  absl::StatusOr<WindowAttrs> WindowsFor(Expr x, Expr weight) const;
  absl::StatusOr<Placed> Place(Expr x, Expr weight, const std::optional<Expr>& bias) const;
};

struct Conv : ConvAttrs {
  void Attrs(AttrVisitor& v);
  absl::StatusOr<Expr> Lower(Expr x, Expr weight, std::optional<Expr> bias) const;
};

}  // namespace opserve::ops::onnx
