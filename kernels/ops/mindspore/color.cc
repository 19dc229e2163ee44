// Ops on the colours of images, whose channels come last.

#include <array>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/mindspore/families.h"

namespace opserve::ops::mindspore {
namespace {

using enum Opcode;
using prim::Reduction;

using Channels = std::array<Expr, 3>;

absl::StatusOr<Channels> ChannelsOf(Expr images) {
  RETURN_IF_ERROR(CheckRank("images", images, 1, kMaxRank));
  RETURN_IF_ERROR(
      CheckShape("images", images, images.type().WithDim(-1, 3).shape, "with 3 channels last"));
  const Exprs parts = Split(images.Widen(), images.rank() - 1, {1, 1, 1});
  return Channels{parts[0], parts[1], parts[2]};
}

Expr Joined(const Channels& channels, DType dtype) {
  return Concat(channels, channels[0].rank() - 1).Cast(dtype);
}

Expr Fraction(Expr x) { return x - x.Apply(kFloor); }

// 0 unless the divisor is above 0.
Expr Ratio(Expr dividend, Expr divisor) {
  const Expr is_positive = Less(0, divisor);
  return is_positive * dividend / Where(is_positive, divisor, divisor.Scalar(1));
}

Channels ToHsv(const Channels& rgb) {
  const auto [red, green, blue] = rgb;
  const Expr value = Max(red, Max(green, blue)), range = value - Min(red, Min(green, blue));
  const Expr sixths =
      Where(Equal(red, value), green - blue,
            Where(Equal(green, value), blue - red + 2 * range, red - green + 4 * range));
  return {Fraction(Ratio(sixths, 6 * range)), Ratio(range, value), value};
}

Channels ToRgb(const Channels& hsv) {
  const Expr sixths = Fraction(hsv[0]) * 6, saturation = hsv[1], value = hsv[2];
  const auto distance = [&](double from) { return (sixths - from).Apply(kAbs); };
  const auto channel = [&](Expr pure) {
    return (1 - saturation * (1 - Clamp(pure, 0, 1))) * value;
  };
  return {channel(distance(3) - 1), channel(2 - distance(2)), channel(2 - distance(4))};
}

struct Convert {
  Channels (*convert)(const Channels&);

  absl::StatusOr<Expr> Lower(Expr images) const {
    ASSIGN_OR_RETURN(const Channels channels, ChannelsOf(images));
    return Joined(convert(channels), images.dtype());
  }
};

struct Adjust {
  bool is_of_hue;

  absl::StatusOr<Expr> Lower(Expr images, Expr given) const {
    ASSIGN_OR_RETURN(const Channels rgb, ChannelsOf(images));
    ASSIGN_OR_RETURN(Expr amount, AsScalar(is_of_hue ? "delta" : "scale", given));
    amount = amount.Cast(rgb[0].dtype());
    const auto [hue, saturation, value] = ToHsv(rgb);
    return Joined(ToRgb(is_of_hue ? Channels{hue + amount, saturation, value}
                                  : Channels{hue, Clamp(saturation * amount, 0, 1), value}),
                  images.dtype());
  }
};

struct AdjustContrast {
  absl::StatusOr<Expr> Lower(Expr images, Expr contrast_factor) const {
    RETURN_IF_ERROR(CheckRank("images", images, 3, kMaxRank));
    ASSIGN_OR_RETURN(const Expr factor, AsScalar("contrast_factor", contrast_factor));
    const Expr x = images.Widen(), mean = x.Reduce(Reduction::kMean, {x.rank() - 3, x.rank() - 2});
    return ((x - mean) * factor.Cast(x.dtype()) + mean).Cast(images.dtype());
  }
};

template <typename Rules>
OpDef Define(std::string_view name, std::string_view amount, const Rules& rules,
             std::string_view doc) {
  std::vector<InputSchema> inputs = {Shaped("images", "NHW3")};
  if (!amount.empty()) inputs.push_back(Shaped({amount, Role::kMixed, FloatDTypes()}, ""));
  return DefineOp({name, std::move(inputs), FloatDTypes(), doc, Family::kOther, kProbability},
                  rules);
}

}  // namespace

std::vector<OpDef> ColorOps() {
  return {
      Define("RGBToHSV", "", Convert{ToHsv},
             "Red, green and blue to hue, saturation and value, from 0 to 1."),
      Define("HSVToRGB", "", Convert{ToRgb},
             "Hue, saturation and value, from 0 to 1, to red, green and blue."),
      Define("AdjustHue", "delta", Adjust{true}, "Adds delta, in turns, to the hue of RGB images."),
      Define("AdjustSaturation", "scale", Adjust{false},
             "Scales the saturation of RGB images, up to 1."),
      Define("AdjustContrastv2", "contrast_factor", AdjustContrast(),
             "Scales the distances of images [...,H,W,C] from the means of their channels."),
  };
}

}  // namespace opserve::ops::mindspore
