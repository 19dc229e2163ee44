#include "kernels/ops/lib/conv.h"

#include <algorithm>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/image_attrs.h"

namespace opserve::ops::mindspore {
namespace {

using OptionalExpr = std::optional<Expr>;

absl::Status CheckImageAndWeight(Expr x, Expr weight, int spatial_rank) {
  RETURN_IF_ERROR(CheckRank("x", x, spatial_rank + 2));
  RETURN_IF_ERROR(CheckRank("weight", weight, spatial_rank + 2));
  RETURN_IF_ERROR(CheckNotEmpty("x", x));
  return CheckNotEmpty("weight", weight);
}

// MindSpore's Conv2D also takes a step for each axis of NCHW, and reads only the last two.
struct Conv2DSteps {
  Integers per_axis;

  AttrType Type() const { return OrAlso(per_axis.Type(), "4 whose last 2 count"); }
  std::optional<Dims> Parse(const Attr& attr) const {
    const std::optional<Dims> four = Integers{per_axis.each, 4}.Parse(attr);
    return four ? Dims(four->begin() + 2, four->end()) : per_axis.Parse(attr);
  }
};

template <typename Steps>
void VisitConvAttrs(AttrVisitor& v, const Steps& steps, WindowAttrs& windows, int64_t& group) {
  v.Optional("stride", windows.stride, steps, "The step between windows.");
  v.Optional("dilation", windows.dilation, steps, "The step between taps.");
  v.Optional("group", group, Integer{1}, "Divides the input and the output channels.");
  VisitPadding(v, windows);
}

struct Conv {
  static constexpr bool kTakesDynamicSizes = true;

  explicit Conv(int rank) : windows(rank), format(rank) {}

  WindowAttrs windows;
  DataFormat format;
  int64_t group = 1;

  void Attrs(AttrVisitor& v) {
    if (windows.rank == 2) {
      VisitConvAttrs(v, Conv2DSteps{PerAxis(windows)}, windows, group);
    } else {
      VisitConvAttrs(v, PerAxis(windows), windows, group);
    }
    v.MindSporeName("padding", "pad");
    format.Visit(v);
  }

  absl::StatusOr<Expr> Lower(Expr x, Expr weight, OptionalExpr bias) const {
    RETURN_IF_ERROR(CheckImageAndWeight(x, weight, windows.rank));
    x = format.ToChannelsFirst(x);
    weight = format.ToChannelsFirst(weight);
    RETURN_IF_ERROR(CheckChannels(x, weight, "group", group));
    RETURN_IF_ERROR(CheckBias("bias", bias, weight.dim(0)));
    ASSIGN_OR_RETURN(const PlacedWindow placed, windows.Place(x, SpatialSizes(weight)));
    return format.FromChannelsFirst(ops::Conv(x, weight, bias, placed.window, group));
  }
};

struct ConvTranspose {
  static constexpr bool kTakesDynamicSizes = true;

  explicit ConvTranspose(int rank) : windows(rank), output_padding(rank, 0) {}

  WindowAttrs windows;
  int64_t group = 1;
  Dims output_padding;

  void Attrs(AttrVisitor& v) {
    VisitConvAttrs(v, PerAxis(windows), windows, group);
    if (windows.rank == 2) return;
    v.MindSporeName("padding", "pad");
    v.Optional(
        "output_padding", output_padding, PerAxis(windows, 0),
        "More elements at the end, fewer than the stride or the dilation. Needs `pad` mode.");
  }

  TransposedConv::Extent OutputExtent(size_t axis, int64_t size, int64_t kernel) const {
    const WideSize stride = windows.stride[axis];
    const int64_t span = (kernel - 1) * windows.dilation[axis] + 1;
    const int64_t overhang = std::max<int64_t>(span - windows.stride[axis], 0);
    if (windows.pad_mode == "valid") return {0, Narrow(size * stride + overhang)};
    if (windows.pad_mode == "same") return {overhang / 2, Narrow(size * stride)};
    const int64_t before = windows.padding[2 * axis], after = windows.padding[2 * axis + 1];
    return {before, Narrow((size - 1) * stride + span - before - after + output_padding[axis])};
  }

  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x, Expr weight, OptionalExpr bias) const {
    RETURN_IF_ERROR(CheckImageAndWeight(x, weight, windows.rank));
    RETURN_IF_ERROR(windows.CheckPadding());
    RETURN_IF_ERROR(TransposedConv::CheckWeight(x, weight, group));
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
      sizes[axis] = conv.extents.emplace_back(OutputExtent(axis, sizes[axis], kernel[axis])).size;
      if (sizes[axis] < 1) return BadAttribute("padding", "{} leaves no output", windows.padding);
    }
    const int64_t channels = ProductOrDynamic({weight.dim(1), group});
    RETURN_IF_ERROR(CheckBias("bias", bias, channels));
    TensorType output = ImageType(x.dtype(), x.dim(0), channels, sizes);
    RETURN_IF_ERROR(CheckSizeFits(output));
    if (lowering.types_only()) return Placeholder(lowering, std::move(output));
    return conv.Apply(x, weight, bias);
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
    if (!MayEqual(kernel_size, SpatialSizes(weight))) {
      return BadAttribute("kernel_size", "must be that of weight {}, got {}", weight.type(),
                          kernel_size);
    }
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

template <typename Rules>
OpDef Define(std::string_view name, const Rules& rules, std::string_view doc) {
  return DefineOp(
      {name, {"x", "weight", Optional("bias")}, FloatDTypes(), doc, Family::kConvolution, kTerms},
      rules);
}

}  // namespace

std::vector<OpDef> ConvOps() {
  return {
      Define("Conv2D", Conv(2),
             "Convolves x [N,C,H,W] with weight [O,C/group,kh,kw], unflipped. With NHWC the "
             "channels come last in the weight too."),
      Define("Conv3D", Conv(3),
             "Convolves x [N,C,D,H,W] with weight [O,C/group,kd,kh,kw], unflipped."),
      Define("Conv2DTranspose", ConvTranspose(2),
             "The transposed convolution of x [N,C,H,W] with weight [C,O/group,kh,kw]."),
      Define("Conv3DTranspose", ConvTranspose(3),
             "The transposed convolution of x [N,C,D,H,W] with weight [C,O/group,kd,kh,kw]."),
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
