#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/image_attrs.h"
#include "kernels/ops/mindspore/pullback.h"

namespace opserve::ops::mindspore {
namespace {

// MindSpore's MaxPool3D also takes one amount for both sides of each axis.
struct MaxPool3DPadding {
  Integers sides{{0}, 6, true};

  AttrType Type() const { return OrAlso(sides.Type(), "3 that each pad both sides"); }
  std::optional<Dims> Parse(const Attr& attr) const {
    const std::optional<Dims> three = Integers{sides.each, 3}.Parse(attr);
    if (!three) return sides.Parse(attr);
    Dims padding;
    for (const int64_t amount : *three) padding.insert(padding.end(), 2, amount);
    return padding;
  }
};

struct Pool {
  static constexpr bool kTakesDynamicSizes = true;

  Pool(bool is_max, int rank)
      : is_max(is_max),
        kernel_size(rank, 1),
        windows(rank),
        format(rank),
        count_include_pad(rank == 3) {}

  bool is_max;
  Dims kernel_size;
  WindowAttrs windows;
  DataFormat format;
  bool ceil_mode = false;
  bool count_include_pad;
  int64_t divisor_override = 0;

  void Attrs(AttrVisitor& v) { Visit(v, PerAxis(windows)); }

  template <typename Steps>
  void Visit(AttrVisitor& v, const Steps& steps) {
    v.Optional("kernel_size", kernel_size, steps, "The size of the window.");
    v.Optional("stride", windows.stride, steps, "The step between windows.");
    v.MindSporeName("stride", "strides");
    format.Visit(v);
    if (windows.rank == 2) {
      v.Optional("pad_mode", windows.pad_mode, OneOf{{"valid", "same"}},
                 "`same` puts an odd element of padding at the end.");
      return;
    }
    if (is_max) {
      v.Optional("pad_mode", windows.pad_mode, OneOf{{"valid", "same", "pad"}},
                 "`same` puts an odd element of padding at the end, and `pad` uses `padding`.");
      v.Optional("padding", windows.padding, MaxPool3DPadding(),
                 "Head, tail, top, bottom, left and right.");
    } else {
      VisitPadding(v, windows);
    }
    v.MindSporeName("padding", is_max ? "pad_list" : "pad");
    v.Optional("ceil_mode", ceil_mode, Boolean(), "Rounds the output size up. Needs `pad` mode.");
    if (is_max) return;
    v.Optional("count_include_pad", count_include_pad, Boolean(), "Whether padding is counted.");
    v.Optional("divisor_override", divisor_override, Integer{0}, "Unless 0, replaces the count.");
  }

  absl::StatusOr<Expr> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckImage("x", x, windows.rank));
    if (ceil_mode && windows.pad_mode != "pad") {
      return BadAttribute("ceil_mode", "needs pad_mode \"pad\", got {:?}", windows.pad_mode);
    }
    const Expr image = format.ToChannelsFirst(x);
    ASSIGN_OR_RETURN(const PlacedWindow placed, windows.Place(image, kernel_size, ceil_mode));
    for (size_t axis = 0; axis < kernel_size.size(); ++axis) {
      const int64_t before = windows.padding[2 * axis], after = windows.padding[2 * axis + 1];
      if (before + after > kernel_size[axis] || std::max(before, after) >= kernel_size[axis]) {
        return BadAttribute("padding",
                            "must be below kernel_size on each side, and at most it on both "
                            "together, got {} with kernel_size {}",
                            windows.padding, kernel_size);
      }
    }
    using enum prim::Pooling;
    const prim::Pooling pooling = is_max                 ? kMax
                                  : divisor_override > 0 ? kSumOverDivisor
                                  : count_include_pad    ? kAverageWithPadding
                                                         : kAverage;
    return format.FromChannelsFirst(
        ops::Pool(image, pooling, placed, std::max<int64_t>(divisor_override, 1)));
  }
};

struct PoolGrad {
  Pool pool;

  void Attrs(AttrVisitor& v) { pool.Visit(v, EveryAxis{PerAxis(pool.windows)}); }
  absl::StatusOr<Expr> Lower(Expr x, Expr y, Expr grad) const {
    RETURN_IF_ERROR(CheckShape("out_origin", y, grad.shape(), "that of grad"));
    return Pullback([&](Expr at) { return pool.Lower(at); }, x, "grad", grad);
  }
};

