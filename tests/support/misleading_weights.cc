#include "tests/support/misleading_weights.h"

#include <cmath>
#include <functional>

namespace opserve::testing {
namespace {

// A standard normal value, and its place. `outer` is the filter or the image.
struct Element {
  double value;
  int64_t outer, channel, row, column;

  bool is_on_lattice() const { return row % 3 == 0 && column % 3 == 0; }
  bool is_rare() const { return row % 11 == 6 && column % 11 == 6; }
};

using Rule = std::function<double(const Element&)>;

Tensor Made(const TensorType& type, uint64_t seed, const Rule& rule) {
  std::vector<double> values = RandomTensor(type, seed).ToValues();
  const int64_t pixels = type.element_count() / type.dim(0) / type.dim(1), width = type.dim(-1);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    // A single row takes the diagonal of a pattern.
    const int64_t row = type.dim(-2) == 1 ? i % width : i / width % type.dim(-2);
    values[i] =
        rule({values[i], i / pixels / type.dim(1), i / pixels % type.dim(1), row, i % width});
  }
  return Tensor::FromValues(type, values).value();
}

double MaskBesideOnes(const Element& x) {
  return x.channel == 0 || (x.channel == 1 && x.is_rare()) ? 1 : 0;
}

double SmallInteger(const Element& x) { return std::ceil(std::abs(4 * x.value)); }

double NarrowGaussian(const Element& w) {
  return std::exp(-12.5 * ((w.row == 1 ? 0 : 1) + (w.column == 1 ? 0 : 1)));
}

}  // namespace

std::vector<MisleadingConv> MisleadingConvs(const TensorType& x, const TensorType& weights) {
  constexpr Tolerance kRelative{.rtol = 1e-2}, kOrdinary{.rtol = 1e-3, .atol = 1e-3}, kExact{};
  std::vector<MisleadingConv> all;
  const auto add = [&](std::string_view name, Tolerance tolerance, const Rule& of_weights,
                       const Rule& of_x) {
    all.push_back({name, Made(x, 1, of_x), Made(weights, 2, of_weights), tolerance});
  };
  const Rule pruned = [](const Element& w) { return w.channel == 0 ? 0 : w.value; };
  const auto in_channel_0 = [](double large) -> Rule {
    return [=](const Element& e) {
      return e.channel == 0 || (e.channel == 1 && e.is_rare()) ? large : e.value;
    };
  };
  add("a pruned channel beside a mask", kRelative, pruned, MaskBesideOnes);
  add("a pruned channel beside an outlier", kOrdinary, pruned, in_channel_0(1e20));
  add("a pruned channel near overflow", kOrdinary, pruned,
      [](const Element& e) { return e.channel == 0 ? (e.value > 0 ? 3e38 : -3e38) : e.value; });
  add("a pruned channel with NaN", kOrdinary, pruned,
      [](const Element& e) { return e.channel == 0 && e.is_rare() ? NAN : e.value; });
  add(
      "a pruned slice", kRelative,
      [](const Element& w) { return w.outer == 5 && w.channel == 0 ? 0 : w.value; },
      MaskBesideOnes);
  add(
      "a channel in other units", kOrdinary,
      [](const Element& w) { return w.channel == 0 ? 1e-7 * w.value : w.value; },
      in_channel_0(1e7));
  add(
      "a zero tap", kOrdinary,
      [](const Element& w) { return w.row == 0 && w.column == 0 ? 0 : w.value; },
      [](const Element& e) { return e.channel == 0 && e.is_on_lattice() ? 1e20 : e.value; });
  add(
      "a zero column of taps", kRelative,
      [](const Element& w) {
        return w.channel == 0 && w.column == 0 ? 0 : std::exp(w.value) - (w.channel == 0 ? 0 : 1);
      },
      [](const Element& e) { return e.channel == 0 && e.column % 3 == 0 ? 1 : 0; });
  add(
      "a narrow Gaussian", kRelative,
      [](const Element& w) { return w.channel == 0 ? NarrowGaussian(w) : w.value; },
      [](const Element& e) { return e.channel == 0 && e.is_on_lattice() ? 1 : 0; });
  add(
      "integers but for an unused channel", kExact,
      [](const Element& w) { return w.channel == 0 ? w.value : SmallInteger(w); },
      [](const Element& e) { return e.channel == 0 ? 0 : SmallInteger(e); });
  add(
      "multiples of 1/1024", kExact,
      [](const Element& w) { return (2 * std::round(40 * w.value) + 1) / 1024; }, SmallInteger);
  return all;
}

}  // namespace opserve::testing
