// Pools that say where their maxima are, and the ops that take those positions.

#include <algorithm>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/pool.h"
#include "kernels/ops/mindspore/argmax.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/image_attrs.h"
#include "kernels/ops/mindspore/pullback.h"

namespace opserve::ops::mindspore {
namespace {

// MindSpore's older ops have a pad_mode, and their int32 argmax also counts the channels.
struct MaxWindows {
  MaxWindows(int rank, bool has_pad_mode)
      : windows(rank), format(rank), has_pad_mode(has_pad_mode), kernel(rank, 1), pads(rank, 0) {}

  WindowAttrs windows;
  DataFormat format;
  bool has_pad_mode;
  Dims kernel, pads;
  std::optional<Dims> strides;
  bool ceil_mode = false;
  DType argmax_type = DType::kInt64;

  int leading() const { return has_pad_mode ? 1 : 2; }
  DType argmax_dtype() const { return has_pad_mode ? DType::kInt32 : argmax_type; }

  // In the order of MindSpore's constructors.
  void Attrs(AttrVisitor& v) {
    const EveryAxis steps{PerAxis(windows)};
    const OneOf channels_first{{windows.rank == 2 ? "NCHW" : "NCDHW"}};
    if (has_pad_mode) {
      v.Optional("kernel_size", kernel, steps, "The size of the window.");
      v.Optional("strides", windows.stride, steps, "The step between windows.");
      v.Optional("pad_mode", windows.pad_mode, OneOf{{"valid", "same"}},
                 "`same` puts an odd element of padding at the end.");
      return v.Optional("data_format", format.name, channels_first, "Where the channel axis is.");
    }
    v.Required(windows.rank == 2 ? "kernel_size" : "ksize", kernel, steps,
               "The size of the window.");
    v.Optional("strides", strides, steps, "The step between windows. By default their size.");
    v.Optional("pads", pads, EveryAxis{PerAxis(windows, 0)},
               "On both sides of each axis, and at most half the window.");
    v.Optional("dilation", windows.dilation, steps, "The step between taps.");
    v.Optional("ceil_mode", ceil_mode, Boolean(), "Rounds the output size up.");
    if (windows.rank == 3) {
      v.Optional("data_format", format.name, channels_first, "Where the channel axis is.");
    }
    v.Optional("argmax_type", argmax_type, AnyDType(), "The dtype of argmax: int32 or int64.");
  }
  absl::Status Check() const {
    if (argmax_type == DType::kInt32 || argmax_type == DType::kInt64) return absl::OkStatus();
    return Error(Reason::kDtypeMismatch, "argmax_type must be int32 or int64, got {}", argmax_type);
  }

  absl::StatusOr<PlacedWindow> Place(Expr x) const {
    RETURN_IF_ERROR(CheckImage("x", x, windows.rank));
    if (has_pad_mode) return windows.Place(x, kernel);
    WindowAttrs padded = windows;
    padded.stride = strides.value_or(kernel);
    padded.pad_mode = "pad";
    for (size_t axis = 0; axis < kernel.size(); ++axis) {
      if (pads[axis] > kernel[axis] / 2) {
        return BadAttribute("pads", "must be at most half the window {}, got {}", kernel, pads);
      }
      padded.padding[2 * axis] = padded.padding[2 * axis + 1] = pads[axis];
    }
    return padded.Place(x, kernel, ceil_mode);
  }

