#include "kernels/ops/lib/conv.h"

#include <algorithm>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/sampling.h"
#include "kernels/ops/onnx/conv.h"
#include "kernels/ops/onnx/families.h"

namespace opserve::ops::onnx {
namespace {

using OptionalExpr = std::optional<Expr>;

struct ConvTranspose : ConvAttrs {
  Dims output_padding, output_shape;

  void Attrs(AttrVisitor& v) {
    Visit(v);
    sliding.VisitAutoPad(v);
    v.Optional("output_padding", output_padding, Integers{{0}},
               "More elements at the end, fewer than the stride or the dilation.");
    v.Optional("output_shape", output_shape, Integers{{1}},
               "The spatial sizes of the result, which then decide the padding.");
  }

  absl::StatusOr<TransposedConv::Extent> OutputExtent(const WindowAttrs& windows, size_t axis,
                                                      int64_t size, int64_t kernel) const {
    const int64_t stride = windows.stride[axis], dilation = windows.dilation[axis];
    const int64_t extra = output_padding.empty() ? 0 : output_padding[axis];
    if (extra >= std::max(stride, dilation)) {
      return BadAttribute("output_padding", "must be below the stride or the dilation, got {}",
                          output_padding);
    }
    const int64_t full = (size - 1) * stride + (kernel - 1) * dilation + 1 + extra;
    if (output_shape.empty() && windows.pad_mode == "pad") {
      const int64_t before = windows.padding[2 * axis], after = windows.padding[2 * axis + 1];
      if (before + after >= full) return BadAttribute("pads", "{} leave no output", sliding.pads);
      return TransposedConv::Extent{before, full - before - after};
    }
    const int64_t kept = output_shape.empty()
                             ? std::min(size * stride, full)
                             : output_shape[output_shape.size() - windows.rank + axis];
    const int64_t cut = std::max<int64_t>(full - kept, 0);
    return TransposedConv::Extent{windows.pad_mode == "same" ? cut / 2 : cut - cut / 2, kept};
  }

  absl::StatusOr<Expr> Lower(Expr x, Expr weight, OptionalExpr bias) const {
    ASSIGN_OR_RETURN(const WindowAttrs windows, WindowsFor(x, weight));
    RETURN_IF_ERROR(TransposedConv::CheckWeight(x, weight, group));
    RETURN_IF_ERROR(CheckBias("B", bias, weight.dim(1) * group));
    RETURN_IF_ERROR(CheckLength("output_padding", output_padding, x.type()));

    TransposedConv conv{windows.stride, windows.dilation, group};
    TensorType spread = x.type(), output = x.type().WithDim(1, weight.dim(1) * group);
    // Some exporters put the batch and the channels in front.
    const bool is_whole_shape =
        std::ssize(output_shape) == x.rank() && output_shape[1] == output.dim(1);
    if (!is_whole_shape) RETURN_IF_ERROR(CheckLength("output_shape", output_shape, x.type()));
    for (int axis = 2; axis < x.rank(); ++axis) {
      spread.shape[axis] = Narrow(WideSize{x.dim(axis) - 1} * windows.stride[axis - 2] + 1);
      RETURN_IF_ERROR(CheckSizeFits(spread));
      ASSIGN_OR_RETURN(const auto extent,
                       OutputExtent(windows, axis - 2, x.dim(axis), weight.dim(axis)));
      conv.extents.push_back(extent);
      output.shape[axis] = extent.size;
    }
    RETURN_IF_ERROR(CheckSizeFits(output));
    return conv.Apply(x, weight, bias);
  }
};

struct DeformConv : ConvAttrs {
  int64_t offset_group = 1;

  void Attrs(AttrVisitor& v) {
    Visit(v);
    v.Optional("offset_group", offset_group, Integer{1},
               "How many sets of offsets share out the input channels.");
  }

  // The primitive is 2-D, so for other ranks this samples what each tap reads: [N,C,taps,elements].
  absl::StatusOr<Expr> Samples(Expr x, const Exprs& shifts, Expr mask, const Placed& placed) const {
    const Window& window = placed.window;
    const int rank = window.rank();
    const Dims sizes = SpatialSizes(placed.output);
    const int64_t images = x.dim(0) * offset_group, taps = Product(window.size);
    Dims points = window.size;
    points.insert(points.begin(), images);
    points.insert(points.end(), sizes.begin(), sizes.end());
    const auto steps = [&](int axis, int64_t step) {
      return (Arange(x.builder(), points[axis]) * step).AlongAxis(axis, 1 + 2 * rank);
    };

    std::vector<Taps> axes;
    for (int axis = 0; axis < rank; ++axis) {
      const Expr shift = shifts[axis].Widen().Reshape(points);
      const Expr start = steps(1 + rank + axis, window.stride[axis]) - window.pad_before[axis];
      const Expr elements = start + steps(1 + axis, window.dilation[axis]);
      const Expr positions = (elements.Cast(shift.dtype()) + shift).AlongAxis(0, 2);
      axes.push_back(InsideOnly(Filter().Around(positions, 1), x.dim(2 + axis)));
    }
    const int64_t channels = x.dim(1) / offset_group, elements = Product(sizes);
    const Expr grouped = x.Reshape(x.type().WithDim(0, images).WithDim(1, channels).shape);
    ASSIGN_OR_RETURN(
        const Expr samples,
        Interpolate(grouped, ImageOfEachPoint(x.builder(), images, taps * elements), axes));
    return (samples * mask.Widen().AlongAxis(0, 2))
        .Reshape({images, taps * elements, channels})
        .MoveAxis(2, 1)
        .Reshape({x.dim(0), x.dim(1), taps, elements});
  }

