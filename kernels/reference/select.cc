// TopK and Suppress.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/reference/kernels.h"
#include "kernels/reference/scalar.h"

namespace opserve::reference {
namespace {

// The positions of `values` from the largest or the smallest on.
std::vector<int64_t> Ranking(const std::vector<Scalar>& values, bool largest) {
  const auto is_less = [](Scalar a, Scalar b) { return std::isnan(b) ? !std::isnan(a) : a < b; };
  std::vector<int64_t> positions(values.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::ranges::stable_sort(positions, [&](int64_t i, int64_t j) {
    return largest ? is_less(values[j], values[i]) : is_less(values[i], values[j]);
  });
  return positions;
}

// NaN for two boxes without area, and for a corner that is NaN.
float IntersectionOverUnion(const float* a, const float* b) {
  float intersection = 1, area_a = 1, area_b = 1;
  for (const int axis : {0, 1}) {
    const auto [a_low, a_high] = std::minmax(a[axis], a[axis + 2]);
    const auto [b_low, b_high] = std::minmax(b[axis], b[axis + 2]);
    intersection *= std::max(std::min(a_high, b_high) - std::max(a_low, b_low), 0.0f);
    area_a *= a_high - a_low;
    area_b *= b_high - b_low;
  }
  return intersection / (area_a + area_b - intersection);
}

}  // namespace

std::unique_ptr<Kernel> Prepare(const prim::TopK& top, const KernelRequest& request) {
  const KernelSpec spec = KernelSpec::RowMajor("loops", request);
  return MakeKernel(spec, [=](const KernelArgs& args, Stream&) {
    const Layout& x = spec.inputs[0].layout;
    const int64_t size = x.dim(-1), k = spec.output.dim(-1);
    std::vector<Scalar> values(size);
    for (int64_t row = 0; row < x.element_count() / size && Yield(); ++row) {
      for (int64_t i = 0; i < size; ++i) {
        values[i] = Load(x.dtype, args.inputs[0] + (row * size + i) * ByteSize(x.dtype));
      }
      std::copy_n(Ranking(values, top.largest).begin(), k, args.output_as<int64_t>() + row * k);
    }
    return absl::OkStatus();
  });
}

std::unique_ptr<Kernel> Prepare(const prim::Suppress& /*suppress*/, const KernelRequest& request) {
  return MakeKernel(KernelSpec::RowMajor("loops", request), [=](const KernelArgs& args, Stream&) {
    const int64_t classes = request.output.dim(1), size = request.inputs[0].dim(1);
    const float max_overlap = args.input<float>(2)[0], min_score = args.input<float>(2)[1];
    for (int64_t row = 0; row < request.output.dim(0) * classes && Yield(); ++row) {
      const float* boxes = args.input<float>(0) + row / classes * size * 4;
      const float* scores = args.input<float>(1) + row * size;
      std::vector<int64_t> kept;
      for (const int64_t box : Ranking({scores, scores + size}, /*largest=*/true)) {
        const auto overlaps = [&](int64_t other) {
          return IntersectionOverUnion(boxes + 4 * box, boxes + 4 * other) > max_overlap;
        };
        if (!(scores[box] > min_score)) continue;
        if (!Yield()) break;
        if (std::ranges::none_of(kept, overlaps)) kept.push_back(box);
        if (std::ssize(kept) == request.output.dim(2)) break;
      }
      kept.resize(request.output.dim(2), -1);
      std::ranges::copy(kept, args.output_as<int64_t>() + row * kept.size());
    }
    return absl::OkStatus();
  });
}

}  // namespace opserve::reference
