// Ops for training a network that will be quantised.

#include <cmath>

#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/pointwise.h"

namespace opserve::ops::mindspore {
namespace {

using enum Opcode;

Expr RoundHalfUp(Expr x) { return (x + 0.5).Apply(kFloor); }

// A value for each channel of x. A vector's channels are its elements, whatever the attribute says.
absl::StatusOr<Expr> PerChannel(std::string_view name, Expr values, Expr x, int64_t channel_axis) {
  ASSIGN_OR_RETURN(const int axis,
                   ResolveAxis("channel_axis", x.rank() == 1 ? 0 : channel_axis, x));
  RETURN_IF_ERROR(CheckShape(name, values, {x.dim(axis)}, "the channels of x"));
  return values.AlongAxis(axis, x.rank());
}

struct FakeQuant {
  bool per_channel;
  int64_t num_bits = 8, quant_delay = 0, channel_axis = 1;
  bool symmetric = false, narrow_range = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("num_bits", num_bits, Integer{2, 16}, "The width of the integers.");
    v.Optional("quant_delay", quant_delay, Integer{0, 0},
               "Ops count no steps, so there is no delay.");
    v.Optional("symmetric", symmetric, Boolean(), "Whether the range is widened to lie around 0.");
    v.Optional("narrow_range", narrow_range, Boolean(), "Whether the lowest integer is unused.");
    if (per_channel)
      v.Optional("channel_axis", channel_axis, Integer(), "The axis of the channels.");
  }

  absl::StatusOr<Expr> Bound(std::string_view name, Expr bound, Expr x) const {
    bound = StopGradient(bound.Widen());
    return per_channel ? PerChannel(name, bound, x, channel_axis) : AsScalar(name, bound);
  }

  absl::StatusOr<Expr> Lower(Expr x, Expr min, Expr max) const {
    ASSIGN_OR_RETURN(Expr low, Bound("min", min, x));
    ASSIGN_OR_RETURN(Expr high, Bound("max", max, x));
    if (symmetric) {
      high = Max(low.Apply(kAbs), high);
      low = -high;
    }
    const double first = narrow_range ? 1 : 0, last = std::exp2(num_bits) - 1;
    const Expr step = (high - low) / (last - first), divisor = WhereElse(step, step, 1);
    // The range moves so that 0 is one of its levels.
    const Expr zero = RoundHalfUp(Clamp(first - low / divisor, first, last));
    low = (first - zero) * step;
    high = (last - zero) * step;
    const Expr wide = x.Widen();
    const Expr rounded = RoundHalfUp((Clamp(wide, low, high) - low) / divisor) * step + low;
    // Within the range, the gradient passes as if nothing were rounded.
    const Expr inside = WhereElse(AtMost(low, wide) * AtMost(wide, high), wide, 0);
    return (rounded + (inside - StopGradient(inside))).Cast(x.dtype());
  }
};

// MindSpore's forward ops have three more attributes, which its kernels do not use either.
struct FakeQuantForward {
  FakeQuant quantize;
  bool ema = false, training = true;
  double ema_decay = 0.999;

  void Attrs(AttrVisitor& v) {
    constexpr std::string_view kDoc = "Matters only to the ops that track the range.";
    quantize.Attrs(v);
    v.Optional("ema", ema, Boolean(), kDoc);
    v.Optional("ema_decay", ema_decay, Real{0, 1}, kDoc);
    v.Optional("training", training, Boolean(), "Matters only with a delay.");
  }
  absl::StatusOr<Expr> Lower(Expr x, Expr min, Expr max) const {
    return quantize.Lower(x, min, max);
  }
};

struct FakeQuantGrad {
  FakeQuant forward;

  void Attrs(AttrVisitor& v) { forward.Attrs(v); }
  absl::StatusOr<Expr> Lower(Expr dout, Expr x, Expr min, Expr max) const {
    // MindSpore's kernel takes the first axis whatever the attribute says, and its callers may too.
    FakeQuant rules = forward;
    const absl::StatusOr<int> named = ResolveAxis("channel_axis", rules.channel_axis, x);
    if (named.ok() && x.dim(*named) != min.count()) rules.channel_axis = 0;
    return GradientOf([&](Expr input) { return rules.Lower(input, min, max); }, x, dout);
  }
};

struct CorrectionMul {
  int64_t channel_axis = 0;

