// Pad, Concat and Gather.

#include <cstring>

#include "kernels/reference/kernels.h"
#include "kernels/reference/scalar.h"

namespace opserve::reference {
namespace {

void CopyElement(const KernelRequest& request, const KernelArgs& args, size_t input,
                 const Dims& from, const Dims& to) {
  std::memcpy(args.output + ByteOffset(request.output, to),
              args.inputs[input] + ByteOffset(request.inputs[input], from),
              ByteSize(request.output.dtype));
}

}  // namespace

std::unique_ptr<Kernel> Prepare(const prim::Pad& pad, const KernelRequest& request) {
  return MakeKernel(KernelSpec::AsOffered("loops", request), [=](const KernelArgs& args, Stream&) {
    std::memset(args.output, 0, request.output.byte_size());
    Dims to(request.output.rank());
    ForEachIndex(request.inputs[0].shape, [&](const Dims& from) {
      for (size_t i = 0; i < to.size(); ++i) to[i] = pad.before[i] + from[i] * (pad.between[i] + 1);
      CopyElement(request, args, 0, from, to);
    });
    return absl::OkStatus();
  });
}

std::unique_ptr<Kernel> Prepare(const prim::Concat& concat, const KernelRequest& request) {
  return MakeKernel(KernelSpec::AsOffered("loops", request), [=](const KernelArgs& args, Stream&) {
    int64_t start = 0;
    Dims to;
    for (size_t input = 0; input < request.inputs.size(); ++input) {
      ForEachIndex(request.inputs[input].shape, [&](const Dims& from) {
        to = from;
        to[concat.axis] += start;
        CopyElement(request, args, input, from, to);
      });
      start += request.inputs[input].dim(concat.axis);
    }
    return absl::OkStatus();
  });
}

std::unique_ptr<Kernel> Prepare(const prim::Gather& gather, const KernelRequest& request) {
  return MakeKernel(KernelSpec::AsOffered("loops", request), [=](const KernelArgs& args, Stream&) {
    const Layout& indices = request.inputs[1];
    const int64_t size = request.inputs[0].dim(gather.axis);
    for (int64_t i = 0; i < indices.dim(0); ++i) {
      const auto index =
          static_cast<int64_t>(Load(indices.dtype, args.inputs[1] + ByteOffset(indices, {i})));
      if (index < -size || index >= size) {
        return Error(Reason::kIndexOutOfRange, "indices must be in [{}, {}), got {}", -size, size,
                     index);
      }
      Dims from, to;
      ForEachIndex(request.output.WithDim(gather.axis, 1).shape, [&](const Dims& others) {
        from = to = others;
        from[gather.axis] = index < 0 ? index + size : index;
        to[gather.axis] = i;
        CopyElement(request, args, 0, from, to);
      });
    }
    return absl::OkStatus();
  });
}

}  // namespace opserve::reference