  absl::StatusOr<Expr> Lower(Expr x, Expr weight, Expr offset, OptionalExpr bias,
                             OptionalExpr mask) const {
    ASSIGN_OR_RETURN(const Placed placed, Place(x, weight, bias));
    RETURN_IF_ERROR(CheckDivides("offset_group", offset_group, x.dim(1), "channels of X"));
    const int rank = placed.window.rank();
    const int64_t taps = Product(placed.window.size);
    const TensorType planes = placed.output.WithDim(1, ProductOrDynamic({offset_group, taps}));
    RETURN_IF_ERROR(CheckShape(
        "offset", offset, planes.WithDim(1, ProductOrDynamic({planes.dim(1), rank})).shape,
        "a shift for each offset group, tap, spatial axis and output element"));
    if (!mask) mask = x.Scalar(1).Broadcast(planes.shape);
    RETURN_IF_ERROR(CheckShape("mask", *mask, planes.shape,
                               "a factor for each offset group, tap and output element"));

    Dims by_axis = planes.shape;
    by_axis.insert(by_axis.begin() + 2, rank);
    Exprs shifts;
    for (int axis = 0; axis < rank; ++axis) {
      shifts.push_back(offset.Reshape(by_axis).Slice(2, axis, 1).Reshape(planes.shape));
    }
    if (rank == 2) {
      const Expr packed = Concat(Exprs{shifts[1], shifts[0], *mask}, 1);
      return ops::DeformConv(x, weight, packed, bias, placed.window, group, offset_group);
    }
    ASSIGN_OR_RETURN(const Expr samples, Samples(x, shifts, *mask, placed));
    const Expr column = weight.Widen().Reshape({weight.dim(0), weight.dim(1), taps, 1});
    if (bias) bias = bias->Widen();
    const Expr y =
        ops::Conv(samples, column, bias, {{taps, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}, group);
    return y.Cast(x.dtype()).Reshape(placed.output.shape);
  }
};

// DeformConv under other names.
struct ModulatedDeformConv {
  Dims stride = {1, 1}, padding = {0, 0}, dilation = {1, 1};
  int64_t groups = 1, deform_groups = 1;

  void Attrs(AttrVisitor& v) {
    v.Optional("stride", stride, Integers{{1}, 2, true}, "The step between windows.");
    v.Optional("padding", padding, Integers{{0}, 2, true}, "On both sides of each spatial axis.");
    v.Optional("dilation", dilation, Integers{{1}, 2, true}, "The step between taps.");
    v.Optional("groups", groups, Integer{1}, "Divides the input and the output channels.");
    v.Optional("deform_groups", deform_groups, Integer{1},
               "How many sets of offsets share out the input channels.");
  }
  absl::StatusOr<Expr> Lower(Expr input, Expr offset, Expr mask, Expr weight,
                             OptionalExpr bias) const {
    RETURN_IF_ERROR(CheckRank("input", input, 4));
    RETURN_IF_ERROR(CheckRank("weight", weight, 4));
    RETURN_IF_ERROR(CheckChannels(input, weight, "groups", groups));
    RETURN_IF_ERROR(
        CheckDivides("deform_groups", deform_groups, input.dim(1), "channels of input"));
    const SlidingAttrs sliding{.strides = stride,
                               .dilations = dilation,
                               .pads = {padding[0], padding[1], padding[0], padding[1]}};
    return DeformConv{{sliding, groups}, deform_groups}.Lower(input, weight, offset, bias, mask);
  }
};

struct CausalConvWithState {
  std::string activation = "none";

