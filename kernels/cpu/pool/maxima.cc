#include "kernels/cpu/pool/maxima.h"

#include "kernels/cpu/ordered/rows_with_scratch.h"
#include "kernels/cpu/ranking.h"
#include "kernels/ir/indexing_composites.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pool/maxima.cc"
#include <hwy/foreach_target.h>  // Must precede the per-target headers.

#include "kernels/cpu/copy/lane_picks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

using D = LanePicks::D;
using Ints = LanePicks::Ints;

// For both kernels, a task is one row of the result.
struct Geometry {
  int64_t InputOf(int axis, int64_t output, int64_t tap) const {
    return output * window.stride[axis] + tap * window.dilation[axis] - window.pad_before[axis];
  }
  // From the first window's first tap to the last one's last, or to the end of the row.
  int64_t padded_width() const {
    return std::max((columns - 1) * window.stride[1] + window.span(1),
                    window.pad_before[1] + width);
  }

  Window window;
  int64_t height, width, rows, columns;
};

// With no positions to find, the rows of a window are combined first, in a padded line.
class Maxima : Geometry {
 public:
  explicit Maxima(Geometry geometry) : Geometry(std::move(geometry)) {
    for (int64_t tap = 0; tap < window.size[1]; ++tap) {
      std::vector<int64_t> positions(columns);
      for (int64_t i = 0; i < columns; ++i)
        positions[i] = InputOf(1, i, tap) + window.pad_before[1];
      picks_.emplace_back(std::span<const int64_t>(positions), padded_width());
    }
  }

  int64_t scratch_bytes() const {
    return (padded_width() + LanePicks::kN) * int64_t{sizeof(float)};
  }

  void Run(const KernelArgs& args, int64_t task, std::byte* scratch) const {
    auto* line = reinterpret_cast<float*>(scratch);
    float *inside = line + window.pad_before[1], *to = args.output_as<float>() + task * columns;
    int64_t first = InputOf(0, task % rows, 0), count = window.size[0];
    for (; count > 0 && first < 0; --count) first += window.dilation[0];
    count = std::min(count, first < height ? CeilDiv(height - first, window.dilation[0]) : 0);
    const int64_t start = (task / rows * height + (count > 0 ? first : 0)) * width;
    Fold(args.input<float>(0) + start, window.dilation[0] * width, count, width, inside);
    std::fill(line, inside, -INFINITY);
    std::fill(inside + width, line + padded_width(), -INFINITY);
    if (window.stride[1] == 1) return Fold(line, window.dilation[1], window.size[1], columns, to);
    for (int64_t group = 0; group < picks_[0].group_count(); ++group) {
      auto best = hn::Neg(hn::Inf(D()));
      for (const LanePicks& tap : picks_) best = MaxOrNan(best, tap.Pick(line, group));
      picks_[0].Store(best, D(), to, group);
    }
  }

 private:
  // The maxima of `count` arrays of `size` that lie `stride` apart.
  static HWY_INLINE void Fold(const float* from, int64_t stride, int64_t count, int64_t size,
                              float* to) {
    const auto fold = [=](const auto& load) HWY_ATTR {
      auto best = count > 0 ? load(from) : hn::Neg(hn::Inf(D()));
      for (int64_t i = 1; i < count; ++i) best = MaxOrNan(best, load(from + i * stride));
      return best;
    };
    if (size < LanePicks::kN)
      return hn::StoreN(fold([=](const float* at) HWY_ATTR { return hn::LoadN(D(), at, size); }),
                        D(), to, size);
    for (int64_t next = 0; next < size; next += LanePicks::kN) {
      const int64_t i = std::min(next, size - LanePicks::kN);
      hn::StoreU(fold([=](const float* at) HWY_ATTR { return hn::LoadU(D(), at + i); }), D(),
                 to + i);
    }
  }

  std::vector<LanePicks> picks_;  // For each tap across.
};

class Winners : Geometry {
 public:
  explicit Winners(Geometry geometry) : Geometry(std::move(geometry)) {
    for (int64_t tap = 0; tap < window.size[1]; ++tap) {
      std::vector<int32_t> inside;
      for (int64_t i = 0; i < columns; ++i) {
        const int64_t column = InputOf(1, i, tap);
        inside.push_back(static_cast<int32_t>(std::clamp<int64_t>(column, 0, width - 1)));
        positions_.push_back(column == inside.back() ? inside.back() : -1);
      }
      picks_.emplace_back(std::span<const int32_t>(inside), width);
    }
  }

