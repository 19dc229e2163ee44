#include "kernels/cpu/ordered/search.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "kernels/backend/sort_key.h"
#include "kernels/cpu/ranking.h"

namespace opserve::cpu {
namespace {

// Takes the steps of the composite's body, so that the two agree even on rows that do not ascend.
// Several values take them together, and their loads overlap.
template <size_t kCount, typename Word>
void Search(SortKey<Word> key, std::span<const Word> row, bool right, const Word* values,
            int64_t* places) {
  std::array<Word, kCount> sought;
  std::transform(values, values + kCount, sought.begin(), key);
  std::array<size_t, kCount> passed{};
  for (size_t step = std::bit_floor(row.size()); step > 0; step /= 2) {
#pragma GCC unroll 8
    for (size_t i = 0; i < kCount; ++i) {
      const size_t further = std::min(passed[i] + step, row.size());
      const Word probe = key(row[further - 1]);
      const size_t passes =
          size_t{probe < sought[i]} | (size_t{right} & size_t{probe == sought[i]});
      passed[i] += (further - passed[i]) & -passes;
    }
  }
  std::ranges::copy(passed, places);
}

template <typename Word>
std::unique_ptr<Kernel> SearcherOf(SortKey<Word> key, const KernelRequest& request,
                                   ThreadPool& pool) {
  constexpr int64_t kTogether = 8;
  const int64_t size = request.inputs[0].dim(-1), total = request.output.element_count();
  const int64_t each = total / (request.inputs[0].element_count() / size);
  const bool right = std::get<prim::Composite>(request.primitive).attributes[0] != 0;
  const double cost = 2.0 * std::bit_width(static_cast<uint64_t>(size));
  return MakeKernel(KernelSpec::RowMajor("binary search", request),
                    [=, &pool](const KernelArgs& args, Stream&) {
                      const Word* values = args.input<Word>(1);
                      auto* places = args.output_as<int64_t>();
                      pool.ParallelFor(total, cost, [&](int64_t i, int64_t end, int) {
                        while (i < end) {
                          const std::span row(args.input<Word>(0) + i / each * size, size);
                          const int64_t stop = std::min(end, (i / each + 1) * each);
                          for (; i + kTogether <= stop; i += kTogether)
                            Search<kTogether>(key, row, right, values + i, places + i);
                          for (; i < stop; ++i) Search<1>(key, row, right, values + i, places + i);
                        }
                      });
                      return absl::OkStatus();
                    });
}

template <typename Word>
std::unique_ptr<Kernel> RowSorterOf(SortKey<Word> key, const KernelRequest& request) {
  const int64_t count = request.inputs[0].dim(0), width = request.inputs[0].dim(1);
  return MakeKernel(
      KernelSpec::RowMajor("sort rows", request), [=](const KernelArgs& args, Stream&) {
        const std::span order(args.output_as<int64_t>(), count);
        std::iota(order.begin(), order.end(), 0);
        std::ranges::sort(order, [&, x = args.input<Word>(0)](int64_t a, int64_t b) {
          const std::span row(x + a * width, width);
          const auto [first, second] =
              std::ranges::mismatch(row, std::span(x + b * width, width), {}, key, key);
          return first == row.end() ? a < b : key(*first) < key(*second);
        });
        return absl::OkStatus();
      });
}

}  // namespace

KernelOr PrepareSearchSorted(const KernelRequest& request, ThreadPool& pool) {
  const Dims &rows = request.inputs[0].shape, &values = request.inputs[1].shape;
  if (values.size() + 1 < rows.size() ||
      !std::equal(rows.begin(), rows.end() - 1, values.begin())) {
    return Decline("its rows broadcast");
  }
  return WithSortKey(request.inputs[0].dtype, /*largest=*/false,
                     [&](auto key) { return SearcherOf(key, request, pool); });
}

KernelOr PrepareOrderOfRows(const KernelRequest& request, ThreadPool&) {
  constexpr int64_t kMaxRows = 1 << 20, kMaxElements = 1 << 25;
  const Layout& x = request.inputs[0];
  if (x.dim(0) > kMaxRows || x.element_count() > kMaxElements)
    return Decline("it has too many rows");
  return WithSortKey(x.dtype, /*largest=*/false,
                     [&](auto key) { return RowSorterOf(key, request); });
}

}  // namespace opserve::cpu
