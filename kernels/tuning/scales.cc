#include "kernels/tuning/scales.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace opserve::tuning {
namespace {

// No channel is taken to be fainter than this share of the largest: it may only be so in the
// samples.
constexpr double kFaintest = 1.0 / 256;
// At this root mean square, eight weights of one sign seldom add up to over 128.
constexpr double kInt7Deviation = 13;
constexpr float kLeastStep = 1e-20f;

// The sum of the squares of each input channel's weights.
std::vector<double> WeightPowers(const Layer& layer) {
  std::vector<double> powers(layer.activations.lowest.size());
  for (const Product& product : layer.products) {
    product.ForEachWeight([&](int64_t, int64_t, int64_t channel, double weight) {
      powers[channel] += weight * weight;
    });
  }
  return powers;
}

// The mean square of each channel.
std::vector<double> InputPowers(const Activations& x) {
  std::vector<double> powers(x.lowest.size());
  const double share = static_cast<double>(powers.size()) / std::max<size_t>(x.rows.size(), 1);
  for (size_t i = 0; i < x.rows.size(); ++i)
    powers[i % powers.size()] += share * x.rows[i] * x.rows[i];
  return powers;
}

// As shares of the largest.
std::vector<double> Floored(std::vector<double> sizes) {
  const double largest = std::ranges::max(sizes);
  for (double& size : sizes) size = largest > 0 ? std::max(size / largest, kFaintest) : 1;
  return sizes;
}

// From the least to the largest of the smoothed values and 0.
std::pair<double, double> RangeOf(const float* lowest, const float* highest,
                                  std::span<const float> factors) {
  double low = 0, high = 0;
  for (size_t c = 0; c < factors.size(); ++c) {
    low = std::min<double>(low, lowest[c] / factors[c]);
    high = std::max<double>(high, highest[c] / factors[c]);
  }
  return {low, high};
}

Scales WithFactors(const Activations& x, std::vector<float> factors, bool is_smoothed) {
  Scales scales{std::move(factors), is_smoothed};
  const auto [low, high] = RangeOf(x.lowest.data(), x.highest.data(), scales.factors);
  // The fewer the samples, the further other inputs will go beyond their range.
  const double room = 1 + 0.5 / x.sample_count;
  if (high == low) return scales;
  scales.step = std::max(static_cast<float>(room * (high - low) / UINT8_MAX), kLeastStep);
  scales.zero_point = static_cast<int>(std::lround(UINT8_MAX * -low / (high - low)));
  return scales;
}

double MeanSquareStep(const Layer& layer, const Scales& scales) {
  const std::vector<float>& rows = layer.activations.rows;
  if (layer.is_convolution || rows.empty()) return double{scales.step} * scales.step;
  double total = 0;
  for (size_t first = 0; first < rows.size(); first += scales.factors.size()) {
    const auto [low, high] = RangeOf(&rows[first], &rows[first], scales.factors);
    total += std::pow((high - low) / UINT8_MAX, 2);
  }
  return total * scales.factors.size() / rows.size();
}

double IntegerNoise(const Layer& layer, const Scales& scales, Format format,
                    std::span<const double> of_inputs, std::span<const double> of_weights) {
  double input_power = 0, weight_power = 0, weight_steps = 0;
  for (size_t c = 0; c < scales.factors.size(); ++c) {
    const double square = double{scales.factors[c]} * scales.factors[c];
    input_power += of_inputs[c] / square;
    weight_power += of_weights[c] * square;
  }
  for (const Product& product : layer.products) {
    for (const double step : scales.StepsOf(product, format))
      weight_steps += product.taps() * step * step;
  }
  // Rounding to a step has a twelfth of its square as variance.
  return (input_power * weight_steps + MeanSquareStep(layer, scales) * weight_power) / 12;
}

}  // namespace

std::string_view NameOf(Format format) {
  constexpr std::array<std::string_view, 5> kNames = {"float32", "float16", "bfloat16", "int8",
                                                      "int7"};
  return kNames[static_cast<size_t>(format)];
}

Scales Scales::For(const Layer& layer) {
  const Activations& x = layer.activations;
  const std::vector<double> of_inputs = InputPowers(x), of_weights = WeightPowers(layer);
  std::vector<double> peaks, strengths;
  for (size_t c = 0; c < of_inputs.size(); ++c) {
    peaks.push_back(std::max(-x.lowest[c], x.highest[c]));
    strengths.push_back(std::sqrt(of_weights[c]));
  }
  peaks = Floored(std::move(peaks));
  strengths = Floored(std::move(strengths));

  Scales best = WithFactors(x, std::vector<float>(peaks.size(), 1), false);
  // Smoothing a matmul's input is one more pass over it.
  double least = 0.8 * IntegerNoise(layer, best, Format::kInt8, of_inputs, of_weights);
  for (const auto [of_peak, of_strength] : {std::pair(0.25, 0.25), {0.5, 0.5}, {0.75, 0.25}}) {
    std::vector<float> factors(peaks.size());
    for (size_t c = 0; c < peaks.size(); ++c) {
      factors[c] =
          static_cast<float>(std::pow(peaks[c], of_peak) / std::pow(strengths[c], of_strength));
    }
    Scales scales = WithFactors(x, std::move(factors), true);
    const double noise = IntegerNoise(layer, scales, Format::kInt8, of_inputs, of_weights);
    if (noise >= least) continue;
    least = noise;
    best = std::move(scales);
  }
  return best;
}

std::vector<float> Scales::StepsOf(const Product& product, Format format) const {
  std::vector<float> peaks(product.outputs());
  std::vector<double> powers(peaks.size());
  const std::span<const float> weights = product.weights.elements<float>();
  const int64_t to_neighbour = product.output_axis == 0 ? product.taps() : product.outputs();
  product.ForEachWeight([&](int64_t i, int64_t output, int64_t channel, float weight) {
    weight *= factors[channel];
    // Kernels add the products of neighbouring channels in 16 bits, if their weights allow it.
    const float pair =
        channel % 2 == 0 ? 0 : weight + weights[i - to_neighbour] * factors[channel - 1];
    peaks[output] = std::max({peaks[output], std::abs(weight), std::abs(pair)});
    powers[output] += double{weight} * weight;
  });
  for (size_t output = 0; output < peaks.size(); ++output) {
    const double deviation = std::sqrt(powers[output] / (product.channels() * product.taps()));
    const auto least = static_cast<float>(format == Format::kInt7 ? deviation / kInt7Deviation : 0);
    peaks[output] = std::max({peaks[output] / INT8_MAX, least, kLeastStep});
  }
  return peaks;
}

double Scales::NoiseOf(const Layer& layer, Format format) const {
  const std::vector<double> of_inputs = InputPowers(layer.activations),
                            of_weights = WeightPowers(layer);
  if (format >= Format::kInt8) return IntegerNoise(layer, *this, format, of_inputs, of_weights);
  // Over a binade, the variance of a relative rounding error is 0.18 of its largest square.
  const double largest = format == Format::kFloat16 ? 0x1p-11 : 0x1p-8;
  return 2 * 0.18 * largest * largest *
         std::inner_product(of_inputs.begin(), of_inputs.end(), of_weights.begin(), 0.0);
}

}  // namespace opserve::tuning
