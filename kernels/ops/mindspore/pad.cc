// Ops that pad, and their gradients.

#include "kernels/ops/lib/pad.h"

#include <algorithm>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/gradient.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/mindspore/families.h"

namespace opserve::ops::mindspore {
namespace {

absl::StatusOr<PadAmounts> AmountsOf(const std::vector<Dims>& paddings, Expr x) {
  if (std::ssize(paddings) != x.rank()) {
    return BadAttribute("paddings", "needs a pair for each axis of {}, got {}", x.type(), paddings);
  }
  PadAmounts amounts;
  for (const Dims& pair : paddings) {
    amounts.before.push_back(pair[0]);
    amounts.after.push_back(pair[1]);
  }
  return amounts;
}

struct Padding {
  static constexpr bool kTakesDynamicSizes = true;

  int64_t pad_dim_size = 8;

  void Attrs(AttrVisitor& v) {
    v.Optional("pad_dim_size", pad_dim_size, Integer{1}, "The size of the result's last axis.");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    if (x.rank() < 2 || !MayEqual(x.dim(-1), 1)) {
      return BadShape("x must have rank 2 or more and a last axis of size 1, got {}", x.type());
    }
    RETURN_IF_ERROR(CheckSizeFits(x.type().WithDim(-1, pad_dim_size)));
    Dims after(x.rank());
    after.back() = pad_dim_size - 1;
    return x.Reshape(x.type().WithDim(-1, 1).shape).Pad(Dims(x.rank()), std::move(after));
  }
};

struct Pad {
  static constexpr bool kTakesDynamicSizes = true;

  std::vector<Dims> paddings;

  void Attrs(AttrVisitor& v) {
    v.Required("paddings", paddings, IntegerPairs{{0}}, "[before, after] for each axis in turn.");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    ASSIGN_OR_RETURN(const PadAmounts amounts, AmountsOf(paddings, x));
    return x.Pad(amounts.before, amounts.after);
  }
};

// Padding in one of lib's modes. Negative amounts crop before a wrap, and after the other modes.
struct Border {
  absl::StatusOr<Expr> Around(Expr x, Expr fill) const {
    if (mode == "constant") return ops::Pad(x, amounts, mode, fill);
    for (int axis = 0; axis < x.rank(); ++axis) {
      const int64_t before = amounts.before[axis], size = x.dim(axis), after = amounts.after[axis];
      if (before == 0 && after == 0) continue;
      const int64_t most = mode == "edge" ? kMaxAttribute : mode == "reflect" ? size - 1 : size;
      if (size < 1 || before + size + after < 0 || std::max(before, after) > most) {
        return BadAttribute("paddings", "{} and {} do not fit axis {} of {} in this mode", before,
                            after, axis, x.type());
      }
      if (mode == "wrap") continue;
      RETURN_IF_ERROR(CheckSizeFits(x.type().WithDim(axis, before + size + after)));
      x = x.Gather(PadSources(x.builder(), mode, before, size, after), axis);
    }
    return mode == "wrap" ? ops::Pad(x, amounts, mode, fill) : x;
  }

  absl::StatusOr<Expr> Gradient(Expr dy) const {
    TensorType type = dy.type();
    for (int axis = 0; axis < dy.rank(); ++axis) {
      type.shape[axis] -= amounts.before[axis] + amounts.after[axis];
      if (type.shape[axis] >= 0) continue;
      return BadAttribute("paddings", "are wider than axis {} of dy {}", axis, dy.type());
    }
    RETURN_IF_ERROR(ValidateType(type));
    return GradientOf([&](Expr x) { return Around(x, x.Scalar(0)); }, Full(dy.builder(), type, 0),
                      dy);
  }

  std::string_view mode;
  PadAmounts amounts;
};

struct MirrorPad {
  bool is_gradient;
  std::string mode = "REFLECT";
  std::vector<Dims> paddings;

