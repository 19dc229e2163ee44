#include "kernels/cpu/ordered/positions.h"

#include <algorithm>

namespace opserve::cpu {
namespace {

void FindOnes(const uint8_t* mask, const Dims& shape, int64_t count, int64_t* coordinates) {
  const int64_t width = shape.back(), last = std::ssize(shape) - 1;
  int64_t* const columns = coordinates + last * count;
  Dims row(last);
  for (int64_t found = 0, left = Product(shape); found < count && left > 0;
       mask += width, left -= width) {
    const int64_t first = found;
    // It writes before it looks, since a branch on the mask would be mispredicted.
    for (int64_t i = 0; i < width && found < count; found += mask[i++]) columns[found] = i;
    for (int64_t axis = 0; axis < last; ++axis)
      std::fill_n(coordinates + axis * count + first, found - first, row[axis]);
    for (int64_t axis = last - 1; axis >= 0; --axis) {
      if (++row[axis] < shape[axis]) break;
      row[axis] = 0;
    }
  }
}

}  // namespace

KernelOr PreparePositionsOfOnes(const KernelRequest& request, ThreadPool&) {
  return MakeKernel(KernelSpec::RowMajor("compaction", request),
                    [shape = request.inputs[0].shape, count = request.output.dim(1)](
                        const KernelArgs& args, Stream&) {
                      FindOnes(args.input<uint8_t>(0), shape, count, args.output_as<int64_t>());
                      return absl::OkStatus();
                    });
}

}  // namespace opserve::cpu
