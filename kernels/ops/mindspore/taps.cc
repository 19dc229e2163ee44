// Ops on the taps of a window, other than convolutions: grey-scale dilation and deformed sampling.

#include <algorithm>
#include <array>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/conv.h"
#include "kernels/ops/lib/deform.h"
#include "kernels/ops/lib/pool.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/lib/sampling.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/image_attrs.h"
#include "kernels/ops/mindspore/pullback.h"

namespace opserve::ops::mindspore {
namespace {

using prim::Reduction;

struct Dilation {
  Dilation() { windows.pad_mode = "same"; }

  WindowAttrs windows{2};
  std::string data_format = "NCHW";

  void Attrs(AttrVisitor& v) {
    v.Optional("stride", windows.stride, EveryAxis{PerAxis(windows)}, "The step between windows.");
    v.Optional("dilation", windows.dilation, EveryAxis{PerAxis(windows)}, "The step between taps.");
    v.Optional("pad_mode", windows.pad_mode, OneOf{{"valid", "same"}},
               "`same` puts an odd element of padding at the end.");
    v.Optional("data_format", data_format, OneOf{{"NCHW"}}, "Where the channel axis is.");
  }

  absl::StatusOr<Expr> Lower(Expr x, Expr filter) const {
    RETURN_IF_ERROR(CheckImage("x", x, 2));
    RETURN_IF_ERROR(CheckImage("filter", filter, 1));
    const int64_t channels = x.dim(1), height = filter.dim(1), width = filter.dim(2);
    RETURN_IF_ERROR(
        CheckShape("filter", filter, {channels, height, width}, "a kernel for each channel of x"));
    ASSIGN_OR_RETURN(const PlacedWindow placed, windows.Place(x, {height, width}));
    const Dims& sizes = placed.output_sizes;
    const int64_t taps = height * width;
    RETURN_IF_ERROR(CheckSizeFits({DType::kInt64, {x.dim(0), channels, taps, sizes[0], sizes[1]}}));
    ASSIGN_OR_RETURN(const AxisWindows down, AxisWindows::Sliding(x, 2, placed));
    ASSIGN_OR_RETURN(const AxisWindows across, AxisWindows::Sliding(x, 3, placed));
    const Expr rows = down.elements().Reshape({height, 1, sizes[0], 1});
    const Expr columns = across.elements().Reshape({1, width, 1, sizes[1]});
    const Dims table = {taps, sizes[0], sizes[1]};
    const Expr is_real = (IsInside(rows, x.dim(2)) * IsInside(columns, x.dim(3))).Reshape(table);
    const Expr places = (rows * x.dim(3) + columns).Reshape(table) * is_real;

    // [N,C,taps,Ho,Wo]. The first largest is read again, so that it alone has a gradient.
    const Expr read = x.Reshape({x.dim(0), channels, x.dim(2) * x.dim(3)}).Gather(places, 2);
    const Expr sums = Where(is_real, read + filter.Reshape({channels, taps, 1, 1}), LowestLike(x));
    const Expr is_best = Max(Equal(sums, sums.Reduce(Reduction::kMax, {2})), IsNaN(sums));
    const Expr numbers = Arange(x.builder(), taps).AlongAxis(0, 3);
    const Expr first =
        Where(is_best.Cast(DType::kInt64) * is_real, numbers, numbers.Scalar(taps - 1))
            .Reduce(Reduction::kMin, {2});
    return Sum(Where(Equal(numbers, first), sums, x.Scalar(0)), {2}).Squeeze({2});
  }
};

struct DilationGrad : Dilation {
  bool is_of_filter;

  absl::StatusOr<Expr> Lower(Expr x, Expr filter, Expr dy) const {
    const auto dilate = [&](Expr at) {
      return is_of_filter ? Dilation::Lower(x, at) : Dilation::Lower(at, filter);
    };
    return Pullback(dilate, is_of_filter ? filter : x, "out_backprop", dy);
  }
};

struct DeformableOffsets {
  std::string_view kernel_name;
  bool takes_first_windows = false;  // Whether the offsets may cover only those.
  Dims strides, pads, kernel, dilations = {1, 1, 1, 1};
  DataFormat format{2};
  int64_t deformable_groups = 1;
  bool modulated = true;

  void Attrs(AttrVisitor& v) {
    v.Required("strides", strides, Integers{{1}, 4},
               "For each axis of x, and 1 for the batch and the channels.");
    v.Required("pads", pads, Integers{{0}, 4}, "Top, bottom, left and right.");
    v.Required(kernel_name, kernel, Integers{{1}, 2}, "The window's height and width.");
    v.Optional("dilations", dilations, Integers{{1}, 4}, "As strides.");
    format.Visit(v);
    v.Optional("deformable_groups", deformable_groups, Integer{1},
               "How many sets of offsets share out the channels.");
    v.Optional("modulated", modulated, Boolean(), "Must be true, as in MindSpore.");
  }