  absl::Status CheckPooled(std::string_view name, Expr pooled, Expr x) const {
    ASSIGN_OR_RETURN(const PlacedWindow placed, Place(x));
    return CheckShape(name, pooled,
                      ImageType(x.dtype(), x.dim(0), x.dim(1), placed.output_sizes).shape,
                      "one for each window");
  }
};

struct MaxPoolWithArgmax : MaxWindows {
  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr x) const {
    ASSIGN_OR_RETURN(const PlacedWindow placed, Place(x));
    const bool is_plain = IsFloat(x.dtype()) && IsPlain(placed, x.type());
    if (is_plain && lowering.output_count() < 2) return Exprs{Pool(x, prim::Pooling::kMax, placed)};
    ASSIGN_OR_RETURN(const Maxima maxima, FindMaxima(x, placed));
    ASSIGN_OR_RETURN(const Expr argmax, ArgmaxOf(x, leading(), maxima.indices, argmax_dtype()));
    return Exprs{is_plain ? Pool(x, prim::Pooling::kMax, placed) : ValuesAt(x, maxima.indices),
                 argmax};
  }
};

struct MaxPoolGradWithArgmax : MaxWindows {
  absl::StatusOr<Expr> Lower(Expr x, Expr grad, Expr argmax) const {
    RETURN_IF_ERROR(CheckPooled("grad", grad, x));
    return WriteAt(x.shape(), leading(), argmax, grad, prim::Reduction::kSum);
  }
};

struct MaxPoolGradGradWithArgmax : MaxWindows {
  absl::StatusOr<Expr> Lower(Expr x, Expr grad, Expr argmax) const {
    RETURN_IF_ERROR(CheckPooled("argmax", argmax, x));
    RETURN_IF_ERROR(CheckShape("grad", grad, x.shape(), "that of x"));
    return ReadAt(grad, leading(), argmax);
  }
};

struct MaxPoolGradGrad : MaxWindows {
  absl::StatusOr<Expr> Lower(Expr x, Expr y, Expr grad) const {
    RETURN_IF_ERROR(CheckPooled("out_origin", y, x));
    RETURN_IF_ERROR(CheckShape("grad", grad, x.shape(), "that of x_origin"));
    ASSIGN_OR_RETURN(const PlacedWindow placed, Place(x));
    ASSIGN_OR_RETURN(const Maxima maxima, FindMaxima(x, placed));
    return grad.Flat().Gather(maxima.indices, 0);
  }
};

struct MaxUnpool {
  explicit MaxUnpool(int rank) : rank(rank), format(rank), strides(rank, 0), pads(rank, 0) {}

  int rank;
  DataFormat format;
  Dims ksize, strides, pads, output_shape;

  void Attrs(AttrVisitor& v) {
    v.Required("ksize", ksize, EveryAxis{{{1}, rank, true}}, "The size of the pool's window.");
    v.Optional("strides", strides, EveryAxis{{{0}, rank, true}}, "The pool's. 0 stands for ksize.");
    v.Optional("pads", pads, EveryAxis{{{0}, rank, true}},
               "The pool's, on both sides of each axis.");
    v.Optional("output_shape", output_shape, Integers{{1}},
               "If given, within a stride of the size that the other attributes imply.");
    v.Optional("data_format", format.name,
               rank == 2 ? OneOf{{"NCHW", "NHWC"}} : OneOf{{"NCDHW", "NDHWC"}},
               "Where the channel axis is.");
  }

  // Channels-first.
  absl::StatusOr<Dims> ShapeFor(Expr x) const {
    RETURN_IF_ERROR(CheckImage("x", x, rank));
    Dims shape = format.ToChannelsFirst(x).shape(), wanted = output_shape;
    if (!wanted.empty() && wanted.size() != shape.size()) {
      return BadAttribute("output_shape", "must have {} sizes, got {}", x.rank(), output_shape);
    }
    if (!wanted.empty() && format.is_channels_last()) {
      std::rotate(wanted.begin() + 1, wanted.end() - 1, wanted.end());
    }
    bool fits = wanted.empty() || (wanted[0] == shape[0] && wanted[1] == shape[1]);
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t stride = strides[axis] == 0 ? ksize[axis] : strides[axis];
      int64_t& size = shape[2 + axis];
      size = Narrow(WideSize{size - 1} * stride - WideSize{2} * pads[axis] + ksize[axis]);
      if (size < 1) return BadAttribute("pads", "{} leave no output", pads);
      fits = fits && (wanted.empty() || std::abs(wanted[2 + axis] - size) <= stride);
    }
    if (fits) return wanted.empty() ? shape : wanted;
    return BadAttribute("output_shape", "must be within a stride of {}, channels first, got {}",
                        shape, output_shape);
  }

  absl::StatusOr<Expr> Lower(Expr x, Expr argmax) const {
    ASSIGN_OR_RETURN(const Dims shape, ShapeFor(x));
    RETURN_IF_ERROR(CheckShape("argmax", argmax, x.shape(), "that of x"));
    ASSIGN_OR_RETURN(const Expr y, WriteAt(shape, 2, format.ToChannelsFirst(argmax),
                                           format.ToChannelsFirst(x), std::nullopt));
    return format.FromChannelsFirst(y);
  }
};

struct MaxUnpoolGrad : MaxUnpool {
  absl::StatusOr<Expr> Lower(Expr x, Expr grads, Expr argmax) const {
    ASSIGN_OR_RETURN(const Dims shape, ShapeFor(x));
    ASSIGN_OR_RETURN(const Expr y, StandIn(x, shape));
    RETURN_IF_ERROR(CheckShape("argmax", argmax, x.shape(), "that of x"));
    RETURN_IF_ERROR(CheckShape("grads", grads, format.FromChannelsFirst(y).shape(),
                               "that of the forward op's result"));
    ASSIGN_OR_RETURN(const Expr dx,
                     ReadAt(format.ToChannelsFirst(grads), 2, format.ToChannelsFirst(argmax)));
    return format.FromChannelsFirst(dx);
  }
};

