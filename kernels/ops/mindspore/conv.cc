#include "kernels/ops/lib/conv.h"

#include <algorithm>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/image_attrs.h"
#include "kernels/ops/mindspore/pullback.h"

namespace opserve::ops::mindspore {
namespace {

using OptionalExpr = std::optional<Expr>;

absl::Status CheckImageAndWeight(Expr x, Expr weight, int spatial_rank) {
  RETURN_IF_ERROR(CheckRank("x", x, spatial_rank + 2));
  RETURN_IF_ERROR(CheckRank("weight", weight, spatial_rank + 2));
  RETURN_IF_ERROR(CheckNotEmpty("x", x));
  return CheckNotEmpty("weight", weight);
}

absl::Status CheckKernelSize(const Dims& kernel_size, Expr weight) {
  if (MayEqual(kernel_size, SpatialSizes(weight))) return absl::OkStatus();
  return BadAttribute("kernel_size", "must be that of weight {}, got {}", weight.type(),
                      kernel_size);
}

// What MindSpore's primitives are told of the weight. Those that are given must agree with it.
struct WeightAttrs {
  std::optional<int64_t> out_channel;
  std::optional<Dims> kernel_size;
  int64_t mode = 1;

  void Visit(AttrVisitor& v, const WindowAttrs& windows) {
    constexpr std::string_view kDoc =
        "Checked against the weight, unless the result's shape is given.";
    v.Optional("out_channel", out_channel, Integer{1}, kDoc);
    v.Optional("kernel_size", kernel_size, PerAxis(windows), kDoc);
    v.Optional("mode", mode, Integer{1, 1}, "Cross-correlation, the only one.");
  }

  // `weight` is channels-first.
  absl::Status Check(Expr weight, int64_t channels) const {
    if (out_channel && !MayEqual(*out_channel, channels)) {
      return BadAttribute("out_channel", "must be {} for weight {}, got {}", channels,
                          weight.type(), *out_channel);
    }
    return kernel_size ? CheckKernelSize(*kernel_size, weight) : absl::OkStatus();
  }
};

struct Conv {
  static constexpr bool kTakesDynamicSizes = true;

  explicit Conv(int rank) : windows(rank), format(rank) {}

  WindowAttrs windows;
  DataFormat format;
  WeightAttrs declared;
  int64_t group = 1;

  template <typename Steps>
  void Visit(AttrVisitor& v, const Steps& steps) {
    v.Optional("stride", windows.stride, steps, "The step between windows.");
    v.Optional("dilation", windows.dilation, steps, "The step between taps.");
    v.Optional("group", group, Integer{1}, "Divides the input and the output channels.");
    VisitPadding(v, windows);
    v.MindSporeName("padding", "pad");
    format.Visit(v);
    declared.Visit(v, windows);
  }
  void Attrs(AttrVisitor& v) {
    if (windows.rank == 2) return Visit(v, EveryAxis{PerAxis(windows)});
    Visit(v, PerAxis(windows));
  }

  absl::StatusOr<Expr> Lower(Expr x, Expr weight, OptionalExpr bias) const {
    RETURN_IF_ERROR(CheckImageAndWeight(x, weight, windows.rank));
    x = format.ToChannelsFirst(x);
    weight = format.ToChannelsFirst(weight);
    RETURN_IF_ERROR(CheckChannels(x, weight, "group", group));
    RETURN_IF_ERROR(declared.Check(weight, weight.dim(0)));
    RETURN_IF_ERROR(CheckBias("bias", bias, weight.dim(0)));
    ASSIGN_OR_RETURN(const PlacedWindow placed, windows.Place(x, SpatialSizes(weight)));
    return format.FromChannelsFirst(ops::Conv(x, weight, bias, placed.window, group));
  }
};

// The gradient of one operand of a convolution, of which only the shape is needed.
struct ConvGradient {
  ConvGradient(int rank, bool is_of_weight, std::string_view sizes_name)
      : conv(rank), is_of_weight(is_of_weight), sizes_name(sizes_name) {}

