#include "kernels/cpu/ordered/top_k.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "kernels/backend/sort_key.h"
#include "kernels/backend/yield_point.h"
#include "kernels/cpu/ordered/rows_with_scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/ordered/top_k.cc"
#include <hwy/foreach_target.h>  // Must precede the per-target headers.

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

constexpr int kDigitBits = 8, kDigitValues = 1 << kDigitBits;
constexpr int64_t kLongRow = 1 << 16;  // A longer one yields between its passes.

// Ranks rows of elements whose bits are Words.
template <typename Word>
class Ranker {
 public:
  Ranker(SortKey<Word> key, int64_t size, int64_t k) : key_(key), size_(size), k_(k) {}

  // A heap is quicker where most elements never enter it, or a row is short beside the counters.
  bool uses_radix_sort() const { return k_ > 16 && k_ > size_ / 64; }

  int64_t scratch_bytes() const {
    return uses_radix_sort() ? std::min(kDigits - 1, 2) * size_ * int64_t{sizeof(int64_t)} : 0;
  }

  void Rank(const Word* row, int64_t* best, std::byte* scratch) const {
    uses_radix_sort() ? RadixSort(row, best, reinterpret_cast<int64_t*>(scratch))
                      : Select(row, best);
  }

 private:
  static constexpr int kDigits = sizeof(Word) * 8 / kDigitBits;
  static constexpr int64_t kRun = 32;

  // Of a fixed length, so that the compiler vectorises it.
  Word LeastKeyOfRun(const Word* run) const {
    const SortKey<Word> key = key_;
    Word least = std::numeric_limits<Word>::max();
    for (int64_t i = 0; i < kRun; ++i) least = std::min(least, key(run[i]));
    return least;
  }

  // Most runs have nothing for the heap, and are passed over whole.
  void Select(const Word* row, int64_t* best) const {
    const auto key_and_position = [&](int64_t i) { return std::pair(key_(row[i]), i); };
    const std::span heap(best, k_);
    std::iota(heap.begin(), heap.end(), 0);
    std::ranges::make_heap(heap, {}, key_and_position);
    Word worst = key_(row[heap[0]]);
    for (int64_t start = k_; start < size_; start += kRun) {
      if (start + kRun <= size_ && LeastKeyOfRun(row + start) >= worst) continue;
      for (int64_t i = start; i < std::min(start + kRun, size_); ++i) {
        if (key_(row[i]) >= worst) continue;
        if (k_ > 1) std::ranges::pop_heap(heap, {}, key_and_position);
        heap.back() = i;
        if (k_ > 1) std::ranges::push_heap(heap, {}, key_and_position);
        worst = key_(row[heap[0]]);
      }
    }
    std::ranges::sort_heap(heap, {}, key_and_position);
  }

  // Sorts positions by one digit after another, from the lowest. Each pass is stable.
  void RadixSort(const Word* row, int64_t* best, int64_t* scratch) const {
    const int64_t* from = nullptr;
    for (int pass = 0; pass < kDigits; ++pass) {
      if (size_ > kLongRow && !Yield()) return;
      const auto digit_at = [&, key = key_](int64_t i) {
        return key(row[i]) >> (pass * kDigitBits) & (kDigitValues - 1);
      };
      std::array<int64_t, kDigitValues> places{};
      for (int64_t i = 0; i < size_; ++i) ++places[digit_at(i)];
      std::exclusive_scan(places.begin(), places.end(), places.begin(), int64_t{0});

      const bool is_last = pass == kDigits - 1;
      const std::span to =
          is_last ? std::span(best, k_) : std::span(scratch + pass % 2 * size_, size_);
      for (int64_t i = 0; i < size_; ++i) {
        const int64_t position = pass == 0 ? i : from[i];
        const int64_t place = places[digit_at(position)]++;
        if (place < std::ssize(to)) to[place] = position;
      }
      from = to.data();
    }
  }

  SortKey<Word> key_;
  int64_t size_, k_;
};

template <typename Word>
std::unique_ptr<Kernel> KernelOf(const KernelRequest& request, ThreadPool& pool) {
  const Layout& x = request.inputs[0];
  const int64_t size = x.dim(-1), k = request.output.dim(-1);
  const Ranker<Word> ranker({x.dtype, std::get<prim::TopK>(request.primitive).largest}, size, k);
  const RowsWithScratch rows(pool, x.element_count() / size, static_cast<double>(size + 20 * k),
                             ranker.scratch_bytes());
  KernelSpec spec =
      KernelSpec::RowMajor(ranker.uses_radix_sort() ? "radix sort" : "selection", request);
  spec.scratch_bytes = rows.scratch_bytes();
  return MakeKernel(std::move(spec), [=](const KernelArgs& args, Stream&) {
    rows.Run(args.scratch, [&](int64_t row, std::byte* scratch) {
      ranker.Rank(args.input<Word>(0) + row * size, args.output_as<int64_t>() + row * k, scratch);
    });
    return absl::OkStatus();
  });
}

KernelOr MakeTopK(const KernelRequest& request, ThreadPool& pool) {
  switch (ByteSize(request.inputs[0].dtype)) {
    case 1: return KernelOf<uint8_t>(request, pool);
    case 2: return KernelOf<uint16_t>(request, pool);
    case 4: return KernelOf<uint32_t>(request, pool);
    default: return KernelOf<uint64_t>(request, pool);
  }
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(MakeTopK);

KernelOr PrepareTopK(const KernelRequest& request, ThreadPool& pool) {
  return HWY_DYNAMIC_DISPATCH(MakeTopK)(request, pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
