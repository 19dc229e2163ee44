#include "kernels/cpu/copy/gather.h"

#include <atomic>
#include <cstring>

#include "kernels/backend/along_axis.h"
#include "kernels/cpu/copy/indices.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/copy/gather.cc"
#include <hwy/foreach_target.h>  // Must precede the per-target headers.

#include "kernels/cpu/copy/lane_picks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

struct Axis {
  int64_t size, count;  // In x, and in the result.
  int64_t stride;       // In bytes of x.
  size_t input;         // Of its indices, or 0 if it has none.
};

// The result has a row for each place on the outer axes. A row picks slices on the last axis that
// has indices.
struct GatherShape {
  std::vector<Axis> outer;
  Axis last;
  int64_t rows = 1;
};

GatherShape ShapeOf(const KernelRequest& request, KernelSpec& spec) {
  const Layout& x = request.inputs[0];
  Dims inputs(x.rank());
  if (const auto* gather = std::get_if<prim::Gather>(&request.primitive)) {
    inputs[gather->axis] = 1;
  } else {
    for (int64_t input = 0;
         const double axis : std::get<prim::Composite>(request.primitive).attributes) {
      inputs[static_cast<size_t>(axis)] = ++input;
    }
  }
  std::vector<Axis> axes;
  for (const int64_t axis : KeepOrder(request, spec)) {
    Axis next{x.dim(axis), request.output.dim(axis),
              spec.inputs[0].layout.strides[axis] * ByteSize(x.dtype),
              static_cast<size_t>(inputs[axis])};
    if (next.input == 0 && !axes.empty() && axes.back().input == 0) {
      next.count = next.size *= axes.back().size;
      axes.pop_back();
    }
    axes.push_back(next);
  }
  if (axes.back().input == 0) axes.pop_back();
  GatherShape shape{{axes.begin(), axes.end() - 1}, axes.back()};
  for (const Axis& axis : shape.outer) shape.rows *= axis.count;
  return shape;
}

// Counts through the rows like an odometer.
template <typename Index>
class Rows {
 public:
  Rows(const GatherShape& shape, const KernelArgs& args, int64_t row)
      : axes_(shape.outer), args_(args), places_(axes_.size()) {
    for (size_t i = axes_.size(); i-- > 0; row /= axes_[i].count) places_[i] = row % axes_[i].count;
  }

  // Where the row starts in x.
  const std::byte* source() const {
    const std::byte* from = args_.inputs[0];
    for (size_t i = 0; i < axes_.size(); ++i) {
      const Axis& axis = axes_[i];
      from += axis.stride *
              (axis.input == 0 ? places_[i]
                               : FromFront(args_.input<Index>(axis.input)[places_[i]], axis.size));
    }
    return from;
  }

  void Next() {
    for (size_t i = axes_.size(); i-- > 0;) {
      if (++places_[i] < axes_[i].count) return;
      places_[i] = 0;
    }
  }

 private:
  std::span<const Axis> axes_;
  const KernelArgs& args_;
  Dims places_;
};

// A size that is known here turns a memcpy into one move. 0 stands for any other.
template <int64_t kSliceBytes, typename Index>
void CopySlices(const GatherShape& shape, const KernelArgs& args, int64_t begin, int64_t end) {
  const auto [size, count, stride, input] = shape.last;
  const int64_t bytes = kSliceBytes != 0 ? kSliceBytes : stride;
  const Index* indices = args.input<Index>(input);
  std::byte* to = args.output + begin * bytes;
  Rows<Index> rows(shape, args, begin / count);
  for (int64_t i = begin % count, left = end - begin; left > 0; i = 0, rows.Next()) {
    const std::byte* from = rows.source();
    const int64_t stop = std::min(count, i + left);
    for (left -= stop - i; i < stop; ++i, to += bytes)
      std::memcpy(to, from + FromFront(indices[i], size) * bytes, bytes);
  }
}

template <typename Index>
auto SliceCopyFor(int64_t bytes) {
  switch (bytes) {
    case 1: return CopySlices<1, Index>;
    case 2: return CopySlices<2, Index>;
    case 4: return CopySlices<4, Index>;
    case 8: return CopySlices<8, Index>;
    default: return CopySlices<0, Index>;
  }
}

template <typename Index>
void PickRows(const GatherShape& shape, const LanePicks& picks, const KernelArgs& args,
              int64_t begin, int64_t end) {
  Rows<Index> rows(shape, args, begin);
  for (int64_t row = begin; row < end; ++row, rows.Next()) {
    picks.PickAll(reinterpret_cast<const float*>(rows.source()),
                  args.output_as<float>() + row * shape.last.count);
  }
}

