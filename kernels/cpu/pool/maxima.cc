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

// A task is one row of the result.
class WindowMaxima {
 public:
  WindowMaxima(const KernelRequest& request, Window window)
      : window_(std::move(window)),
        height_(request.inputs[0].dim(2)),
        width_(request.inputs[0].dim(3)),
        rows_(request.output.dim(2)),
        columns_(request.output.dim(3)) {
    for (int64_t tap = 0; tap < window_.size[1]; ++tap) {
      std::vector<int32_t> inside;
      for (int64_t i = 0; i < columns_; ++i) {
        const int64_t column = InputOf(1, i, tap);
        inside.push_back(static_cast<int32_t>(std::clamp<int64_t>(column, 0, width_ - 1)));
        positions_.push_back(column == inside.back() ? inside.back() : -1);
      }
      picks_.emplace_back(std::span<const int32_t>(inside), width_);
    }
  }

  void Run(const KernelArgs& args, int64_t task, int32_t* winners) const {
    const int64_t plane = task / rows_ * height_ * width_;
    for (int64_t group = 0; group < picks_[0].group_count(); ++group) {
      auto best = hn::Neg(hn::Inf(D()));
      auto winner = hn::Set(Ints(), -1);
      for (int64_t down = 0; down < window_.size[0]; ++down) {
        const int64_t row = InputOf(0, task % rows_, down);
        if (row < 0 || row >= height_) continue;
        const float* from = args.input<float>(0) + plane + row * width_;
        for (int64_t tap = 0; tap < std::ssize(picks_); ++tap) {
          const auto value = picks_[tap].Pick(from, group);
          const auto column = picks_[tap].Load(Ints(), &positions_[tap * columns_], group);
          const auto is_larger = hn::AndNot(hn::Le(value, best), hn::Eq(best, best));
          const auto wins =
              hn::AndNot(hn::IsNegative(column),
                         hn::Or(hn::RebindMask(Ints(), is_larger), hn::IsNegative(winner)));
          best = hn::IfThenElse(hn::RebindMask(D(), wins), value, best);
          winner = hn::IfThenElse(
              wins, hn::Add(column, hn::Set(Ints(), static_cast<int32_t>(row * width_))), winner);
        }
      }
      picks_[0].Store(best, D(), args.output_as<float>() + task * columns_, group);
      picks_[0].Store(winner, Ints(), winners, group);
    }
    if (args.extra_outputs.empty()) return;
    auto* indices = reinterpret_cast<int64_t*>(args.extra_outputs[0]) + task * columns_;
    for (int64_t i = 0; i < columns_; ++i) indices[i] = winners[i] < 0 ? -1 : plane + winners[i];
  }

 private:
  using D = LanePicks::D;
  using Ints = LanePicks::Ints;

  int64_t InputOf(int axis, int64_t output, int64_t tap) const {
    return output * window_.stride[axis] + tap * window_.dilation[axis] - window_.pad_before[axis];
  }

  Window window_;
  int64_t height_, width_, rows_, columns_;
  // For each tap across. A position in the padding is -1.
  std::vector<LanePicks> picks_;
  std::vector<int32_t> positions_;
};

KernelOr MakeWindowMaxima(const KernelRequest& request, ThreadPool& pool) {
  Window window;
  const double* next = std::get<prim::Composite>(request.primitive).attributes.data();
  composites::VisitWindow(window, composites::ReaderFrom(next));
  const Layout& x = request.inputs[0];
  const int64_t columns = request.output.dim(3);
  if (x.dtype != DType::kFloat32 ||
      !LanePicks::Suits(columns * window.size[1], x.dim(2) * x.dim(3))) {
    return Decline("it is no float32 image of an ordinary size");
  }
  const RowsWithScratch rows(pool, request.output.element_count() / columns,
                             0.4 * static_cast<double>(columns * Product(window.size)),
                             columns * int64_t{sizeof(int32_t)});
  KernelSpec spec = KernelSpec::RowMajor("window maxima", request);
  spec.scratch_bytes = rows.scratch_bytes();
  return MakeKernel(std::move(spec), [rows, maxima = WindowMaxima(request, window)](
                                         const KernelArgs& args, Stream&) {
    rows.Run(args.scratch, [&](int64_t row, std::byte* scratch) {
      maxima.Run(args, row, reinterpret_cast<int32_t*>(scratch));
    });
    return absl::OkStatus();
  });
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(MakeWindowMaxima);

KernelOr PrepareWindowMaxima(const KernelRequest& request, ThreadPool& pool) {
  return HWY_DYNAMIC_DISPATCH(MakeWindowMaxima)(request, pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