  void Attrs(AttrVisitor& v) {
    v.Optional("activation", activation, OneOf{{"none", "silu", "swish"}},
               "What follows. The last two are the same.");
  }
  absl::StatusOr<Exprs> Lower(Expr x, Expr weight, std::optional<Expr> bias,
                              std::optional<Expr> past_state) const {
    RETURN_IF_ERROR(CheckRank("input", x, 3));
    RETURN_IF_ERROR(CheckRank("weight", weight, 3));
    const int64_t channels = x.dim(1), taps = weight.dim(2);
    RETURN_IF_ERROR(CheckShape("weight", weight, {channels, 1, taps}, "a kernel for each channel"));
    RETURN_IF_ERROR(CheckNotEmpty("weight", weight));
    RETURN_IF_ERROR(CheckBias("bias", bias, channels));
    const TensorType state = x.type().WithDim(2, taps - 1);
    RETURN_IF_ERROR(CheckSizeFits(state.WithDim(2, x.dim(2) + taps)));
    const Expr past = past_state ? *past_state : Full(x.builder(), state, 0);
    RETURN_IF_ERROR(CheckShape("past_state", past, state.shape, "one place fewer than the kernel"));
    if (x.is_empty()) return Exprs{x, past};
    const Expr padded = Concat(Exprs{past, x}, 2);
    if (bias) bias = bias->Widen();
    Expr y =
        ops::Conv(padded.Widen(), weight.Widen(), bias, {{taps}, {1}, {1}, {0}, {0}}, channels);
    if (activation != "none") y = y * y.Apply(Opcode::kSigmoid);
    return Exprs{y.Cast(x.dtype()), padded.Slice(2, x.dim(2), taps - 1)};
  }
};

}  // namespace

void ConvAttrs::Visit(AttrVisitor& v) {
  sliding.VisitKernelShape(v);
  sliding.Visit(v);
  v.Optional("group", group, Integer{1}, "Divides the input and the output channels.");
}

absl::StatusOr<WindowAttrs> ConvAttrs::WindowsFor(Expr x, Expr weight) const {
  RETURN_IF_ERROR(CheckImage("X", x, 3));
  RETURN_IF_ERROR(CheckRank("W", weight, x.rank()));
  RETURN_IF_ERROR(CheckNotEmpty("W", weight));
  RETURN_IF_ERROR(sliding.CheckKernelShape(weight.type()));
  return sliding.For(x.type());
}

absl::StatusOr<Placed> ConvAttrs::Place(Expr x, Expr weight, const OptionalExpr& bias) const {
  ASSIGN_OR_RETURN(const WindowAttrs windows, WindowsFor(x, weight));
  RETURN_IF_ERROR(CheckChannels(x, weight, "group", group));
  RETURN_IF_ERROR(CheckBias("B", bias, weight.dim(0)));
  ASSIGN_OR_RETURN(const PlacedWindow placed, windows.Place(x, SpatialSizes(weight)));
  const TensorType output = ImageType(x.dtype(), x.dim(0), weight.dim(0), placed.output_sizes);
  RETURN_IF_ERROR(CheckSizeFits(output));
  return Placed{placed.window, output};
}

void Conv::Attrs(AttrVisitor& v) {
  Visit(v);
  sliding.VisitAutoPad(v);
}

absl::StatusOr<Expr> Conv::Lower(Expr x, Expr weight, OptionalExpr bias) const {
  ASSIGN_OR_RETURN(const Placed placed, Place(x, weight, bias));
  return ops::Conv(x, weight, bias, placed.window, group);
}

std::vector<OpDef> ConvOps() {
  return {
      DefineOp({"onnx.Conv",
                {"X", "W", Optional("B")},
                FloatDTypes(),
                "Convolves X [N,C,...] with W [O,C/group,...], unflipped, on 1 to 3 spatial axes.",
                Family::kConvolution,
                kTerms},
               Conv()),
      DefineOp({"onnx.ConvTranspose",
                {"X", "W", Optional("B")},
                FloatDTypes(),
                "The transposed convolution of X [N,C,...] with W [C,O/group,...], on 1 to 3 "
                "spatial axes.",
                Family::kConvolution,
                kTerms},
               ConvTranspose()),
      DefineOp({"onnx.DeformConv",
                {"X", "W", "offset", Optional("B"), Optional("mask")},
                FloatDTypes(),
                "A convolution whose taps are shifted and scaled. The channels of offset are "
                "[offset_group][taps][spatial axes]. Samples are linear, and elements outside the "
                "image count as 0."},
               DeformConv()),
      DefineOp({"onnx.MMCVModulatedDeformConv2d",
                {"input", "offset", "mask", "weight", Optional("bias")},
                FloatDTypes(),
                "A 2-D onnx.DeformConv, as mmcv exports it."},
               ModulatedDeformConv()),
      DefineOp({.name = "onnx.CausalConvWithState",
                .inputs = {Shaped("input", "NCL"), Shaped("weight", "C13"),
                           Optional(Shaped("bias", "C")), Optional(Shaped("past_state", "NC2"))},
                .dtypes = FloatDTypes(),
                .doc = "A depthwise convolution of input [N,C,L] after past_state, or zeros, and "
                       "the state for the next call.",
                .domain = kSmall,
                .outputs = {{"output"}, {"present_state"}}},
               CausalConvWithState()),
  };
}

}  // namespace opserve::ops::onnx
