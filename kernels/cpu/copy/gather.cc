#include "kernels/cpu/copy/gather.h"

#include <atomic>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/copy/gather.cc"
#include <hwy/foreach_target.h>  // Must precede the per-target headers.

#include "kernels/cpu/copy/lane_picks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

// 0 stands for any other size. A size that is known here turns a memcpy into one move.
template <typename Function>
void WithSize(int64_t bytes, const Function& function) {
  switch (bytes) {
    case 1: return function(std::integral_constant<int64_t, 1>());
    case 2: return function(std::integral_constant<int64_t, 2>());
    case 4: return function(std::integral_constant<int64_t, 4>());
    case 8: return function(std::integral_constant<int64_t, 8>());
    default: return function(std::integral_constant<int64_t, 0>());
  }
}

template <typename Index>
absl::Status Check(std::span<const Index> indices, int64_t size) {
  using D = hn::ScalableTag<Index>;
  const auto last =
      hn::Set(D(), static_cast<Index>(std::min<int64_t>(size - 1, hwy::LimitsMax<Index>())));
  int64_t next = 0;
  for (; next + kLanes<D> <= std::ssize(indices); next += kLanes<D>) {
    const auto lanes = hn::LoadU(D(), &indices[next]);
    // The complement of a negative index is its distance from the last element.
    if (!hn::AllFalse(D(), hn::Gt(hn::Xor(lanes, hn::BroadcastSignBit(lanes)), last))) break;
  }
  for (const Index index : indices.subspan(next)) {
    if (index >= -size && index < size) continue;
    return Error(Reason::kIndexOutOfRange, "indices must be in [{}, {}), got {}", -size, size,
                 index);
  }
  return absl::OkStatus();
}

absl::Status CheckInt64(std::span<const int64_t> indices, int64_t size) {
  return Check(indices, size);
}

// x as [outer, size, slice] gives [outer, index_count, slice].
struct GatherShape {
  int64_t outer, size, index_count, slice_bytes;
};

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

void PickRows(const GatherShape shape, const LanePicks& picks, const KernelArgs& args,
              int64_t begin, int64_t end) {
  for (int64_t row = begin; row < end; ++row) {
    const float* from = args.input<float>(0) + row * shape.size;
    float* to = args.output_as<float>() + row * shape.index_count;
    for (int64_t group = 0; group < picks.group_count(); ++group) {
      picks.Store(picks.Pick(from, group), LanePicks::D(), to, group);
    }
  }
}

template <typename Index>
absl::Status RunGather(const GatherShape& shape, const KernelArgs& args, ThreadPool& pool) {
  const std::span indices(args.input<Index>(1), shape.index_count);
  RETURN_IF_ERROR(Check(indices, shape.size));
  constexpr int64_t kRowsWorthATable = 8;
  if (shape.slice_bytes == 4 && shape.outer >= kRowsWorthATable &&
      shape.index_count >= LanePicks::kN && LanePicks::Suits(shape.index_count, shape.size)) {
    const LanePicks picks(indices, shape.size);
    pool.ParallelFor(
        shape.outer, 0.3 * static_cast<double>(shape.index_count),
        [&](int64_t begin, int64_t end, int) { PickRows(shape, picks, args, begin, end); });
    return absl::OkStatus();
  }
  const double cost = 1 + 0.05 * static_cast<double>(shape.slice_bytes);
  pool.ParallelFor(shape.outer * shape.index_count, cost, [&](int64_t begin, int64_t end, int) {
    WithSize(shape.slice_bytes,
             [&](auto bytes) { CopySlices<bytes, Index>(shape, args, begin, end); });
  });
  return absl::OkStatus();
}

// Of one byte that is broadcast, by which ops check indices.
template <typename Index>
absl::Status RunCheck(const GatherShape& shape, const KernelArgs& args, ThreadPool&) {
  RETURN_IF_ERROR(Check(std::span(args.input<Index>(1), shape.index_count), shape.size));
  std::fill_n(args.output, shape.index_count, *args.inputs[0]);
  return absl::OkStatus();
}

