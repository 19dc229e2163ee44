// The reference's kernels, and what they share.
#pragma once

#include <algorithm>
#include <memory>

#include "kernels/backend/backend.h"
#include "kernels/backend/yield_point.h"
#include "kernels/reference/scalar.h"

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
std::unique_ptr<Kernel> Prepare(const prim::RandomBits& random, const KernelRequest& request);
// These two call the libraries that the CPU back end does.
std::unique_ptr<Kernel> Prepare(const prim::Special& special, const KernelRequest& request);
std::unique_ptr<Kernel> Prepare(const prim::LinearAlgebra& algebra, const KernelRequest& request);
// composites::kScan, whose body multiplies in pairs, and so can overflow where the order does not.
std::unique_ptr<Kernel> PrepareScan(const KernelRequest& request);
// For a request that IsRecurrent.
std::unique_ptr<Kernel> PrepareRecurrent(const KernelRequest& request);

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

// Applies a request's epilogue to sums.
class Finisher {
 public:
  explicit Finisher(const KernelRequest& request)
      : epilogue_(*EpilogueOf(request.primitive)), sum_dtype_(AccumulatorOf(request.output.dtype)) {
    if (epilogue_.is_activated()) epilogue_.activation = epilogue_.ActivationOn(sum_dtype_);
  }

  // The bias and the residual are the last of the inputs, and have type T.
  template <typename T>
  T operator()(T sum, const KernelArgs& args, int64_t channel, int64_t offset) const {
    const size_t last = args.inputs.size() - 1;
    if (epilogue_.bias) sum += args.input<T>(last - epilogue_.residual)[channel];
    if (epilogue_.residual) sum += args.input<T>(last)[offset];
    if (!epilogue_.is_activated()) return sum;
    return static_cast<T>(
        Evaluate(epilogue_.activation, [&](int) { return Convert(sum, sum_dtype_); }));
  }

 private:
  Epilogue epilogue_;
  DType sum_dtype_;
};

}  // namespace opserve::reference