  absl::StatusOr<Dims> Spatial(std::string_view name, const Dims& steps) const {
    const int first = format.is_channels_last() ? 1 : 2;
    if (steps[0] == 1 && steps[first == 1 ? 3 : 1] == 1)
      return Dims{steps[first], steps[first + 1]};
    return BadAttribute(name, "must be 1 for the batch and the channels, got {}", steps);
  }

  absl::StatusOr<Expr> Lower(Expr x, Expr offsets) const {
    if (!modulated) return BadAttribute("modulated", "must be true, as in MindSpore");
    RETURN_IF_ERROR(CheckImage("x", x, 2));
    RETURN_IF_ERROR(CheckRank("offsets", offsets, 4));
    x = format.ToChannelsFirst(x);
    offsets = format.ToChannelsFirst(offsets);
    RETURN_IF_ERROR(
        CheckDivides("deformable_groups", deformable_groups, x.dim(1), "channels of x"));
    WindowAttrs windows(2);
    ASSIGN_OR_RETURN(windows.stride, Spatial("strides", strides));
    ASSIGN_OR_RETURN(windows.dilation, Spatial("dilations", dilations));
    windows.pad_mode = "pad";
    windows.padding = pads;
    ASSIGN_OR_RETURN(const PlacedWindow placed, windows.Place(x, kernel));
    Dims sizes = placed.output_sizes;
    for (int axis = 0; takes_first_windows && axis < 2; ++axis) {
      sizes[axis] = std::clamp<int64_t>(offsets.dim(2 + axis), 1, sizes[axis]);
    }
    const int64_t rows = sizes[0], columns = sizes[1];
    const int64_t planes = ProductOrDynamic({3, deformable_groups, kernel[0], kernel[1]});
    RETURN_IF_ERROR(CheckShape("offsets", offsets, {x.dim(0), planes, rows, columns},
                               "two shifts and a mask for each tap, group and window"));
    const TensorType y{x.dtype(), {x.dim(0), x.dim(1), rows * kernel[0], columns * kernel[1]}};
    RETURN_IF_ERROR(ValidateType(y));
    return format.FromChannelsFirst(
        DeformedSamples(x, offsets, placed.window, deformable_groups)
            .Reshape({x.dim(0), x.dim(1), kernel[0], kernel[1], rows, columns})
            .Transpose({0, 1, 4, 2, 5, 3})
            .Reshape(y.shape)
            .Cast(y.dtype));
  }
};

struct DeformableOffsetsGrad : DeformableOffsets {
  absl::StatusOr<Exprs> Lower(Expr dy, Expr x, Expr offsets) const {
    const auto sample = [&](std::span<const Expr> at) {
      return DeformableOffsets::Lower(at[0], at[1]);
    };
    return Pullbacks(sample, std::array{x, offsets}, "out_backprop", dy);
  }
};

OpDef DefineDilationGrad(std::string_view name, bool is_of_filter) {
  return DefineOp({name,
                   {Shaped("x", "NCHW"), Shaped("filter", "C23"), Shaped("out_backprop", "NCHW")},
                   NumberDTypes(),
                   is_of_filter ? "The gradient of Dilation2D's filter."
                                : "The gradient of Dilation2D's image.",
                   Family::kOther,
                   kSmall},
                  DilationGrad{{}, is_of_filter});
}

}  // namespace

std::vector<OpDef> TapOps() {
  const InputSchema x = Shaped("x", "NC34"), offsets = Shaped("offsets", "N633");
  return {
      DefineOp({"Dilation2D",
                {Shaped("x", "NCHW"), Shaped("filter", "C23")},
                NumberDTypes(),
                "The largest sum of an element of each window of x [N,C,H,W] and its tap of filter "
                "[C,kh,kw].",
                Family::kOther,
                kSmall},
               Dilation()),
      DefineDilationGrad("Dilation2DBackpropInput", /*is_of_filter=*/false),
      DefineDilationGrad("Dilation2DBackpropFilter", /*is_of_filter=*/true),
      DefineOp({.name = "DeformableOffsets",
                .inputs = {x, offsets},
                .dtypes = FloatDTypes(),
                .doc = "What the taps of DeformableConv2D read, with each window's side by side: "
                       "[N,C,Ho*kh,Wo*kw].",
                .domain = kSmall,
                .example = R"({"strides": [1, 1, 1, 1], "pads": [0, 0, 0, 0], "ksize": [1, 2]})"},
               DeformableOffsets{"ksize"}),
      DefineOp(
          {.name = "DeformableOffsetsGrad",
           .inputs = {Shaped("out_backprop", "NC36"), x, offsets},
           .dtypes = FloatDTypes(),
           .doc = "The gradients of DeformableOffsets. The offsets may cover only the first rows "
                  "and columns of windows.",
           .domain = kSmall,
           .outputs = {{"dx"}, {"doffsets"}},
           .example = R"({"strides": [1, 1, 1, 1], "pads": [0, 0, 0, 0], "kernel_size": [1, 2]})"},
          DeformableOffsetsGrad{{"kernel_size", /*takes_first_windows=*/true}}),
  };
}

}  // namespace opserve::ops::mindspore
