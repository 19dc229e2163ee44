// Map, Reduce, scans and Scatter.

#include <cstring>

#include "kernels/backend/combiner.h"
#include "kernels/reference/kernels.h"
#include "kernels/reference/scalar.h"

namespace opserve::reference {
namespace {

Scalar EvaluateAt(const Program& program, const std::vector<Layout>& layouts,
                  const KernelArgs& args, const Dims& index) {
  return Evaluate(program, [&](int i) {
    return Load(layouts[i].dtype, args.inputs[i] + ByteOffset(layouts[i], index));
  });
}

// Most of a comparison's elements only pass to and from float64, for which Evaluate is far too
// slow.
template <typename From, typename To>
std::unique_ptr<Kernel> PrepareCopy(const KernelRequest& request) {
  static constexpr int64_t kRun = 256;
  return MakeKernel(KernelSpec::AsOffered("loops", request), [=](const KernelArgs& args, Stream&) {
    const Layout &x = request.inputs[0], &y = request.output;
    const int64_t size = y.dim(-1), step = x.BroadcastStrides().back();
    ForEachIndex(y.WithDim(-1, CeilDiv(size, kRun)).shape, [&](Dims index) {
      index.back() *= kRun;
      const auto* from = reinterpret_cast<const From*>(args.inputs[0] + ByteOffset(x, index));
      auto* to = reinterpret_cast<To*>(args.output + ByteOffset(y, index));
      for (int64_t i = 0; i < std::min(kRun, size - index.back()); ++i)
        to[i * y.strides.back()] = static_cast<To>(from[i * step]);
    });
    return absl::OkStatus();
  });
}

// Null unless the program only copies or converts float32 or float64.
std::unique_ptr<Kernel> PrepareFloatCopy(const Program& program, const KernelRequest& request) {
  using enum DType;
  const auto& all = program.instructions;
  const bool copies =
      program.is_identity() ||
      (all.size() == 2 && all[0].opcode == Opcode::kInput && all[1].opcode == Opcode::kCast);
  if (!copies || request.output.rank() == 0) return nullptr;
  const std::pair dtypes(all[0].dtype, program.result_dtype());
  if (dtypes == std::pair(kFloat32, kFloat32)) return PrepareCopy<float, float>(request);
  if (dtypes == std::pair(kFloat32, kFloat64)) return PrepareCopy<float, double>(request);
  if (dtypes == std::pair(kFloat64, kFloat32)) return PrepareCopy<double, float>(request);
  return dtypes == std::pair(kFloat64, kFloat64) ? PrepareCopy<double, double>(request) : nullptr;
}

std::unique_ptr<Kernel> ScanOf(const KernelRequest& request, int axis, Opcode combiner,
                               bool is_exclusive, bool is_reversed) {
  return MakeKernel(KernelSpec::AsOffered("loops", request), [=](const KernelArgs& args, Stream&) {
    const Layout &x = request.inputs[0], &y = request.output;
    ForEachIndex(y.WithDim(axis, 1).shape, [&](Dims index) {
      std::optional<Scalar> total;
      for (int64_t i = 0; i < y.dim(axis); ++i) {
        index[axis] = is_reversed ? y.dim(axis) - 1 - i : i;
        const Scalar value = Load(x.dtype, args.inputs[0] + ByteOffset(x, index));
        const Scalar before = total.value_or(combiner == Opcode::kMul ? 1 : 0);
        total = total ? Apply(combiner, y.dtype, before, value) : value;
        Store(is_exclusive ? before : *total, y.dtype, args.output + ByteOffset(y, index));
      }
    });
    return absl::OkStatus();
  });
}

}  // namespace

std::unique_ptr<Kernel> Prepare(const prim::Map& map, const KernelRequest& request) {
  if (std::unique_ptr<Kernel> copy = PrepareFloatCopy(map.program, request)) return copy;
  return MakeKernel(KernelSpec::AsOffered("loops", request), [=](const KernelArgs& args, Stream&) {
    const Layout& y = request.output;
    ForEachIndex(y.shape, [&](const Dims& index) {
      Store(EvaluateAt(map.program, request.inputs, args, index), y.dtype,
            args.output + ByteOffset(y, index));
    });
    return absl::OkStatus();
  });
}

std::unique_ptr<Kernel> Prepare(const prim::Reduce& reduce, const KernelRequest& request) {
  Dims reduced_sizes;
  for (const int64_t axis : reduce.axes) reduced_sizes.push_back(reduce.domain[axis]);

  return MakeKernel(KernelSpec::AsOffered("loops", request), [=](const KernelArgs& args, Stream&) {
    const Layout& y = request.output;
    ForEachIndex(y.shape, [&](const Dims& output_index) {
      std::optional<Scalar> total;
      Dims index = output_index;
      ForEachIndex(reduced_sizes, [&](const Dims& along) {
        for (size_t i = 0; i < along.size(); ++i) index[reduce.axes[i]] = along[i];
        const Scalar value = EvaluateAt(reduce.producer, request.inputs, args, index);
        total = total ? Apply(CombinerOf(reduce.reduction), y.dtype, *total, value) : value;
      });
      if (reduce.reduction == prim::Reduction::kMean) *total /= Product(reduced_sizes);
      Store(*total, y.dtype, args.output + ByteOffset(y, output_index));
    });
    return absl::OkStatus();
  });
}

std::unique_ptr<Kernel> Prepare(const prim::CumSum& sum, const KernelRequest& request) {
  return ScanOf(request, sum.axis, Opcode::kAdd, /*is_exclusive=*/false, /*is_reversed=*/false);
}

std::unique_ptr<Kernel> PrepareScan(const KernelRequest& request) {
  const auto& attributes = std::get<prim::Composite>(request.primitive).attributes;
  return ScanOf(request, static_cast<int>(attributes[0]),
                attributes[1] != 0 ? Opcode::kMul : Opcode::kAdd, attributes[2] != 0,
                attributes[3] != 0);
}

std::unique_ptr<Kernel> Prepare(const prim::Scatter& scatter, const KernelRequest& request) {
  return MakeKernel(KernelSpec::RowMajor("loops", request), [=](const KernelArgs& args, Stream&) {
    const Layout& y = request.output;
    const int64_t width = y.dim(1), bytes = ByteSize(y.dtype);
    std::memcpy(args.output, args.inputs[0], y.byte_size());
    ForEachIndex(request.inputs[2].shape, [&](const Dims& at) {
      std::byte* target = args.output + (args.input<int64_t>(1)[at[0]] * width + at[1]) * bytes;
      Scalar value = Load(y.dtype, args.inputs[2] + (at[0] * width + at[1]) * bytes);
      if (scatter.reduction) {
        value = Apply(CombinerOf(*scatter.reduction), y.dtype, Load(y.dtype, target), value);
      }
      Store(value, y.dtype, target);
    });
    return absl::OkStatus();
  });
}

}  // namespace opserve::reference
