#include "kernels/reference/kernels.h"

namespace opserve::reference {
namespace {

// `Sum` is T, or its unsigned twin so that overflow wraps.
template <typename T, typename Sum>
std::unique_ptr<Kernel> PrepareIn(DType dtype, const KernelRequest& request) {
  const KernelSpec spec = Widened(request, dtype);
  const Finisher finish(request);
  return MakeKernel(spec, [=](const KernelArgs& args, Stream&) {
    const Layout &a = spec.inputs[0].layout, &b = spec.inputs[1].layout;
    const int64_t inner = a.dim(-1), columns = b.dim(-1);
    int64_t offset = 0;
    ForEachIndex<1>(spec.output.WithDim(-1, 1).shape, [&](const Dims& row_index) {
      Dims matrix_index = row_index;
      matrix_index[row_index.size() - 2] = 0;
      const auto* row = reinterpret_cast<const T*>(args.inputs[0] + ByteOffset(a, row_index));
      const auto* matrix = reinterpret_cast<const T*>(args.inputs[1] + ByteOffset(b, matrix_index));
      Sum* const sums = args.output_as<Sum>() + offset;
      std::fill_n(sums, columns, 0);
      for (int64_t k = 0; k < inner; ++k, matrix += columns) {
        const auto factor = Sum(row[k]);
        for (int64_t column = 0; column < columns; ++column)
          sums[column] += factor * Sum(matrix[column]);
      }
      for (int64_t column = 0; column < columns; ++column, ++offset) {
        args.output_as<T>()[offset] = finish(T(sums[column]), args, column, offset);
      }
    });
    return absl::OkStatus();
  });
}

}  // namespace

std::unique_ptr<Kernel> Prepare(const prim::MatMul& /*matmul*/, const KernelRequest& request) {
  return IsFloat(request.output.dtype) ? PrepareIn<double, double>(DType::kFloat64, request)
                                       : PrepareIn<int64_t, uint64_t>(DType::kInt64, request);
}

}  // namespace opserve::reference