  void Attrs(AttrVisitor& v) {
    v.Optional("mode", mode, OneOf{{"REFLECT", "SYMMETRIC"}}, "SYMMETRIC repeats the edge too.");
    v.Required("paddings", paddings, IntegerPairs{{0}}, "[before, after] for each axis in turn.");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    ASSIGN_OR_RETURN(const PadAmounts amounts, AmountsOf(paddings, x));
    const Border border{mode == "REFLECT" ? "reflect" : "symmetric", amounts};
    return is_gradient ? border.Gradient(x) : border.Around(x, x.Scalar(0));
  }
};

struct PadV3Attrs {
  std::string mode;
  bool paddings_contiguous = true;
  Dims paddings;

  void Attrs(AttrVisitor& v) {
    v.Optional("mode", mode, OneOf{{"constant", "reflect", "edge", "circular"}},
               "As in NumPy, whose wrap is circular.");
    v.Optional("paddings_contiguous", paddings_contiguous, Boolean(),
               "Whether paddings come in pairs, or else all the befores and then all the afters.");
    v.Required("paddings", paddings, Integers(),
               "Before and after, from the last axis backward. Negative ones crop.");
  }
  absl::StatusOr<Border> On(Expr x) const {
    const int64_t count = std::ssize(paddings) / 2;
    if (paddings.size() % 2 != 0 || count > x.rank()) {
      return BadAttribute("paddings", "needs two values for each of the last axes of {}, got {}",
                          x.type(), paddings);
    }
    PadAmounts amounts{Dims(x.rank()), Dims(x.rank())};
    for (int64_t i = 0; i < count; ++i) {
      amounts.before[x.rank() - 1 - i] = paddings[paddings_contiguous ? 2 * i : i];
      amounts.after[x.rank() - 1 - i] = paddings[paddings_contiguous ? 2 * i + 1 : count + i];
    }
    return Border{mode == "circular" ? "wrap" : std::string_view(mode), amounts};
  }
};

struct PadV3 : PadV3Attrs {
  absl::StatusOr<Expr> Lower(Expr x, std::optional<Expr> constant_value) const {
    ASSIGN_OR_RETURN(const Border border, On(x));
    ASSIGN_OR_RETURN(const Expr fill,
                     AsScalar("constant_value", constant_value.value_or(x.Scalar(0))));
    return border.Around(x, fill);
  }
};

struct PadV3Grad : PadV3Attrs {
  absl::StatusOr<Expr> Lower(Expr dy) const {
    ASSIGN_OR_RETURN(const Border border, On(dy));
    return border.Gradient(dy);
  }
};

}  // namespace

std::vector<OpDef> PadOps() {
  const std::vector<DType> any = WithComplex(AnyDTypes());
  constexpr std::string_view kPairs = R"({"paddings": [[1, 0], [1, 2]]})";
  constexpr std::string_view kList = R"({"paddings": [1, 2]})";
  return {
      DefineOp({"Padding", {"x"}, any, "Extends a last axis of size 1 with zeros."}, Padding()),
      DefineOp({"Pad", {"x"}, any, "Puts zeros before and after each axis."}, Pad()),
      DefineOp({.name = "MirrorPad",
                .inputs = {Shaped("x", "34")},
                .dtypes = any,
                .doc = "Pads each axis with its mirror image.",
                .call = {"x", "paddings"},
                .example = kPairs},
               MirrorPad{false}),
      DefineOp({.name = "MirrorPadGrad",
                .inputs = {Shaped("dy", "47")},
                .dtypes = any,
                .doc = "The gradient of MirrorPad.",
                .domain = kTerms,
                .call = {"dy", "paddings"},
                .example = kPairs},
               MirrorPad{true}),
      DefineOp(
          {.name = "PadV3",
           .inputs = {Shaped("x", "AB4"), Optional(Shaped("constant_value", ""))},
           .dtypes = any,
           .doc = "Pads the last axes. Only the constant mode reads constant_value, by default 0.",
           .call = {"x", "paddings", "constant_value"},
           .example = kList},
          PadV3{{"constant"}}),
      DefineOp({.name = "PadV3Grad",
                .inputs = {Shaped("dy", "AB7")},
                .dtypes = any,
                .doc = "The gradient of PadV3.",
                .domain = kTerms,
                .call = {"dy", "paddings"},
                .example = kList},
               PadV3Grad{{"reflect"}}),
  };
}

}  // namespace opserve::ops::mindspore
