#include "kernels/cpu/ordered/running_extreme.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/backend/along_axis.h"
#include "kernels/cpu/ranking.h"

namespace opserve::cpu {
namespace {

// A task takes this many neighbouring columns.
constexpr int64_t kStrip = 512;

// `sign` is 1 to seek the largest, or -1. A branch on the data would be mispredicted.
void ScanStrip(const AlongAxis x, const float* from, int64_t width, float sign, int64_t* to) {
  std::array<float, kStrip> best;
  std::array<int32_t, kStrip> winner;
  std::fill_n(best.begin(), width, -INFINITY);
  std::fill_n(winner.begin(), width, 0);
  for (int32_t row = 0; row < x.size; ++row, from += x.inner, to += x.inner) {
    for (int64_t i = 0; i < width; ++i) {
      const float value = from[i] * sign;
      const int32_t wins = -(int32_t{value >= best[i]} | int32_t{value != value});
      best[i] = wins != 0 ? value : best[i];
      to[i] = winner[i] = std::max(winner[i], row & wins);
    }
  }
}

}  // namespace

KernelOr PrepareRunningArgExtreme(const KernelRequest& request, ThreadPool& pool) {
  KernelSpec spec = KernelSpec::RowMajor("one-pass scan", request);
  const AlongAxis x(request, spec);
  if (request.inputs[0].dtype != DType::kFloat32 || x.size > INT32_MAX) {
    return Decline("it is no float32 axis of an ordinary size");
  }
  const float sign = std::get<prim::Composite>(request.primitive).attributes[1] != 0 ? 1 : -1;
  const int64_t strips = CeilDiv(x.inner, kStrip);
  return MakeKernel(std::move(spec), [=, &pool](const KernelArgs& args, Stream&) {
    pool.ParallelFor(x.outer * strips, static_cast<double>(x.size * std::min(x.inner, kStrip)),
                     [&](int64_t begin, int64_t end, int) {
                       for (int64_t task = begin; task < end; ++task) {
                         const int64_t column = task % strips * kStrip,
                                       offset = task / strips * x.size * x.inner + column;
                         ScanStrip(x, args.input<float>(0) + offset,
                                   std::min(kStrip, x.inner - column), sign,
                                   args.output_as<int64_t>() + offset);
                       }
                     });
    return absl::OkStatus();
  });
}

}  // namespace opserve::cpu
