#include "kernels/cpu/ordered/suppress.h"

#include <algorithm>

#include "kernels/backend/yield_point.h"
#include "kernels/cpu/ordered/rows_with_scratch.h"

namespace opserve::cpu {
namespace {

constexpr int64_t kBlock = 64;
constexpr size_t kComparisonsPerYield = 1 << 16;

struct Box {
  // A corner that is NaN makes the area NaN.
  explicit Box(const float* corners) {
    std::tie(top, bottom) = std::minmax(corners[0], corners[2]);
    std::tie(left, right) = std::minmax(corners[1], corners[3]);
    area = (bottom - top) * (right - left);
  }

  float top, left, bottom, right, area;
};

float IntersectionOverUnion(const Box& a, const Box& b) {
  const float height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  const float width = std::min(a.right, b.right) - std::max(a.left, b.left);
  const float intersection = std::max(height, 0.0f) * std::max(width, 0.0f);
  return intersection / (a.area + b.area - intersection);
}

struct Candidate {
  float score;
  int64_t position;
};

bool IsWorse(const Candidate& a, const Candidate& b) {
  return a.score != b.score ? a.score < b.score : a.position > b.position;
}

// The scratch holds a Candidate per score, then a Box per result.
void SuppressRow(const float* corners, std::span<const float> scores, float max_overlap,
                 float min_score, std::span<int64_t> result, std::byte* scratch) {
  // A heap, since the result is often full long before the worst candidate.
  Candidate* const heap = reinterpret_cast<Candidate*>(scratch);
  Candidate* end = heap;
  for (int64_t first = 0; first < std::ssize(scores); first += kBlock) {
    const int64_t last = std::min(first + kBlock, std::ssize(scores));
    // Most blocks have no candidate, and counting is vectorized.
    int found = 0;
    for (int64_t i = first; i < last; ++i) found += scores[i] > min_score ? 1 : 0;
    for (int64_t i = first; found > 0 && i < last; ++i) {
      if (scores[i] > min_score) *end++ = {scores[i], i};
    }
  }
  std::make_heap(heap, end, IsWorse);

  Box* const kept = reinterpret_cast<Box*>(heap + scores.size());
  size_t count = 0, comparisons = 0;
  while (end != heap && count < result.size()) {
    // In the worst case, each candidate is kept, and meets all those before it.
    comparisons += count;
    if (comparisons >= kComparisonsPerYield) {
      if (!Yield()) return;
      comparisons = 0;
    }
    std::pop_heap(heap, end--, IsWorse);
    const Box box(corners + 4 * end->position);
    const auto overlaps = [&](const Box& other) {
      return IntersectionOverUnion(box, other) > max_overlap;
    };
    if (std::any_of(kept, kept + count, overlaps)) continue;
    kept[count] = box;
    result[count++] = end->position;
  }
  std::ranges::fill(result.subspan(count), -1);
}

}  // namespace

KernelOr PrepareSuppress(const KernelRequest& request, ThreadPool& pool) {
  const int64_t size = request.inputs[0].dim(1);
  const int64_t classes = request.output.dim(1), k = request.output.dim(2);
  const RowsWithScratch rows(pool, request.output.dim(0) * classes, 50 * static_cast<double>(size),
                             size * int64_t{sizeof(Candidate)} + k * int64_t{sizeof(Box)});
  KernelSpec spec = KernelSpec::RowMajor("greedy suppression", request);
  spec.scratch_bytes = rows.scratch_bytes();
  return MakeKernel(std::move(spec), [=](const KernelArgs& args, Stream&) {
    const float* thresholds = args.input<float>(2);
    rows.Run(args.scratch, [&](int64_t row, std::byte* scratch) {
      SuppressRow(args.input<float>(0) + row / classes * size * 4,
                  std::span(args.input<float>(1) + row * size, size), thresholds[0], thresholds[1],
                  std::span(args.output_as<int64_t>() + row * k, k), scratch);
    });
    return absl::OkStatus();
  });
}

}  // namespace opserve::cpu