  Conv conv;
  bool is_of_weight;
  std::string_view sizes_name;
  std::optional<Dims> sizes, pad_list;

  Integers SizesRule() const { return {{1}, conv.windows.rank + 2}; }
  void VisitPadList(AttrVisitor& v) {
    v.Optional("pad_list", pad_list, Integers{{0}, 4},
               "Unless all are 0, the padding, whatever pad_mode says.");
  }
  void Attrs(AttrVisitor& v) {
    conv.Visit(v, EveryAxis{PerAxis(conv.windows)});
    v.Required(sizes_name, sizes, SizesRule(), "The shape of the result.");
    if (conv.windows.rank == 2) VisitPadList(v);
  }

  Conv Padded() const {
    Conv padded = conv;
    if (pad_list && std::ranges::max(*pad_list) > 0) {
      padded.windows.pad_mode = "pad";
      padded.windows.padding = *pad_list;
    }
    return padded;
  }

  absl::StatusOr<Expr> Of(Expr dy, Expr other) const {
    ASSIGN_OR_RETURN(const Expr operand, StandIn(dy, sizes.value_or(Dims())));
    Conv forward = Padded();
    forward.declared = {};  // MindSpore's gradient ops take any.
    const auto convolve = [&](Expr at) {
      return is_of_weight ? forward.Lower(other, at, {}) : forward.Lower(at, other, {});
    };
    return Pullback(convolve, operand, "out_backprop", dy);
  }

  // MindSpore's 3-D ops take the gradient second.
  absl::StatusOr<Expr> Lower(Expr first, Expr second) const {
    return conv.windows.rank == 2 ? Of(first, second) : Of(second, first);
  }
};

struct ConvTranspose {
  static constexpr bool kTakesDynamicSizes = true;

  explicit ConvTranspose(int rank)
      : gradient(rank, /*is_of_weight=*/false, "input_sizes"), output_padding(rank, 0) {}

  ConvGradient gradient;
  std::optional<int64_t> in_channel;
  Dims output_padding;

  void Attrs(AttrVisitor& v) {
    const WindowAttrs& windows = gradient.conv.windows;
    gradient.conv.Visit(v, PerAxis(windows));
    if (windows.rank == 2) {
      v.Optional("input_sizes", gradient.sizes, gradient.SizesRule(),
                 "The shape of the result, which the convolution must take to that of x.");
      return gradient.VisitPadList(v);
    }
    v.Optional("in_channel", in_channel, Integer{1}, "Checked against the weight.");
    v.Optional(
        "output_padding", output_padding, PerAxis(windows, 0),
        "More elements at the end, fewer than the stride or the dilation. Needs `pad` mode.");
  }

  TransposedConv::Extent OutputExtent(const WindowAttrs& windows, size_t axis, int64_t size,
                                      int64_t kernel) const {
    const WideSize stride = windows.stride[axis];
    const int64_t span = (kernel - 1) * windows.dilation[axis] + 1;
    const int64_t overhang = std::max<int64_t>(span - windows.stride[axis], 0);
    if (windows.pad_mode == "valid") return {0, Narrow(size * stride + overhang)};
    if (windows.pad_mode == "same") return {overhang / 2, Narrow(size * stride)};
    const int64_t before = windows.padding[2 * axis], after = windows.padding[2 * axis + 1];
    return {before, Narrow((size - 1) * stride + span - before - after + output_padding[axis])};
  }

