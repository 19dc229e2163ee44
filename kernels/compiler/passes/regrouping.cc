#include "kernels/compiler/passes/regrouping.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace opserve {
namespace {

constexpr double kMaxBias = 0x1p10;
// A gain above 1 could make a term overflow, and one far below could make the terms of a sum that
// is in range underflow.
constexpr double kMinGain = 0x1p-10, kMaxGain = 1;
// Beyond this many times its filter's norm, a bias is there to round the sum or to cancel it.
constexpr double kMaxBiasOverNorm = 16;
// A shift below this share of the bias would be lost in it, and so would such a difference.
constexpr double kLeastShare = 0x1p-16;

}  // namespace

bool IsModestBias(std::span<const double> bias) {
  return std::ranges::all_of(bias, [](double value) { return std::abs(value) <= kMaxBias; });
}

Regrouping::Regrouping(const Tensor& weights, bool filters_are_columns) {
  const int64_t filters = weights.type().dim(filters_are_columns ? -1 : 0);
  const int64_t size = weights.type().element_count() / filters;
  const auto read = [&]<typename T>(std::span<T> values) {
    smallest_ = std::numeric_limits<T>::min();
    largest_ = std::numeric_limits<T>::max();
    for (int64_t i = 0; i < filters; ++i) {
      channels_.push_back({filters_are_columns ? FilterSummary(&values[i], size, filters)
                                               : FilterSummary(&values[i * size], size, 1)});
    }
  };
  weights.dtype() == DType::kFloat64 ? read(weights.elements<double>())
                                     : read(weights.elements<float>());
}

// Every comparison is false for NaN.
bool Regrouping::IsOrdinary(const Channel& channel) const {
  const double gain = std::abs(channel.gain), bias = std::abs(channel.bias);
  const FilterSummary& filter = channel.filter;
  if (!(gain >= kMinGain && gain <= kMaxGain && bias <= kMaxBias && filter.norm <= largest_)) {
    return false;
  }
  if (filter.is_zero()) return true;
  return !filter.is_round() && bias <= kMaxBiasOverNorm * filter.norm * gain &&
         (gain == 1 || filter.smallest * gain >= smallest_);
}

bool Regrouping::Scale(std::span<const double> factors) {
  std::vector<Channel> scaled = channels_;
  for (size_t i = 0; i < scaled.size(); ++i) {
    scaled[i].gain *= factors[i];
    scaled[i].bias *= factors[i];
    if (!IsOrdinary(scaled[i])) return false;
  }
  channels_ = std::move(scaled);
  return true;
}

bool Regrouping::Shift(std::span<const double> amounts) {
  for (size_t i = 0; i < channels_.size(); ++i) {
    const double bias = channels_[i].bias, least = kLeastShare * std::abs(bias);
    const double amount = std::abs(amounts[i]), total = std::abs(bias + amounts[i]);
    const bool survives = amount == 0 || std::min(amount, total) >= least;
    if (!IsOrdinary(channels_[i]) || !survives || !(total <= kMaxBias)) return false;
  }
  for (size_t i = 0; i < channels_.size(); ++i) channels_[i].bias += amounts[i];
  return true;
}

void Regrouping::SetBias(std::span<const double> bias) {
  for (size_t i = 0; i < channels_.size(); ++i) channels_[i].bias = bias[i];
}

}  // namespace opserve