struct AvgPool3DGrad {
  AvgPool3DGrad() { pool.windows.pad_mode = "pad"; }

  Pool pool{false, 3};
  Dims origin_input_shape;

  void Attrs(AttrVisitor& v) {
    pool.Visit(v, EveryAxis{PerAxis(pool.windows)});
    v.MindSporeName("padding", "pads");
    v.Required("origin_input_shape", origin_input_shape, Integers{{1}, 5}, "The result's shape.");
  }
  absl::StatusOr<Expr> Lower(Expr grads) const {
    ASSIGN_OR_RETURN(const Expr x, StandIn(grads, origin_input_shape));
    return Pullback([&](Expr at) { return pool.Lower(at); }, x, "grads", grads);
  }
};

// The arguments of MindSpore's constructor.
std::vector<std::string_view> ArgumentsOf(const Pool& pool) {
  std::vector<std::string_view> names = {"kernel_size", "stride", "pad_mode"};
  if (pool.windows.rank == 3) names.insert(names.end(), {"padding", "ceil_mode"});
  if (pool.windows.rank == 3 && !pool.is_max) {
    names.insert(names.end(), {"count_include_pad", "divisor_override"});
  }
  names.emplace_back("data_format");
  return names;
}

OpDef Define(std::string_view name, const Pool& pool, std::string_view doc) {
  return DefineOp({.name = name,
                   .inputs = {"x"},
                   .dtypes = FloatDTypes(),
                   .doc = doc,
                   .family = Family::kPooling,
                   .domain = pool.is_max ? Domain() : kTerms,
                   .constructor = ArgumentsOf(pool)},
                  pool);
}

OpDef DefineGrad(std::string_view name, const Pool& pool, std::string_view doc) {
  const bool is_2d = pool.windows.rank == 2;
  const std::string_view pooled = is_2d ? "NC23" : "NC123";
  std::vector<std::string_view> constructor = ArgumentsOf(pool);
  if (!is_2d) std::swap(constructor[4], constructor[5]);  // MindSpore's has no ceil_mode.
  return DefineOp({.name = name,
                   .inputs = {Shaped("x_origin", is_2d ? "NC57" : "NC357"),
                              Shaped("out_origin", pooled), Shaped("grad", pooled)},
                   .dtypes = FloatDTypes(),
                   .doc = doc,
                   .domain = kSmall,
                   .constructor = std::move(constructor),
                   .example = R"({"kernel_size": 3, "stride": 2})"},
                  PoolGrad{pool});
}

}  // namespace

std::vector<OpDef> PoolOps() {
  return {
      Define("MaxPool", Pool(true, 2),
             "The largest value of each 2-D window. Padding never wins, and NaN always does."),
      Define("MaxPool3D", Pool(true, 3),
             "The largest value of each 3-D window. Padding never wins, and NaN always does."),
      Define("AvgPool", Pool(false, 2), "The mean of each 2-D window. Padding is not counted."),
      Define("AvgPool3D", Pool(false, 3),
             "The mean of each 3-D window. Padding is counted by default, in `same` mode too."),
      DefineGrad("MaxPoolGrad", Pool(true, 2),
                 "The gradient of MaxPool, which goes to the first largest value of each window."),
      DefineGrad(
          "MaxPool3DGrad", Pool(true, 3),
          "The gradient of MaxPool3D, which goes to the first largest value of each window."),
      DefineGrad("AvgPoolGrad", Pool(false, 2), "The gradient of AvgPool."),
      DefineOp(
          {.name = "AvgPool3DGrad",
           .inputs = {Shaped("grads", "21123")},
           .dtypes = FloatDTypes(),
           .doc = "The gradient of AvgPool3D.",
           .domain = kSmall,
           .call = {"origin_input_shape", "grads"},
           .constructor = {"kernel_size", "stride", "padding", "ceil_mode", "count_include_pad",
                           "divisor_override", "data_format", "pad_mode"},
           .example = R"({"kernel_size": 3, "stride": 2, "origin_input_shape": [2, 1, 3, 5, 7]})"},
          AvgPool3DGrad()),
  };
}

}  // namespace opserve::ops::mindspore