  absl::StatusOr<Expr> ToSizes(Lowering& lowering, Expr x, Expr weight, OptionalExpr bias,
                               const Dims& sizes) const {
    const int axis = gradient.conv.format.ChannelAxis(x);
    RETURN_IF_ERROR(CheckBias("bias", bias, sizes[axis]));
    const auto is_dynamic = [](Expr each) {
      return std::ranges::count(each.shape(), kDynamic) > 0;
    };
    if (is_dynamic(x) || is_dynamic(weight)) return Placeholder(lowering, {x.dtype(), sizes});
    ASSIGN_OR_RETURN(const Expr y, gradient.Of(x, weight));
    return bias ? y + bias->AlongAxis(axis, y.rank()) : y;
  }

  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x, Expr weight, OptionalExpr bias) const {
    const auto [windows, format, declared, group] = gradient.Padded();
    RETURN_IF_ERROR(CheckImageAndWeight(x, weight, windows.rank));
    if (gradient.sizes) return ToSizes(lowering, x, weight, bias, *gradient.sizes);
    x = format.ToChannelsFirst(x);
    weight = format.ToChannelsFirst(weight);
    RETURN_IF_ERROR(windows.CheckPadding());
    RETURN_IF_ERROR(TransposedConv::CheckWeight(x, weight, group));
    if (in_channel && !MayEqual(*in_channel, weight.dim(0))) {
      return BadAttribute("in_channel", "must be {} for weight {}, got {}", weight.dim(0),
                          weight.type(), *in_channel);
    }
    const int64_t channels = ProductOrDynamic({weight.dim(1), group});
    // In 2-D, out_channel is that of the convolution which this transposes.
    RETURN_IF_ERROR(declared.Check(weight, windows.rank == 2 ? weight.dim(0) : channels));
    const Dims kernel = SpatialSizes(weight);
    Dims sizes = SpatialSizes(x);
    TransposedConv conv{windows.stride, windows.dilation, group};
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      const int64_t limit =
          windows.pad_mode == "pad" ? std::max(windows.stride[axis], windows.dilation[axis]) : 1;
      if (output_padding[axis] >= limit) {
        return BadAttribute("output_padding",
                            "needs pad_mode \"pad\", and must be below the stride or the dilation, "
                            "got {}",
                            output_padding);
      }
      if (kernel[axis] == kDynamic) sizes[axis] = kDynamic;
      if (sizes[axis] == kDynamic) continue;
      sizes[axis] =
          conv.extents.emplace_back(OutputExtent(windows, axis, sizes[axis], kernel[axis])).size;
      if (sizes[axis] < 1) return BadAttribute("padding", "{} leaves no output", windows.padding);
    }
    RETURN_IF_ERROR(CheckBias("bias", bias, channels));
    TensorType output = ImageType(x.dtype(), x.dim(0), channels, sizes);
    RETURN_IF_ERROR(CheckSizeFits(output));
    return format.FromChannelsFirst(lowering.types_only() ? Placeholder(lowering, std::move(output))
                                                          : conv.Apply(x, weight, bias));
  }
};

struct DepthwiseConv {
  Conv conv{2};
  int64_t channel_multiplier = 1, mode = 3, group = 1;

  void Attrs(AttrVisitor& v) {
    WindowAttrs& windows = conv.windows;
    v.Required("channel_multiplier", channel_multiplier, Integer{1}, "The weight's first size.");
    v.Optional("kernel_size", conv.declared.kernel_size, PerAxis(windows),
               "Checked against the weight.");
    v.Optional("mode", mode, Integer{3, 3}, "Depthwise, the only one.");
    VisitPadding(v, windows);
    v.MindSporeName("padding", "pad");
    v.Optional("stride", windows.stride, PerAxis(windows), "The step between windows.");
    v.Optional("dilation", windows.dilation, PerAxis(windows), "The step between taps.");
    v.Optional("group", group, Integer{1, 1}, "Each channel is already a group.");
  }
  absl::StatusOr<Expr> Lower(Expr x, Expr weight) const {
    RETURN_IF_ERROR(CheckImageAndWeight(x, weight, 2));
    const int64_t height = weight.dim(2), width = weight.dim(3);
    RETURN_IF_ERROR(CheckShape("weight", weight, {channel_multiplier, x.dim(1), height, width},
                               "channel_multiplier kernels for each channel of x"));
    Conv grouped = conv;
    grouped.group = x.dim(1);
    return grouped.Lower(
        x, weight.MoveAxis(0, 1).Reshape({x.dim(1) * channel_multiplier, 1, height, width}), {});
  }
};

