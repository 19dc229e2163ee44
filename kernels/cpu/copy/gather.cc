#include "kernels/cpu/copy/gather.h"

#include <cstring>

namespace opserve::cpu {
namespace {

// x as [outer, size, slice] gives [outer, index_count, slice].
struct GatherShape {
  int64_t outer, size, index_count, slice_bytes;
};

// A slice size that is known here turns the memcpy into one move. 0 stands for any other.
template <int64_t kSliceBytes, typename Index>
void CopySlices(const GatherShape shape, const KernelArgs& args, int64_t begin, int64_t end) {
  const int64_t bytes = kSliceBytes != 0 ? kSliceBytes : shape.slice_bytes;
  const Index* indices = args.input<Index>(1);
  const std::byte* from = args.inputs[0] + begin / shape.index_count * shape.size * bytes;
  std::byte* to = args.output;
  for (int64_t slice = begin, i = begin % shape.index_count; slice < end; ++slice) {
    const int64_t index = indices[i] < 0 ? indices[i] + shape.size : indices[i];
    std::memcpy(to + slice * bytes, from + index * bytes, bytes);
    if (++i == shape.index_count) {
      i = 0;
      from += shape.size * bytes;
    }
  }
}

template <typename Index>
absl::Status RunGather(const GatherShape& shape, const KernelArgs& args, ThreadPool& pool) {
  RETURN_IF_ERROR(CheckIndices(std::span(args.input<Index>(1), shape.index_count), shape.size));
  const double cost = 1 + 0.05 * static_cast<double>(shape.slice_bytes);
  pool.ParallelFor(shape.outer * shape.index_count, cost, [&](int64_t begin, int64_t end, int) {
    switch (shape.slice_bytes) {
      case 1: return CopySlices<1, Index>(shape, args, begin, end);
      case 2: return CopySlices<2, Index>(shape, args, begin, end);
      case 4: return CopySlices<4, Index>(shape, args, begin, end);
      case 8: return CopySlices<8, Index>(shape, args, begin, end);
      default: return CopySlices<0, Index>(shape, args, begin, end);
    }
  });
  return absl::OkStatus();
}

}  // namespace

KernelOr PrepareGather(const KernelRequest& request, ThreadPool& pool) {
  const int axis = std::get<prim::Gather>(request.primitive).axis;
  const Layout& x = request.inputs[0];
  const Layout& indices = request.inputs[1];

  // Any dense layout will do, if the output has the same order.
  KernelSpec spec = KernelSpec::RowMajor("gather", request);
  if (x.is_dense() && !x.is_row_major()) {
    spec.inputs[0].layout = Layout::InOrder(x, x.AxisOrder());
    spec.output = Layout::InOrder(request.output, x.AxisOrder());
  }
  const int64_t slice = spec.inputs[0].layout.strides[axis];
  const GatherShape shape{x.element_count() / (x.shape[axis] * slice), x.shape[axis],
                          indices.element_count(), slice * ByteSize(x.dtype)};
  const auto run = indices.dtype == DType::kInt32 ? RunGather<int32_t> : RunGather<int64_t>;
  return MakeKernel(std::move(spec), [&pool, shape, run](const KernelArgs& args, Stream&) {
    return run(shape, args, pool);
  });
}

}  // namespace opserve::cpu
