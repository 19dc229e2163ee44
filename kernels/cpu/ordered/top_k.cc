#include "kernels/cpu/ordered/top_k.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "kernels/backend/sort_key.h"
#include "kernels/backend/yield_point.h"
#include "kernels/cpu/ordered/rows_with_scratch.h"
#include "kernels/cpu/ranking.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/ordered/top_k.cc"
#include <hwy/foreach_target.h>  // Must precede the per-target headers.

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

constexpr int kDigitBits = 8, kDigitValues = 1 << kDigitBits;
constexpr int64_t kLongRow = 1 << 16;  // A longer one yields between its passes.

// Each key above its position, so that equal keys keep their order. Both have at most 32 bits.
template <typename Word>
void PairUp(const SortKey<Word> key, const Word* row, int64_t size, uint64_t* pairs) {
  for (int64_t i = 0; i < size; ++i) pairs[i] = uint64_t{key(row[i])} << 32 | i;
}

// Ranks rows of elements whose bits are Words.
template <typename Word>
class Ranker {
 public:
  Ranker(SortKey<Word> key, int64_t size, int64_t k) : key_(key), size_(size), k_(k) {}

  enum class Method { kSelection, kQuicksort, kRadixSort };

  // Selection is quicker where most elements are never candidates. Quicksort needs a key and a
  // position to fit 64 bits, and cannot yield.
  Method method() const {
    if (k_ <= kFew || k_ <= size_ / 64) return Method::kSelection;
    const bool is_quick =
        sizeof(Word) <= 4 && size_ <= (kDigits > 2 ? kMaxQuicksort : kDigitValues);
    return is_quick ? Method::kQuicksort : Method::kRadixSort;
  }

  int64_t scratch_bytes() const {
    if (method() == Method::kSelection) return k_ * int64_t{sizeof(Candidate)};
    const int copies = method() == Method::kQuicksort ? k_ < size_ : std::min(kDigits - 1, 2);
    return copies * size_ * int64_t{sizeof(int64_t)};
  }

  void Rank(const Word* row, int64_t* best, std::byte* scratch) const {
    switch (method()) {
      case Method::kSelection:
        return Select(row, best, {reinterpret_cast<Candidate*>(scratch), static_cast<size_t>(k_)});
      case Method::kQuicksort:
        return Quicksort(
            row, best,
            reinterpret_cast<uint64_t*>(k_ < size_ ? scratch : reinterpret_cast<std::byte*>(best)));
      case Method::kRadixSort: return RadixSort(row, best, reinterpret_cast<int64_t*>(scratch));
    }
  }

 private:
  using Candidate = std::pair<Word, int64_t>;  // A key and its position.

  static constexpr int kDigits = sizeof(Word) * 8 / kDigitBits;
  static constexpr int64_t kRun = 32, kFew = 16, kMaxQuicksort = 1 << 22;

  // Replaces the worst, which is the first: of a few in descending order, or else of a heap.
  static void Admit(std::span<Candidate> best, Candidate next) {
    if (best.size() > kFew) {
      std::ranges::pop_heap(best);
      best.back() = next;
      std::ranges::push_heap(best);
      return;
    }
    size_t i = 1;
    for (; i < best.size() && best[i].first > next.first; ++i) best[i - 1] = best[i];
    best[i - 1] = next;
  }

  // A bit for each element of a run whose key is below `worst`.
  uint32_t Contenders(const Word* run, Word worst) const {
    using D = hn::CappedTag<Word, kRun>;
    const SortKey<Word> key = key_;
    std::array<Word, kRun> keys;  // Of a fixed length, so that the compiler vectorises it.
    for (int64_t i = 0; i < kRun; ++i) keys[i] = key(run[i]);
    uint32_t bits = 0;
    OPSERVE_UNROLL
    for (int64_t i = 0; i < kRun; i += kLanes<D>) {
      bits |= hn::BitsFromMask(D(), hn::Lt(hn::LoadU(D(), &keys[i]), hn::Set(D(), worst))) << i;
    }
    return bits;
  }

