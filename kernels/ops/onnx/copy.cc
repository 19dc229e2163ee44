// Ops that cut, join, repeat and pad.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/pad.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/onnx/families.h"

namespace opserve::ops::onnx {
namespace {

absl::Status CheckCount(std::string_view name, const Dims& values, size_t count) {
  if (values.size() == count) return absl::OkStatus();
  return BadShape("{} must hold {} values, got {}", name, count, values.size());
}

// The axes that an operand names, or else the first `count`.
absl::StatusOr<Dims> AxesOrFirst(Lowering& lowering, std::optional<Expr> axes, size_t count,
                                 int rank) {
  ASSIGN_OR_RETURN(const Dims named,
                   axes ? KnownInts(lowering, "axes", *axes) : Iota(static_cast<int>(count)));
  return ResolveAxes("axes", named, rank);
}

struct Concat {
  int64_t axis = 0;

  void Attrs(AttrVisitor& v) { v.Required("axis", axis, Integer(), "The axis to join along."); }
  absl::StatusOr<Expr> Lower(std::span<const Expr> inputs) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, inputs[0]));
    RETURN_IF_ERROR(CheckJoinable(inputs, along));
    return ops::Concat(inputs, along);
  }
};

struct Split {
  int64_t axis = 0;
  std::optional<int64_t> num_outputs;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(), "The axis to cut.");
    v.Optional("num_outputs", num_outputs, Integer{1, kMaxKnownValues},
               "Without split, the number of equal parts, of which the last may be smaller.");
  }

  absl::StatusOr<Dims> PartSizes(Lowering& lowering, int64_t whole,
                                 std::optional<Expr> split) const {
    if (split) {
      if (num_outputs) return BadAttribute("num_outputs", "and split cannot both be given");
      ASSIGN_OR_RETURN(Dims sizes, KnownInts(lowering, "split", *split));
      if (std::ranges::min(sizes) >= 0 &&
          std::accumulate(sizes.begin(), sizes.end(), WideSize{0}) == whole) {
        return sizes;
      }
      return BadShape("split must hold sizes that add up to {}, got {}", whole, sizes);
    }
    const int64_t count = num_outputs.value_or(lowering.output_count());
    if (count == 0) return BadAttribute("num_outputs", "or split must be given");
    if (!num_outputs && whole % count != 0) {
      return BadShape("a size of {} does not split into {} equal parts", whole, count);
    }
    const int64_t each = CeilDiv(whole, count);
    Dims sizes(count);
    for (int64_t i = 0; i < count; ++i) sizes[i] = std::clamp<int64_t>(whole - i * each, 0, each);
    return sizes;
  }

  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr input, std::optional<Expr> split) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, input));
    ASSIGN_OR_RETURN(const Dims sizes, PartSizes(lowering, input.dim(along), split));
    return ops::Split(input, along, sizes);
  }
};

struct Slice {
  static Expr SliceAxis(Expr x, int axis, int64_t start, int64_t end, int64_t step) {
    const int64_t size = x.dim(axis), back = step < 0;
    if (size == 0) return x;
    start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, size - back);
    // As in ONNX Runtime, the largest integer means all the way in either direction.
    if (back != 0 && (end == INT64_MAX || end == INT32_MAX)) end = -size - 1;
    end = std::clamp<int64_t>(end < 0 ? end + size : end, -back, size - back);
    step = std::clamp(step, -size, size);
    const int64_t length = std::max<int64_t>(step < 0 ? start - end : end - start, 0);
    return x.StridedSlice(axis, start, step, CeilDiv(length, std::abs(step)));
  }

  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr data, Expr starts, Expr ends,
                             std::optional<Expr> axes, std::optional<Expr> steps) const {
    ASSIGN_OR_RETURN(const Dims from, KnownInts(lowering, "starts", starts));
    ASSIGN_OR_RETURN(const Dims to, KnownInts(lowering, "ends", ends));
    ASSIGN_OR_RETURN(const Dims along, AxesOrFirst(lowering, axes, from.size(), data.rank()));
    ASSIGN_OR_RETURN(const Dims by,
                     steps ? KnownInts(lowering, "steps", *steps) : Dims(from.size(), 1));
    RETURN_IF_ERROR(CheckCount("ends", to, from.size()));
    RETURN_IF_ERROR(CheckCount("axes", along, from.size()));
    RETURN_IF_ERROR(CheckCount("steps", by, from.size()));
    for (size_t i = 0; i < from.size(); ++i) {
      if (by[i] == 0) return BadShape("steps must not hold 0, got {}", by);
      data = SliceAxis(data, static_cast<int>(along[i]), from[i], to[i], by[i]);
    }
    return data;
  }
};

struct Tile {
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x, Expr repeats) const {
    ASSIGN_OR_RETURN(const Dims times, KnownShape(lowering, "repeats", repeats, x.dtype()));
    RETURN_IF_ERROR(CheckCount("repeats", times, x.rank()));
    return ops::Tile(x, times);
  }
};

struct Pad {
  std::string mode = "constant";

  void Attrs(AttrVisitor& v) {
    v.Optional("mode", mode, OneOf{{"constant", "reflect", "edge", "wrap"}}, "As in NumPy.");
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x, Expr pads,
                             std::optional<Expr> constant_value, std::optional<Expr> axes) const {
    ASSIGN_OR_RETURN(const Dims amounts, KnownInts(lowering, "pads", pads));
    ASSIGN_OR_RETURN(const Dims along, AxesOrFirst(lowering, axes, x.rank(), x.rank()));
    RETURN_IF_ERROR(CheckCount("pads", amounts, 2 * along.size()));
    ASSIGN_OR_RETURN(const Expr fill,
                     AsScalar("constant_value", constant_value.value_or(x.Scalar(0))));
    PadAmounts by_axis{Dims(x.rank()), Dims(x.rank())};
    for (size_t i = 0; i < along.size(); ++i) {
      by_axis.before[along[i]] = amounts[i];
      by_axis.after[along[i]] = amounts[along.size() + i];
    }
    return ops::Pad(x, by_axis, mode, fill);
  }
};

}  // namespace

std::vector<OpDef> CopyOps() {
  const std::vector<DType> any = WithComplex(AnyDTypes());
  return {
      DefineOp({"onnx.Concat", {OneOrMore("inputs")}, any, "Joins the inputs along an axis."},
               Concat()),
      DefineOp({.name = "onnx.Split",
                .inputs = {"input", Optional(Index("split"))},
                .dtypes = any,
                .doc = "Cuts an axis into parts, of the sizes in split or else equal.",
                .outputs = {{"outputs", Arity::kOneOrMore}}},
               Split()),
      DefineOp({"onnx.Slice",
                {"data", Index("starts"), Index("ends"), Optional(Index("axes")),
                 Optional(Index("steps"))},
                any,
                "Slices axes as Python does."},
               Slice()),
      DefineOp({"onnx.Tile", {"input", Index("repeats")}, any, "Repeats input along each axis."},
               Tile()),
      DefineOp({"onnx.Pad",
                {"data", Index("pads"), Optional("constant_value"), Optional(Index("axes"))},
                any,
                "Pads by the amounts before each axis, then after each. Negative ones crop."},
               Pad()),
  };
}

}  // namespace opserve::ops::onnx
