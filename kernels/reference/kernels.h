// The reference's kernels, and what they share.
#pragma once

#include <algorithm>
#include <memory>

#include "kernels/backend/backend.h"
#include "kernels/backend/yield_point.h"

namespace opserve::reference {

std::unique_ptr<Kernel> Prepare(const prim::Map& map, const KernelRequest& request);
std::unique_ptr<Kernel> Prepare(const prim::Reduce& reduce, const KernelRequest& request);
std::unique_ptr<Kernel> Prepare(const prim::Conv& conv, const KernelRequest& request);
std::unique_ptr<Kernel> Prepare(const prim::DeformConv& conv, const KernelRequest& request);
std::unique_ptr<Kernel> Prepare(const prim::MatMul& product, const KernelRequest& request);
std::unique_ptr<Kernel> Prepare(const prim::Pool& pool, const KernelRequest& request);
std::unique_ptr<Kernel> Prepare(const prim::Pad& pad, const KernelRequest& request);
std::unique_ptr<Kernel> Prepare(const prim::Concat& concat, const KernelRequest& request);
std::unique_ptr<Kernel> Prepare(const prim::Gather& gather, const KernelRequest& request);
std::unique_ptr<Kernel> Prepare(const prim::Scatter& scatter, const KernelRequest& request);
std::unique_ptr<Kernel> Prepare(const prim::CumSum& sum, const KernelRequest& request);
std::unique_ptr<Kernel> Prepare(const prim::TopK& top, const KernelRequest& request);
std::unique_ptr<Kernel> Prepare(const prim::Suppress& suppress, const KernelRequest& request);

// Asks for row-major tensors in `dtype`, so that the runtime widens the inputs and rounds the
// result once.
KernelSpec Widened(const KernelRequest& request, DType dtype = DType::kFloat64);

// Calls `visit(index)` for each index of `shape`, in row-major order, unless the run is stopped.
// It yields after every kInterval visits.
template <int64_t kInterval = 256, typename Visit>
void ForEachIndex(const Dims& shape, Visit visit) {
  Dims index(shape.size());
  for (int64_t left = Product(shape); left > 0; --left) {
    visit(std::as_const(index));
    if (left % kInterval == 0 && !Yield()) return;
    for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
      if (++index[axis] < shape[axis]) break;
      index[axis] = 0;
    }
  }
}

// In bytes. Axes of size 1 broadcast.
inline int64_t ByteOffset(const Layout& layout, const Dims& index) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if (layout.shape[axis] != 1) offset += index[axis] * layout.strides[axis];
  }
  return offset * ByteSize(layout.dtype);
}

// Adds the bias and the residual, which follow the first `first_extra` inputs, then activates.
template <typename T>
T Finish(T sum, const Epilogue& epilogue, const KernelArgs& args, size_t first_extra,
         int64_t channel, int64_t offset) {
  if (epilogue.bias) sum += args.input<T>(first_extra++)[channel];
  if (epilogue.residual) sum += args.input<T>(first_extra)[offset];
  if (epilogue.activation == Activation::kHardSwish)
    return sum * (std::clamp<T>(sum + 3, 0, 6) / 6);
  if (epilogue.activation != Activation::kNone && sum < 0) return 0;
  if (epilogue.activation == Activation::kRelu6 && sum > 6) return 6;
  return sum;
}

}  // namespace opserve::reference