template <typename Index>
absl::Status RunGather(const GatherShape& shape, const KernelArgs& args, ThreadPool& pool) {
  const auto indices_of = [&](const Axis& axis) {
    return std::span(args.input<Index>(axis.input), axis.count);
  };
  for (const Axis& axis : shape.outer) {
    if (axis.input != 0) RETURN_IF_ERROR(CheckIndices(indices_of(axis), axis.size));
  }
  const Axis& last = shape.last;
  RETURN_IF_ERROR(CheckIndices(indices_of(last), last.size));
  constexpr int64_t kRowsWorthATable = 8;
  if (last.stride == 4 && shape.rows >= kRowsWorthATable && last.count >= LanePicks::kN &&
      LanePicks::Suits(last.count, last.size)) {
    const LanePicks picks(indices_of(last), last.size);
    pool.ParallelFor(
        shape.rows, 0.3 * static_cast<double>(last.count),
        [&](int64_t begin, int64_t end, int) { PickRows<Index>(shape, picks, args, begin, end); });
    return absl::OkStatus();
  }
  pool.ParallelFor(shape.rows * last.count, 1 + 0.05 * static_cast<double>(last.stride),
                   [&, copy = SliceCopyFor<Index>(last.stride)](int64_t begin, int64_t end, int) {
                     copy(shape, args, begin, end);
                   });
  return absl::OkStatus();
}

std::unique_ptr<Kernel> MakeGather(const KernelRequest& request, ThreadPool& pool) {
  KernelSpec spec = KernelSpec::RowMajor("gather", request);
  const GatherShape shape = ShapeOf(request, spec);
  const auto run =
      request.inputs[1].dtype == DType::kInt32 ? RunGather<int32_t> : RunGather<int64_t>;
  return MakeKernel(std::move(spec), [&pool, shape, run](const KernelArgs& args, Stream&) {
    return run(shape, args, pool);
  });
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {
namespace {

// The result is [outer, count, inner]. False if an index is out of range.
template <int64_t kBytes, typename Index>
bool CopyElements(const AlongAxis shape, int64_t count, const KernelArgs& args, int64_t begin,
                  int64_t end) {
  const Index* indices = args.input<Index>(1);
  std::byte* const to = args.output;
  // In a run, the source stays in one row of x, or else moves along with the target.
  const int64_t run = shape.inner == 1 ? count : shape.inner, step = shape.inner == 1 ? 0 : kBytes;
  const int64_t stride = shape.inner * kBytes, plane = count * shape.inner;
  const std::byte* source = args.inputs[0] + begin / plane * shape.size * stride;
  for (int64_t i = begin, start = begin / run * run, plane_end = (begin / plane + 1) * plane;
       i < end; start += run) {
    if (start == plane_end) {
      plane_end += plane;
      source += shape.size * stride;
    }
    const std::byte* from = source + (i - start) * step;
    const int64_t stop = std::min(end, start + run);
#pragma GCC unroll 4
    for (; i < stop; ++i, from += step) {
      int64_t index = indices[i];
      if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(shape.size)) [[unlikely]] {
        if (index >= 0 || index < -shape.size) return false;
        index += shape.size;
      }
      std::memcpy(to + i * kBytes, from + index * stride, kBytes);
    }
  }
  return true;
}

template <typename Index>
std::unique_ptr<Kernel> GatherElementsBy(const KernelRequest& request, ThreadPool& pool) {
  KernelSpec spec = KernelSpec::RowMajor("gather elements", request);
  const AlongAxis shape(request, spec);
  spec.inputs[1].layout.strides = spec.output.strides;
  const int64_t count = request.output.dim(shape.axis), total = request.output.element_count();
  const int64_t bytes = ByteSize(request.output.dtype);
  const auto copy = bytes == 1   ? CopyElements<1, Index>
                    : bytes == 2 ? CopyElements<2, Index>
                    : bytes == 4 ? CopyElements<4, Index>
                                 : CopyElements<8, Index>;
  return MakeKernel(std::move(spec), [=, &pool](const KernelArgs& args, Stream&) {
    std::atomic<bool> is_in_range = true;
    pool.ParallelFor(total, 1, [&](int64_t begin, int64_t end, int) {
      if (!copy(shape, count, args, begin, end)) is_in_range = false;
    });
    return is_in_range ? absl::OkStatus()
                       : CheckIndices(std::span(args.input<Index>(1), total), shape.size);
  });
}

}  // namespace

HWY_EXPORT(MakeGather);

KernelOr PrepareGather(const KernelRequest& request, ThreadPool& pool) {
  return HWY_DYNAMIC_DISPATCH(MakeGather)(request, pool);
}

KernelOr PrepareGatherElements(const KernelRequest& request, ThreadPool& pool) {
  return request.inputs[1].dtype == DType::kInt32 ? GatherElementsBy<int32_t>(request, pool)
                                                  : GatherElementsBy<int64_t>(request, pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