struct DeformableConv2D {
  static constexpr bool kTakesDynamicSizes = true;

  Dims kernel_size, strides = {1, 1, 1, 1}, dilations = {1, 1, 1, 1}, padding;
  int64_t groups = 1, deformable_groups = 1;
  bool modulated = true;

  void Attrs(AttrVisitor& v) {
    v.Required("kernel_size", kernel_size, Integers{{1}, 2}, "The weight's height and width.");
    v.Optional("strides", strides, Integers{{1}, 4}, "[1, 1, height, width].");
    v.Optional("dilations", dilations, Integers{{1}, 4}, "[1, 1, height, width].");
    v.Required("padding", padding, Integers{{0}, 4}, "Top, bottom, left and right.");
    v.Optional("groups", groups, Integer{1}, "Divides the input and the output channels.");
    v.Optional("deformable_groups", deformable_groups, Integer{1},
               "How many sets of offsets share out the input channels.");
    v.Optional("modulated", modulated, Boolean(), "Must be true, as in MindSpore.");
  }

  absl::StatusOr<PlacedWindow> Place(Expr x) const {
    for (const auto& [name, steps] : {std::pair("strides", strides), {"dilations", dilations}}) {
      if (steps[0] != 1 || steps[1] != 1) {
        return BadAttribute(name, "must be [1, 1, height, width], got {}", steps);
      }
    }
    WindowAttrs windows(2);
    windows.stride = {strides[2], strides[3]};
    windows.dilation = {dilations[2], dilations[3]};
    windows.pad_mode = "pad";
    windows.padding = padding;
    return windows.Place(x, kernel_size);
  }

  absl::StatusOr<Expr> Lower(Expr x, Expr weight, Expr offsets, OptionalExpr bias) const {
    if (!modulated) return BadAttribute("modulated", "must be true, as in MindSpore");
    RETURN_IF_ERROR(CheckImageAndWeight(x, weight, 2));
    RETURN_IF_ERROR(CheckKernelSize(kernel_size, weight));
    RETURN_IF_ERROR(CheckChannels(x, weight, "groups", groups));
    RETURN_IF_ERROR(
        CheckDivides("deformable_groups", deformable_groups, x.dim(1), "channels of x"));
    RETURN_IF_ERROR(CheckBias("bias", bias, weight.dim(0)));
    ASSIGN_OR_RETURN(const PlacedWindow placed, Place(x));
    const TensorType y = ImageType(x.dtype(), x.dim(0), weight.dim(0), placed.output_sizes);
    const int64_t planes = ProductOrDynamic({3, deformable_groups, kernel_size[0], kernel_size[1]});
    RETURN_IF_ERROR(
        CheckShape("offsets", offsets, y.WithDim(1, planes).shape,
                   "two shifts and a mask for each tap, offset group and output element"));
    return DeformConv(x, weight, offsets, bias, placed.window, groups, deformable_groups);
  }
};

using Names = std::vector<std::string_view>;

// The arguments of MindSpore's constructors.
Names ForwardArguments() {
  return {"out_channel", "kernel_size", "mode",  "pad_mode",   "padding",
          "stride",      "dilation",    "group", "data_format"};
}
Names Backward2DArguments() {
  return {"out_channel", "kernel_size", "pad_mode", "padding", "pad_list",
          "mode",        "stride",      "dilation", "group",   "data_format"};
}

