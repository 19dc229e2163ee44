// Reads the same positions from many rows of 32-bit elements. Where a vector's positions lie close
// together, as in a pad, a resize or a strided slice, that is two loads and a shuffle.
//
// Include it after <hwy/foreach_target.h>; like Highway's headers, it is read once per target.
#if defined(OPSERVE_CPU_LANE_PICKS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CPU_LANE_PICKS_INL_H_
#undef OPSERVE_CPU_LANE_PICKS_INL_H_
#else
#define OPSERVE_CPU_LANE_PICKS_INL_H_
#endif

#include <algorithm>
#include <span>
#include <vector>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {

class LanePicks {
 public:
  using D = hn::ScalableTag<float>;
  using Ints = hn::RebindToSigned<D>;
  static constexpr int64_t kN = kLanes<D>;

  // Its tables are on the heap, so they must stay small.
  static bool Suits(int64_t position_count, int64_t row_size) {
    return position_count <= (1 << 20) && row_size <= INT32_MAX;
  }

  // `positions` are in [-row_size, row_size).
  template <typename Index>
  LanePicks(std::span<const Index> positions, int64_t row_size)
      : count_(std::ssize(positions)), bases_((count_ + kN - 1) / kN), lanes_(bases_.size() * kN) {
    for (int64_t group = 0; group < group_count(); ++group) {
      const std::span lanes(&lanes_[group * kN], kN);
      for (int64_t i = 0; i < kN; ++i) {
        const int64_t position = positions[std::min(StartOf(group) + i, count_ - 1)];
        lanes[i] = static_cast<int32_t>(position < 0 ? position + row_size : position);
      }
      const auto [first, last] = std::ranges::minmax(lanes);
      const int64_t base = last - first < 2 * kN ? std::min<int64_t>(first, row_size - 2 * kN) : -1;
      bases_[group] = static_cast<int32_t>(base);
      for (int32_t& lane : lanes) lane -= std::max(bases_[group], 0);
    }
  }

  int64_t group_count() const { return std::ssize(bases_); }

  HWY_INLINE hn::Vec<D> Pick(const float* row, int64_t group) const {
    return PickLanes(row, bases_[group], &lanes_[group * kN]);
  }

  // For at least a vector of positions.
  HWY_INLINE void PickAll(const float* row, float* to) const {
    // Or each store, which may alias anything, would have them read again.
    const int32_t *bases = bases_.data(), *lanes = lanes_.data();
    const int64_t last = count_ - kN;
    for (int64_t i = 0; i < last; i += kN, lanes += kN)
      hn::StoreU(PickLanes(row, *bases++, lanes), D(), to + i);
    hn::StoreU(PickLanes(row, *bases, lanes), D(), to + last);
  }

  // These two are on arrays with an element for each position.
  template <typename Tag>
  HWY_INLINE hn::Vec<Tag> Load(Tag d, const hn::TFromD<Tag>* from, int64_t group) const {
    return count_ < kN ? hn::LoadN(d, from, count_) : hn::LoadU(d, from + StartOf(group));
  }
  template <typename Tag>
  HWY_INLINE void Store(hn::Vec<Tag> values, Tag d, hn::TFromD<Tag>* to, int64_t group) const {
    count_ < kN ? hn::StoreN(values, d, to, count_) : hn::StoreU(values, d, to + StartOf(group));
  }

 private:
  static HWY_INLINE hn::Vec<D> PickLanes(const float* row, int32_t base, const int32_t* table) {
    const auto lanes = hn::LoadU(Ints(), table);
    if (base < 0) return hn::GatherIndex(D(), row, lanes);
    return hn::TwoTablesLookupLanes(D(), hn::LoadU(D(), row + base),
                                    hn::LoadU(D(), row + base + kN),
                                    hn::IndicesFromVec(D(), lanes));
  }

  // The last group overlaps the one before it, so there is no tail.
  int64_t StartOf(int64_t group) const {
    return std::max<int64_t>(std::min(group * kN, count_ - kN), 0);
  }

  int64_t count_;
  std::vector<int32_t> bases_;  // Negative where the lanes are too far apart, and count from 0.
  std::vector<int32_t> lanes_;
};

}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CPU_LANE_PICKS_INL_H_
