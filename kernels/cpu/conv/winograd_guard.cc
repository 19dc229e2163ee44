#include "kernels/cpu/conv/winograd_guard.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <span>
#include <vector>

#include "kernels/ir/filter_summary.h"

namespace opserve::cpu {
namespace {

// A factor of 2 in a peak.
constexpr int32_t kOctave = 1 << 23;
constexpr int32_t kSpread = 4 * kOctave;
// The transforms scale values by less than 2^12 either way, which these leave room for.
constexpr double kSmallest = 0x1p-112, kLargest = 0x1p115;
constexpr WinogradGuard kAdmitsNone{0, -1, 0};

std::atomic<bool> unguarded = false;

int32_t PeakOf(double magnitude) { return std::bit_cast<int32_t>(static_cast<float>(magnitude)); }

// A slice is a filter's taps over one plane of one channel. Chance breaks these limits in fewer
// than one 3x3 slice in ten million, even in bfloat16.
bool IsOrdinarySlice(std::span<const float> taps, const FilterSummary& slice) {
  if (slice.is_zero()) return true;
  const auto count_below = [&](double share) {
    const double limit = share * slice.mean();
    if (slice.smallest >= limit) return slice.count - slice.positives - slice.negatives;
    return std::ranges::count_if(taps, [=](float tap) { return std::abs(tap) < limit; });
  };
  // A window has large pixels under three taps, or two at the image's edge.
  const bool hides_pixels = count_below(0x1p-17) >= 2 || count_below(0x1p-11) >= 3;
  const bool is_stencil = slice.quantum >= 1 || slice.AreScaledIntegers(32);
  return slice.mean() >= kSmallest && !hides_pixels && !is_stencil;
}

// A slice's fraction of its filter, over its channel's usual one. Trained 3x3 slices stay above
// 1/16. The few taps of a 1-D slice are more often all small by chance, and trained ones reach
// 1/512.
double LeastSliceShare(const TensorType& weights) {
  const bool is_short_row = weights.dim(-2) == 1 && weights.dim(-1) > 1 && weights.dim(-1) < 5;
  return is_short_row ? 0x1p-10 : 0x1p-6;
}

WinogradGuard GuardFor(const TensorType& type, const float* weights, std::span<int32_t> discounts) {
  std::ranges::fill(discounts, 0);
  if (unguarded) return {0, INT32_MAX, INT32_MAX, INT32_MAX};
  // A kernel of 3x1x1 is one slice.
  const int64_t plane_size = type.dim(-2) * type.dim(-1);
  const int64_t slice_size = plane_size > 1 ? plane_size : type.dim(2);
  const int64_t slices = type.element_count() / type.dim(0) / slice_size;
  const int64_t planes = slices / type.dim(1);

  struct Channel {
    FilterSummary weights;
    double shares = 0, least_share = INFINITY;  // Of its slices, in their filters.
  };
  std::vector<Channel> channels(discounts.size());
  std::vector<double> norms(slices);
  double least = kSmallest, most = kLargest, live_filters = 0;
  for (int64_t i = 0; i < type.dim(0); ++i) {
    FilterSummary filter;
    for (int64_t j = 0; j < slices; ++j, weights += slice_size) {
      const FilterSummary slice(weights, slice_size, 1);
      if (!IsOrdinarySlice({weights, weights + slice_size}, slice)) return kAdmitsNone;
      filter.Merge(slice);
      channels[j / planes].weights.Merge(slice);
      norms[j] = slice.norm;
    }
    if (filter.is_zero()) continue;
    if (filter.norm > kLargest || filter.is_round() || filter.has_one_sign()) return kAdmitsNone;
    least = std::max(least, kSmallest / filter.mean());
    most = std::min(most, kLargest / filter.norm);
    ++live_filters;
    for (int64_t j = 0; j < slices; ++j) {
      Channel& channel = channels[j / planes];
      channel.shares += norms[j] / filter.norm;
      channel.least_share = std::min(channel.least_share, norms[j] / filter.norm);
    }
  }

  const double strongest = std::ranges::max(channels, {}, &Channel::shares).shares;
  for (size_t i = 0; i < channels.size(); ++i) {
    const Channel& channel = channels[i];
    discounts[i] = INT32_MAX;
    if (channel.weights.is_zero()) continue;
    const double usual_share = channel.shares / live_filters / static_cast<double>(planes);
    if (channel.weights.is_round() || channel.least_share < LeastSliceShare(type) * usual_share) {
      return kAdmitsNone;
    }
    discounts[i] = std::min(std::ilogb(strongest / channel.shares), 255) * kOctave;
  }
  return {PeakOf(least), PeakOf(most), kSpread};
}

}  // namespace

Packing GuardPacking(const TensorType& weight) {
  const int64_t channels = weight.dim(1);
  const auto pack = [=](const std::byte* source, std::byte* packed, Stream&) {
    auto* const discounts = reinterpret_cast<int32_t*>(packed + sizeof(WinogradGuard));
    *reinterpret_cast<WinogradGuard*>(packed) =
        GuardFor(weight, reinterpret_cast<const float*>(source), {discounts, discounts + channels});
    return absl::OkStatus();
  };
  return {"guard", int64_t{sizeof(WinogradGuard)} + channels * int64_t{sizeof(int32_t)}, pack};
}

void SetWinogradUnguarded(bool is_unguarded) { unguarded = is_unguarded; }

}  // namespace opserve::cpu