template <typename Rules>
OpDef DefineWindowed(std::string_view name, std::vector<InputSchema> inputs, const Rules& rules,
                     std::string_view doc, const std::vector<OutputSchema>& outputs = {}) {
  const bool reads_argmax = inputs.back().name == "argmax";
  return DefineOp({.name = name,
                   .inputs = std::move(inputs),
                   .dtypes = NumberDTypes(),
                   .doc = doc,
                   .domain = kSmall,
                   .outputs = outputs,
                   .fails_on_data = reads_argmax,
                   .example = rules.windows.rank == 2 || rules.has_pad_mode
                                  ? R"({"kernel_size": 2, "strides": 2})"
                                  : R"({"ksize": 2})"},
                  rules);
}

OpDef DefineWithArgmax(std::string_view name, const MaxWindows& windows, std::string_view doc) {
  return DefineWindowed(name, {Shaped("x", Whole(windows.windows.rank))},
                        MaxPoolWithArgmax{windows}, doc, {{"y"}, {"argmax", Arity::kOptional}});
}

OpDef DefineGrad(std::string_view name, const MaxWindows& windows) {
  const int rank = windows.windows.rank;
  return DefineWindowed(name,
                        {Shaped("x", Whole(rank)), Shaped("grad", Pooled(rank)), Argmax(rank)},
                        MaxPoolGradWithArgmax{windows},
                        "The gradient of a max pool: each of grad is added at its argmax.");
}

OpDef DefineGradGrad(std::string_view name, int rank) {
  return DefineWindowed(name,
                        {Shaped("x_origin", Whole(rank)), Shaped("out_origin", Pooled(rank)),
                         Shaped("grad", Whole(rank))},
                        MaxPoolGradGrad{{rank, /*has_pad_mode=*/true}},
                        "grad at the first largest value of each window of x_origin.");
}

template <typename Rules>
OpDef DefineUnpool(std::string_view name, const Rules& rules) {
  constexpr bool kIsGrad = std::is_same_v<Rules, MaxUnpoolGrad>;
  std::vector<InputSchema> inputs = {Shaped("x", Pooled(rules.rank)), Argmax(rules.rank)};
  if (kIsGrad) inputs.insert(inputs.begin() + 1, Shaped("grads", Whole(rules.rank)));
  return DefineOp({.name = name,
                   .inputs = std::move(inputs),
                   .dtypes = NumberDTypes(),
                   .doc = kIsGrad ? "The gradient of an unpooling: grads at each argmax."
                                  : "Puts each of x at its argmax in its channel, among zeros. Of "
                                    "those with one argmax the last stays.",
                   .fails_on_data = true,
                   .example = R"({"ksize": 2})"},
                  rules);
}

}  // namespace

std::vector<OpDef> PoolArgmaxOps() {
  const MaxWindows older(2, /*has_pad_mode=*/true), planar(2, /*has_pad_mode=*/false),
      solid(3, /*has_pad_mode=*/false);
  return {
      DefineWithArgmax(
          "MaxPoolWithArgmax", older,
          "The largest value of each 2-D window, and its first position in its image."),
      DefineWithArgmax(
          "MaxPoolWithArgmaxV2", planar,
          "The largest value of each 2-D window, and its first position in its channel."),
      DefineWithArgmax(
          "MaxPool3DWithArgmax", solid,
          "The largest value of each 3-D window, and its first position in its channel."),
      DefineGrad("MaxPoolGradWithArgmax", older),
      DefineGrad("MaxPoolGradWithArgmaxV2", planar),
      DefineGrad("MaxPool3DGradWithArgmax", solid),
      DefineGradGrad("MaxPoolGradGrad", 2),
      DefineGradGrad("MaxPool3DGradGrad", 3),
      DefineWindowed("MaxPoolGradGradWithArgmax",
                     {Shaped("x", Whole(2)), Shaped("grad", Whole(2)), Argmax(2)},
                     MaxPoolGradGradWithArgmax{older}, "grad at each argmax of MaxPoolWithArgmax."),
      DefineUnpool("MaxUnpool2D", MaxUnpool(2)),
      DefineUnpool("MaxUnpool3D", MaxUnpool(3)),
      DefineUnpool("MaxUnpool2DGrad", MaxUnpoolGrad{MaxUnpool(2)}),
      DefineUnpool("MaxUnpool3DGrad", MaxUnpoolGrad{MaxUnpool(3)}),
  };
}

}  // namespace opserve::ops::mindspore
