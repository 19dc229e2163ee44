#include "kernels/cpu/ordered/arg_extreme.h"

#include <algorithm>
#include <array>

#include "kernels/backend/along_axis.h"
#include "kernels/cpu/ranking.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/ordered/arg_extreme.cc"
#include <hwy/foreach_target.h>  // Must precede the per-target headers.

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

// In each lane, the largest value so far and its position.
template <typename D, bool kPrefersLast>
struct Contest {
  using Ints = hn::RebindToSigned<D>;

  HWY_INLINE void Enter(hn::Vec<D> value, hn::Vec<Ints> position) {
    const auto wins = kPrefersLast ? hn::Or(hn::Ge(value, best), hn::IsNaN(value))
                                   : hn::AndNot(hn::Le(value, best), hn::Eq(best, best));
    best = hn::IfThenElse(wins, value, best);
    winner = hn::IfThenElse(hn::RebindMask(Ints(), wins), position, winner);
  }

  hn::Vec<D> best;
  hn::Vec<Ints> winner;
};

// `sign` is 1 to seek the largest, or -1. The last vector of a row overlaps the one before it.
template <typename D, bool kPrefersLast>
int64_t SearchRow(const float* row, int64_t size, float sign) {
  const hn::RebindToSigned<D> ints;
  const auto at = [&](int64_t i)
                      HWY_ATTR { return hn::Mul(hn::LoadU(D(), row + i), hn::Set(D(), sign)); };
  const auto first = hn::Iota(ints, 0);
  Contest<D, kPrefersLast> contest{at(0), first};
  for (int64_t next = kLanes<D>; next < size; next += kLanes<D>) {
    const auto start = static_cast<int32_t>(std::min(next, size - kLanes<D>));
    contest.Enter(at(start), hn::Add(first, hn::Set(ints, start)));
  }
  auto is_best = hn::IsNaN(contest.best);
  if (hn::AllFalse(D(), is_best)) is_best = hn::Eq(contest.best, hn::MaxOfLanes(D(), contest.best));
  const auto winners = hn::IfThenElse(hn::RebindMask(ints, is_best), contest.winner,
                                      hn::Set(ints, kPrefersLast ? 0 : INT32_MAX));
  return kPrefersLast ? hn::ReduceMax(ints, winners) : hn::ReduceMin(ints, winners);
}

// A task searches this many vectors of neighbouring columns.
constexpr int64_t kStrip = 64;

template <typename D, bool kPrefersLast>
void SearchColumns(const AlongAxis& x, const float* from, int64_t column, float sign, int64_t* to) {
  const hn::RebindToSigned<D> ints;
  const int64_t vectors = std::min(kStrip, CeilDiv(x.inner - column, kLanes<D>)),
                last = x.inner - kLanes<D>;
  const auto start = [=](int64_t vector) { return std::min(column + vector * kLanes<D>, last); };
  const auto at = [&](int64_t vector) HWY_ATTR {
    return hn::Mul(hn::LoadU(D(), from + start(vector)), hn::Set(D(), sign));
  };
  std::array<Contest<D, kPrefersLast>, kStrip> contests;
  for (int64_t i = 0; i < vectors; ++i) contests[i] = {at(i), hn::Zero(ints)};
  for (int32_t row = 1; row < x.size; ++row) {
    from += x.inner;
    for (int64_t i = 0; i < vectors; ++i) contests[i].Enter(at(i), hn::Set(ints, row));
  }
  for (int64_t i = 0; i < vectors; ++i) {
    std::array<int32_t, kLanes<D>> winners;
    hn::StoreU(contests[i].winner, ints, winners.data());
    // What overlaps may be another task's.
    const int64_t own = column + i * kLanes<D>;
    std::copy(winners.begin() + (own - start(i)), winners.end(), to + own);
  }
}

template <typename D, bool kPrefersLast>
void Search(const AlongAxis& x, float sign, const KernelArgs& args, ThreadPool& pool) {
  const int64_t width = kStrip * kLanes<D>, strips = CeilDiv(x.inner, width);
  const double cost = 0.2 * static_cast<double>(x.size * std::min(x.inner, width));
  pool.ParallelFor(x.outer * strips, cost, [&](int64_t begin, int64_t end, int) HWY_ATTR {
    for (int64_t task = begin; task < end; ++task) {
      if (x.inner == 1) {
        args.output_as<int64_t>()[task] =
            SearchRow<D, kPrefersLast>(args.input<float>(0) + task * x.size, x.size, sign);
        continue;
      }
      const int64_t outer = task / strips;
      SearchColumns<D, kPrefersLast>(x, args.input<float>(0) + outer * x.size * x.inner,
                                     task % strips * width, sign,
                                     args.output_as<int64_t>() + outer * x.inner);
    }
  });
}

std::unique_ptr<Kernel> MakeArgExtreme(const KernelRequest& request, ThreadPool& pool) {
  using Whole = hn::CappedTag<float, 8>;
  using Single = hn::CappedTag<float, 1>;
  const auto& attributes = std::get<prim::Composite>(request.primitive).attributes;
  KernelSpec spec = KernelSpec::RowMajor("one-pass search", request);
  const AlongAxis x(request, spec);
  const bool prefers_last = attributes[2] != 0;
  const auto search = (x.inner == 1 ? x.size : x.inner) >= kLanes<Whole>
                          ? (prefers_last ? Search<Whole, true> : Search<Whole, false>)
                          : (prefers_last ? Search<Single, true> : Search<Single, false>);
  return MakeKernel(std::move(spec), [=, &pool, sign = attributes[1] != 0 ? 1.0f : -1.0f](
                                         const KernelArgs& args, Stream&) {
    search(x, sign, args, pool);
    return absl::OkStatus();
  });
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(MakeArgExtreme);

KernelOr PrepareArgExtreme(const KernelRequest& request, ThreadPool& pool) {
  const Layout& x = request.inputs[0];
  // A longer axis would be one long task.
  constexpr int64_t kMaxSize = 1 << 24;
  if (x.dtype != DType::kFloat32 || x.element_count() > kMaxSize * request.output.element_count()) {
    return Decline("it is no float32 axis of an ordinary size");
  }
  return HWY_DYNAMIC_DISPATCH(MakeArgExtreme)(request, pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