  int64_t scratch_bytes() const { return columns * int64_t{sizeof(int32_t)}; }

  void Run(const KernelArgs& args, int64_t task, std::byte* scratch) const {
    auto* winners = reinterpret_cast<int32_t*>(scratch);
    const int64_t plane = task / rows * height * width;
    for (int64_t group = 0; group < picks_[0].group_count(); ++group) {
      auto best = hn::Neg(hn::Inf(D()));
      auto winner = hn::Set(Ints(), -1);
      for (int64_t down = 0; down < window.size[0]; ++down) {
        const int64_t row = InputOf(0, task % rows, down);
        if (row < 0 || row >= height) continue;
        const float* from = args.input<float>(0) + plane + row * width;
        for (int64_t tap = 0; tap < std::ssize(picks_); ++tap) {
          const auto value = picks_[tap].Pick(from, group);
          const auto column = picks_[tap].Load(Ints(), &positions_[tap * columns], group);
          const auto is_larger = hn::AndNot(hn::Le(value, best), hn::Eq(best, best));
          const auto wins =
              hn::AndNot(hn::IsNegative(column),
                         hn::Or(hn::RebindMask(Ints(), is_larger), hn::IsNegative(winner)));
          best = hn::IfThenElse(hn::RebindMask(D(), wins), value, best);
          winner = hn::IfThenElse(
              wins, hn::Add(column, hn::Set(Ints(), static_cast<int32_t>(row * width))), winner);
        }
      }
      picks_[0].Store(best, D(), args.output_as<float>() + task * columns, group);
      picks_[0].Store(winner, Ints(), winners, group);
    }
    auto* indices = reinterpret_cast<int64_t*>(args.extra_outputs[0]) + task * columns;
    for (int64_t i = 0; i < columns; ++i) indices[i] = winners[i] < 0 ? -1 : plane + winners[i];
  }

 private:
  // For each tap across. A position in the padding is -1.
  std::vector<LanePicks> picks_;
  std::vector<int32_t> positions_;
};

template <typename Finder>
std::unique_ptr<Kernel> KernelOf(const Geometry& geometry, const KernelRequest& request,
                                 ThreadPool& pool) {
  const Finder finder(geometry);
  const RowsWithScratch rows(
      pool, request.output.element_count() / geometry.columns,
      0.4 * static_cast<double>(geometry.columns * Product(geometry.window.size)),
      finder.scratch_bytes());
  KernelSpec spec = KernelSpec::RowMajor("window maxima", request);
  spec.scratch_bytes = rows.scratch_bytes();
  return MakeKernel(std::move(spec), [=](const KernelArgs& args, Stream&) {
    rows.Run(args.scratch,
             [&](int64_t row, std::byte* scratch) { finder.Run(args, row, scratch); });
    return absl::OkStatus();
  });
}

KernelOr MakeWindowMaxima(const KernelRequest& request, ThreadPool& pool) {
  const Layout& x = request.inputs[0];
  Geometry geometry{{}, x.dim(2), x.dim(3), request.output.dim(2), request.output.dim(3)};
  const double* next = std::get<prim::Composite>(request.primitive).attributes.data();
  composites::VisitWindow(geometry.window, composites::ReaderFrom(next));
  constexpr int64_t kMaxPadding = 1024, kMaxTaps = 49;
  if (geometry.window.size[0] > kMaxTaps / geometry.window.size[1]) {
    return Decline("for so large a window, an axis at a time is much less work");
  }
  if (x.dtype != DType::kFloat32 || geometry.padded_width() > geometry.width + kMaxPadding ||
      !LanePicks::Suits(geometry.columns * geometry.window.size[1],
                        geometry.height * geometry.padded_width())) {
    return Decline("it is no float32 image of an ordinary size");
  }
  return request.extra_outputs.empty() ? KernelOf<Maxima>(geometry, request, pool)
                                       : KernelOf<Winners>(geometry, request, pool);
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(MakeWindowMaxima);

KernelOr PrepareWindowMaxima(const KernelRequest& request, ThreadPool& pool) {
  if (request.inputs[0].rank() != 4) return Decline("its window is not 2-D");
  return HWY_DYNAMIC_DISPATCH(MakeWindowMaxima)(request, pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