template <typename Rules>
OpDef Define(std::string_view name, const Rules& rules, const Names& constructor,
             std::string_view doc, const Names& call = {}) {
  return DefineOp({.name = name,
                   .inputs = {"x", "weight", Optional("bias")},
                   .dtypes = FloatDTypes(),
                   .doc = doc,
                   .family = Family::kConvolution,
                   .domain = kTerms,
                   .call = call,
                   .constructor = constructor},
                  rules);
}

OpDef DefineGradient(std::string_view name, const InputSchema& first, const InputSchema& second,
                     const ConvGradient& rules, std::string_view example) {
  return DefineOp(
      {.name = name,
       .inputs = {first, second},
       .dtypes = FloatDTypes(),
       .doc = rules.is_of_weight ? "The gradient of a convolution's weight."
                                 : "The gradient of a convolution's image.",
       .domain = kSmall,
       .call = {first.name, second.name, rules.sizes_name},
       .constructor = rules.conv.windows.rank == 2 ? Backward2DArguments() : ForwardArguments(),
       .example = example},
      rules);
}

}  // namespace

std::vector<OpDef> ConvOps() {
  return {
      Define("Conv2D", Conv(2), ForwardArguments(),
             "Convolves x [N,C,H,W] with weight [O,C/group,kh,kw], unflipped. With NHWC the "
             "channels come last in the weight too."),
      Define("Conv3D", Conv(3), ForwardArguments(),
             "Convolves x [N,C,D,H,W] with weight [O,C/group,kd,kh,kw], unflipped."),
      Define("Conv2DTranspose", ConvTranspose(2), Backward2DArguments(),
             "The transposed convolution of x [N,C,H,W] with weight [C,O/group,kh,kw].",
             {"x", "weight", "input_sizes"}),
      Define("Conv3DTranspose", ConvTranspose(3),
             {"in_channel", "out_channel", "kernel_size", "mode", "pad_mode", "padding", "stride",
              "dilation", "group", "output_padding", "data_format"},
             "The transposed convolution of x [N,C,D,H,W] with weight [C,O/group,kd,kh,kw]."),
      DefineGradient("Conv2DBackpropInput", Shaped("out_backprop", "2O34"),
                     Shaped("filter", "O332"), {2, /*is_of_weight=*/false, "input_sizes"},
                     R"({"input_sizes": [2, 3, 5, 5]})"),
      DefineGradient("Conv2DBackpropFilter", Shaped("out_backprop", "N234"),
                     Shaped("input", "N355"), {2, /*is_of_weight=*/true, "filter_sizes"},
                     R"({"filter_sizes": [2, 3, 3, 2]})"),
      DefineGradient("Conv3DBackpropInput", Shaped("filter", "O3212"),
                     Shaped("out_backprop", "2O232"), {3, /*is_of_weight=*/false, "input_size"},
                     R"({"input_size": [2, 3, 3, 3, 3]})"),
      DefineGradient("Conv3DBackpropFilter", Shaped("x", "N3333"), Shaped("out_backprop", "N2232"),
                     {3, /*is_of_weight=*/true, "filter_size"},
                     R"({"filter_size": [2, 3, 2, 1, 2]})"),
      DefineOp({.name = "DepthwiseConv2dNative",
                .inputs = {Shaped("x", "NC55"), Shaped("weight", "2C32")},
                .dtypes = FloatDTypes(),
                .doc = "Convolves each channel of x [N,C,H,W] with its own kernels of weight "
                       "[channel_multiplier,C,kh,kw].",
                .domain = kSmall,
                .example = R"({"channel_multiplier": 2})"},
               DepthwiseConv()),
      DefineOp({"DeformableConv2D",
                {"x", "weight", "offsets", Optional("bias")},
                FloatDTypes(),
                "A convolution whose taps are shifted and scaled. The channels of offsets are "
                "[3][deformable_groups][kh][kw]: all column shifts, all row shifts, then all "
                "masks. Samples are bilinear, and elements outside the image count as 0."},
               DeformableConv2D()),
  };
}

}  // namespace opserve::ops::mindspore