std::unique_ptr<Kernel> MakeGather(const KernelRequest& request, ThreadPool& pool) {
  const Layout &x = request.inputs[0], &indices = request.inputs[1];
  KernelSpec spec = KernelSpec::RowMajor("gather", request);
  const auto [outer, size, inner] =
      KeepOrder(request, std::get<prim::Gather>(request.primitive).axis, spec);
  const GatherShape shape{outer, size, indices.element_count(), inner * ByteSize(x.dtype)};
  const bool is_narrow = indices.dtype == DType::kInt32;
  auto run = is_narrow ? RunGather<int32_t> : RunGather<int64_t>;
  if (x.rank() == 1 && x.strides[0] == 0 && ByteSize(x.dtype) == 1) {
    spec.inputs[0].layout = x;
    run = is_narrow ? RunCheck<int32_t> : RunCheck<int64_t>;
  }
  return MakeKernel(std::move(spec), [&pool, shape, run](const KernelArgs& args, Stream&) {
    return run(shape, args, pool);
  });
}

// The result is [outer, count, inner]. False if an index is out of range.
template <int64_t kBytes, typename Index>
bool CopyElements(const AlongAxis shape, int64_t count, const KernelArgs& args, int64_t begin,
                  int64_t end) {
  const Index* indices = args.input<Index>(1);
  std::byte* const to = args.output;
  const int64_t plane = count * shape.inner;
  for (int64_t i = begin; i < end;) {
    const std::byte* from = args.inputs[0] + i / plane * shape.size * shape.inner * kBytes;
    const int64_t stop = std::min(end, (i / plane + 1) * plane);
    for (int64_t column = i % shape.inner; i < stop; ++i) {
      const int64_t index = indices[i] < 0 ? indices[i] + shape.size : indices[i];
      if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(shape.size)) return false;
      std::memcpy(to + i * kBytes, from + (index * shape.inner + column) * kBytes, kBytes);
      if (++column == shape.inner) column = 0;
    }
  }
  return true;
}

template <typename Index>
std::unique_ptr<Kernel> GatherElementsBy(const KernelRequest& request, ThreadPool& pool) {
  const int axis = static_cast<int>(std::get<prim::Composite>(request.primitive).attributes[0]);
  KernelSpec spec = KernelSpec::RowMajor("gather elements", request);
  const AlongAxis shape = KeepOrder(request, axis, spec);
  spec.inputs[1].layout.strides = spec.output.strides;
  const int64_t count = request.output.dim(axis), total = request.output.element_count();
  const int64_t width = ByteSize(request.output.dtype);
  return MakeKernel(std::move(spec), [=, &pool](const KernelArgs& args, Stream&) {
    std::atomic<bool> is_in_range = true;
    pool.ParallelFor(total, 1, [&](int64_t begin, int64_t end, int) {
      WithSize(width, [&](auto bytes) {
        if (!CopyElements<bytes, Index>(shape, count, args, begin, end)) is_in_range = false;
      });
    });
    return is_in_range ? absl::OkStatus()
                       : Check(std::span(args.input<Index>(1), total), shape.size);
  });
}

std::unique_ptr<Kernel> MakeGatherElements(const KernelRequest& request, ThreadPool& pool) {
  return request.inputs[1].dtype == DType::kInt32 ? GatherElementsBy<int32_t>(request, pool)
                                                  : GatherElementsBy<int64_t>(request, pool);
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(CheckInt64);
HWY_EXPORT(MakeGather);
HWY_EXPORT(MakeGatherElements);

absl::Status CheckIndices(std::span<const int64_t> indices, int64_t size) {
  return HWY_DYNAMIC_DISPATCH(CheckInt64)(indices, size);
}

AlongAxis KeepOrder(const KernelRequest& request, int axis, KernelSpec& spec) {
  const Layout& x = request.inputs[0];
  const Dims order = x.is_dense() && !x.is_row_major() ? x.AxisOrder() : Iota(x.rank());
  spec.inputs[0].layout = Layout::InOrder(x, order);
  spec.output = Layout::InOrder(request.output, order);
  AlongAxis shape{1, x.dim(axis), 1};
  bool is_inner = false;
  for (const int64_t each : order) {
    if (each != axis) (is_inner ? shape.inner : shape.outer) *= x.dim(each);
    is_inner |= each == axis;
  }
  return shape;
}

KernelOr PrepareGather(const KernelRequest& request, ThreadPool& pool) {
  return HWY_DYNAMIC_DISPATCH(MakeGather)(request, pool);
}

KernelOr PrepareGatherElements(const KernelRequest& request, ThreadPool& pool) {
  return HWY_DYNAMIC_DISPATCH(MakeGatherElements)(request, pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