  void Attrs(AttrVisitor& v) {
    v.Optional("channel_axis", channel_axis, Integer(), "The axis of the channels.");
  }
  absl::StatusOr<Expr> Lower(Expr x, Expr batch_std, Expr running_std) const {
    ASSIGN_OR_RETURN(const Expr batch, PerChannel("batch_std", batch_std, x, channel_axis));
    ASSIGN_OR_RETURN(const Expr running, PerChannel("running_std", running_std, x, channel_axis));
    return (x.Widen() * (batch.Widen() / running.Widen())).Cast(x.dtype());
  }
};

struct CorrectionMulGrad {
  CorrectionMul forward;

  void Attrs(AttrVisitor& v) { forward.Attrs(v); }
  absl::StatusOr<Exprs> Lower(Expr dout, Expr x, Expr batch_std, Expr running_std) const {
    const auto scaled = [&](std::span<const Expr> inputs) -> absl::StatusOr<Exprs> {
      ASSIGN_OR_RETURN(const Expr y, forward.Lower(inputs[0], inputs[1], running_std));
      return Exprs{y};
    };
    return Vjp(scaled, Exprs{x, batch_std}, Exprs{dout});
  }
};

OpSchema FakeQuantSchema(std::string_view name, bool per_channel, bool is_gradient,
                         std::string_view doc) {
  const std::string_view bounds = per_channel ? "C" : "1";
  OpSchema schema{
      .name = name,
      .inputs = {Shaped("x", "NC"), Within(Shaped("min", bounds), {-3, -1, Domain::Edges::kNone}),
                 Within(Shaped("max", bounds), kPositive)},
      .dtypes = FloatDTypes(),
      .doc = doc,
      .domain = kSmall};
  if (is_gradient) {
    schema.inputs.insert(schema.inputs.begin(), Shaped("dout", "NC"));
  } else {
    schema.constructor = {"num_bits",  "ema",          "ema_decay", "quant_delay",
                          "symmetric", "narrow_range", "training"};
    if (per_channel) schema.constructor.emplace_back("channel_axis");
  }
  return schema;
}

OpDef DefineFakeQuant(std::string_view name, FakeQuant rules, std::string_view doc) {
  return DefineOp(FakeQuantSchema(name, rules.per_channel, /*is_gradient=*/false, doc),
                  FakeQuantForward{rules});
}

OpDef DefineFakeQuantGrad(std::string_view name, FakeQuant rules, std::string_view doc) {
  return DefineOp(FakeQuantSchema(name, rules.per_channel, /*is_gradient=*/true, doc),
                  FakeQuantGrad{rules});
}

}  // namespace

std::vector<OpDef> QuantizeOps() {
  const FakeQuant per_layer{.per_channel = false}, per_channel{.per_channel = true};
  return {
      DefineFakeQuant(
          "FakeQuantPerLayer", per_layer,
          "Rounds x to evenly spaced levels from min to max. Its gradient is that of a clamp."),
      DefineFakeQuant("FakeQuantPerChannel", per_channel,
                      "As FakeQuantPerLayer, with a range for each channel."),
      DefineFakeQuantGrad("FakeQuantPerLayerGrad", per_layer, "The gradient of FakeQuantPerLayer."),
      DefineFakeQuantGrad("FakeQuantPerChannelGrad", per_channel,
                          "The gradient of FakeQuantPerChannel. Bounds that do not fit "
                          "channel_axis are for axis 0."),
      DefineOp({"CorrectionMul",
                {Shaped("x", "CN"), Shaped("batch_std", "C"), Shaped("running_std", "C")},
                FloatDTypes(),
                "x times batch_std / running_std, by channel.",
                Family::kOther,
                kPositive},
               CorrectionMul()),
      DefineOp({.name = "CorrectionMulGrad",
                .inputs = {Shaped("dout", "CN"), Shaped("x", "CN"), Shaped("batch_std", "C"),
                           Shaped("running_std", "C")},
                .dtypes = FloatDTypes(),
                .doc = "The gradients of CorrectionMul's x and batch_std.",
                .domain = kPositive,
                .outputs = {{"dx"}, {"d_batch_std"}}},
               CorrectionMulGrad()),
  };
}

}  // namespace opserve::ops::mindspore
