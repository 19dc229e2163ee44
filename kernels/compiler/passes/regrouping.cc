#include "kernels/compiler/passes/regrouping.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <memory>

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

// Summaries are kept with weights that take long to read, and are far larger than they.
constexpr int64_t kMinKeptWeights = 8192, kMinKeptFilter = 64;

absl::StatusOr<Buffer::Shared> Summarize(const Tensor& weights, int64_t filters,
                                         bool filters_are_columns, Device& device) {
  ASSIGN_OR_RETURN(const Tensor contents, weights.WithContents());
  ASSIGN_OR_RETURN(Buffer::Shared summaries,
                   device.Allocate(filters * int64_t{sizeof(FilterSummary)}));
  const int64_t size = weights.type().element_count() / filters;
  const auto read = [&]<typename T>(std::span<T> values) {
    for (int64_t i = 0; i < filters; ++i) {
      std::construct_at(reinterpret_cast<FilterSummary*>(summaries->data()) + i,
                        &values[filters_are_columns ? i : i * size], size,
                        filters_are_columns ? filters : 1);
    }
  };
  weights.dtype() == DType::kFloat64 ? read(contents.elements<double>())
                                     : read(contents.elements<float>());
  return summaries;
}

absl::StatusOr<Buffer::Shared> SummariesOf(const Tensor& weights, int64_t filters,
                                           bool filters_are_columns) {
  const int64_t count = weights.type().element_count();
  if (count < kMinKeptWeights || count / filters < kMinKeptFilter) {
    return Summarize(weights, filters, filters_are_columns, UnmeteredHost());
  }
  const std::string form = fmt::format("summaries of {} {} of {}", filters,
                                       filters_are_columns ? "columns" : "rows", weights.type());
  ASSIGN_OR_RETURN(const Buffer::Shared kept, weights.buffer()->Derived(form, [&] {
    return Summarize(weights, filters, filters_are_columns, weights.device());
  }));
  return Buffer::Contents(kept);
}

}  // namespace

bool IsModestBias(std::span<const double> bias) {
  return std::ranges::all_of(bias, [](double value) { return std::abs(value) <= kMaxBias; });
}

absl::StatusOr<Regrouping> Regrouping::Of(const Tensor& weights, bool filters_are_columns) {
  const int64_t filters = weights.type().dim(filters_are_columns ? -1 : 0);
  ASSIGN_OR_RETURN(const Buffer::Shared summaries,
                   SummariesOf(weights, filters, filters_are_columns));
  Regrouping regrouping;
  const bool is_wide = weights.dtype() == DType::kFloat64;
  regrouping.smallest_ = is_wide ? DBL_MIN : FLT_MIN;
  regrouping.largest_ = is_wide ? DBL_MAX : FLT_MAX;
  for (const FilterSummary& filter :
       std::span(reinterpret_cast<const FilterSummary*>(summaries->data()), filters)) {
    regrouping.channels_.push_back({filter});
  }
  return regrouping;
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
