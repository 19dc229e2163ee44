// How a kernel walks a tensor to run along one of its axes.
#pragma once

#include "kernels/backend/backend.h"

namespace opserve {

struct ScanShape {
  Layout layout;               // Dense, for the input and the output alike.
  int64_t outer, size, inner;  // Laid out as [outer, size, inner].
};

// Of the request's first input, which keeps its layout if that is dense.
inline ScanShape ScanAlong(int axis, const KernelRequest& request) {
  const Layout& x = request.inputs[0];
  Layout layout = Layout::InOrder(x, (x.is_dense() ? x : request.output).AxisOrder());
  const int64_t size = x.dim(axis), inner = layout.strides[axis];
  return {std::move(layout), x.element_count() / (size * inner), size, inner};
}

}  // namespace opserve