  void Select(const Word* row, int64_t* positions, std::span<Candidate> best) const {
    for (int64_t i = 0; i < k_; ++i) best[i] = {key_(row[i]), i};
    std::ranges::sort(best, std::greater());  // That is a heap too.
    const auto offer = [&](int64_t i) {
      if (const Word key = key_(row[i]); key < best[0].first) Admit(best, {key, i});
    };
    int64_t start = k_;
    for (; start + kRun <= size_; start += kRun) {
      for (uint32_t bits = Contenders(row + start, best[0].first); bits != 0; bits &= bits - 1)
        offer(start + std::countr_zero(bits));
    }
    for (; start < size_; ++start) offer(start);
    if (k_ > kFew) std::ranges::sort(best, std::greater());
    for (int64_t i = 0; i < k_; ++i) positions[i] = best[k_ - 1 - i].second;
  }

  void Quicksort(const Word* row, int64_t* best, uint64_t* pairs) const {
    PairUp(key_, row, size_, pairs);
    hwy::VQSort(pairs, size_, hwy::SortAscending());
    for (int64_t i = 0; i < k_; ++i) best[i] = static_cast<uint32_t>(pairs[i]);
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
std::unique_ptr<Kernel> KernelOf(SortKey<Word> key, const KernelRequest& request,
                                 ThreadPool& pool) {
  constexpr const char* kNames[] = {"selection", "quicksort", "radix sort"};
  const Layout& x = request.inputs[0];
  const int64_t size = x.dim(-1), k = request.output.dim(-1);
  const Ranker<Word> ranker(key, size, k);
  const RowsWithScratch rows(pool, x.element_count() / size, static_cast<double>(size + 20 * k),
                             ranker.scratch_bytes());
  KernelSpec spec = KernelSpec::RowMajor(kNames[static_cast<int>(ranker.method())], request);
  spec.scratch_bytes = rows.scratch_bytes();
  return MakeKernel(std::move(spec), [=](const KernelArgs& args, Stream&) {
    rows.Run(args.scratch, [&](int64_t row, std::byte* scratch) {
      ranker.Rank(args.input<Word>(0) + row * size, args.output_as<int64_t>() + row * k, scratch);
    });
    return absl::OkStatus();
  });
}

template <typename Word>
std::unique_ptr<Kernel> QuickselectOf(SortKey<Word> key, const KernelRequest& request,
                                      ThreadPool& pool) {
  const int64_t size = request.inputs[0].dim(1);
  const RowsWithScratch rows(pool, request.output.dim(0), 3 * static_cast<double>(size),
                             size * int64_t{sizeof(uint64_t)});
  KernelSpec spec = KernelSpec::RowMajor("quickselect", request);
  spec.scratch_bytes = rows.scratch_bytes();
  return MakeKernel(std::move(spec), [=](const KernelArgs& args, Stream&) {
    rows.Run(args.scratch, [&](int64_t row, std::byte* scratch) {
      auto* const pairs = reinterpret_cast<uint64_t*>(scratch);
      const int64_t rank = args.input<int64_t>(1)[row];
      PairUp(key, args.input<Word>(0) + row * size, size, pairs);
      hwy::VQSelect(pairs, size, rank, hwy::SortAscending());
      args.output_as<int64_t>()[row] = static_cast<uint32_t>(pairs[rank]);
    });
    return absl::OkStatus();
  });
}

KernelOr MakePositionAtRank(const KernelRequest& request, ThreadPool& pool) {
  const bool largest = std::get<prim::Composite>(request.primitive).attributes[0] != 0;
  return WithSortKey(request.inputs[0].dtype, largest,
                     [&](auto key) { return QuickselectOf(key, request, pool); });
}

KernelOr MakeTopK(const KernelRequest& request, ThreadPool& pool) {
  return WithSortKey(request.inputs[0].dtype, std::get<prim::TopK>(request.primitive).largest,
                     [&](auto key) { return KernelOf(key, request, pool); });
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(MakePositionAtRank);
HWY_EXPORT(MakeTopK);

KernelOr PreparePositionAtRank(const KernelRequest& request, ThreadPool& pool) {
  constexpr int64_t kMaxSize = 1 << 26;  // It cannot yield within a row.
  if (ByteSize(request.inputs[0].dtype) > 4 || request.inputs[0].dim(1) > kMaxSize) {
    return Decline("its keys are too wide, or its rows too long");
  }
  return HWY_DYNAMIC_DISPATCH(MakePositionAtRank)(request, pool);
}

KernelOr PrepareTopK(const KernelRequest& request, ThreadPool& pool) {
  return HWY_DYNAMIC_DISPATCH(MakeTopK)(request, pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
