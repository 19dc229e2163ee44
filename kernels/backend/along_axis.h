// How a kernel walks a tensor whose result differs from it on one axis.
#pragma once

#include "kernels/backend/backend.h"

namespace opserve {

// Any dense layout of the first input will do, if the output has the same order. `spec` gets both.
inline Dims KeepOrder(const KernelRequest& request, KernelSpec& spec) {
  const Layout& x = request.inputs[0];
  Dims order = x.is_dense() && !x.is_row_major() ? x.AxisOrder() : Iota(x.rank());
  spec.inputs[0].layout = Layout::InOrder(x, order);
  spec.output = Layout::InOrder(request.output, order);
  return order;
}

// A dense tensor as [outer, size, inner].
struct AlongAxis {
  // Of the first input, whose order is kept. The axis is a CumSum's, or a composite's first
  // attribute.
  AlongAxis(const KernelRequest& request, KernelSpec& spec)
      : axis(Is<prim::CumSum>(request.primitive)
                 ? std::get<prim::CumSum>(request.primitive).axis
                 : static_cast<int>(std::get<prim::Composite>(request.primitive).attributes[0])),
        size(request.inputs[0].dim(axis)) {
    bool is_inner = false;
    for (const int64_t each : KeepOrder(request, spec)) {
      if (each != axis) (is_inner ? inner : outer) *= request.inputs[0].dim(each);
      is_inner |= each == axis;
    }
  }

  int axis;
  int64_t outer = 1, size, inner = 1;
};

}  // namespace opserve
