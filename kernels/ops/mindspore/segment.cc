// Ops that reduce the rows that share a number, and count them.

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/index_rules.h"

namespace opserve::ops::mindspore {
namespace {

using prim::Reduction;

// The lowest or the highest finite value in the dtype of `x`.
Expr FiniteLimit(Expr x, double sign) {
  const DType dtype = x.dtype();
  const double magnitude = dtype == DType::kFloat16    ? 65504
                           : dtype == DType::kBFloat16 ? 0x1.FEp127
                           : dtype == DType::kFloat32  ? std::numeric_limits<float>::max()
                                                       : std::numeric_limits<double>::max();
  return Full(x.builder(), {DType::kFloat64, {}}, sign * magnitude)
      .Cast(dtype);  // Integers saturate.
}

// Combines the slices of `x` that have each id in [0, count) with `initial`, a scalar in the dtype
// of the result. `ids` has the first axes of `x`, and any other id goes to a row that is dropped.
absl::StatusOr<Expr> Segments(Reduction reduction, Expr x, Expr ids, int64_t count, Expr initial) {
  if (ids.rank() > x.rank() || ids.shape() != SizesBefore(x, ids.rank())) {
    return BadShape("segment_ids {} must have the first sizes of x {}", ids.type(), x.type());
  }
  const Dims shape = Joined({{count + 1}, SizesFrom(x, ids.rank())});
  RETURN_IF_ERROR(CheckSizeFits({initial.dtype(), shape}));
  ids = ids.Cast(DType::kInt64);
  const Expr rows = initial.Broadcast(shape), capped = Min(ids, count);
  const Expr positions = Where(Less(ids, 0), ids.Scalar(count), capped);
  ASSIGN_OR_RETURN(const Expr all,
                   Scatter(rows, {rows, positions}, x.Cast(rows.dtype()), reduction));
  return all.Slice(0, 0, count);
}

// How often each id in [0, count) comes, as int64.
absl::StatusOr<Expr> Counts(Expr ids, int64_t count) {
  const Expr ones = Full(ids.builder(), {DType::kInt64, ids.shape()}, 1);
  return Segments(Reduction::kSum, ones, ids, count, ones.Scalar(0));
}

struct UnsortedSegment {
  Reduction reduction;
  int64_t num_segments = 0;

  void Attrs(AttrVisitor& v) {
    v.Required("num_segments", num_segments, Integer{0},
               "The result's rows. Other ids are dropped.");
  }
  absl::StatusOr<Expr> Lower(Expr x, Expr segment_ids) const {
    const Expr initial = reduction == Reduction::kMax ? FiniteLimit(x, -1)
                         : reduction == Reduction::kMin
                             ? FiniteLimit(x, 1)
                             : x.Scalar(reduction == Reduction::kProd).Widen();
    ASSIGN_OR_RETURN(const Expr y, Segments(reduction, x, segment_ids, num_segments, initial));
    return y.Cast(x.dtype());
  }
};

struct Segment {
  Reduction reduction;

  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x, Expr ids) const {
    RETURN_IF_ERROR(CheckRank("segment_ids", ids, 1));
    ASSIGN_OR_RETURN(const int64_t count, IdCount(lowering, "segment_ids", ids));
    const bool is_mean = reduction == Reduction::kMean;
    const double identity = reduction == Reduction::kMax   ? -INFINITY
                            : reduction == Reduction::kMin ? INFINITY
                                                           : reduction == Reduction::kProd;
    const DType wide = !is_mean || IsInexact(x.dtype()) ? AccumulatorOf(x.dtype())
                       : IsSignedInteger(x.dtype())     ? DType::kInt64
                                                        : DType::kUint64;
    const Expr initial = Full(lowering, {DType::kFloat64, {}}, identity).Cast(wide);
    ASSIGN_OR_RETURN(Expr y,
                     Segments(is_mean ? Reduction::kSum : reduction, x, ids, count, initial));
    ASSIGN_OR_RETURN(Expr sizes, Counts(ids, count));
    sizes = sizes.AlongAxis(0, x.rank());
    if (is_mean) y = y / Max(sizes, 1).Cast(wide);
    if (std::isinf(identity)) y = Where(sizes, y, y.Scalar(0));
    return y.Cast(x.dtype());
  }
};

struct Bincount {
  int64_t size = 0;

  void Attrs(AttrVisitor& v) {
    v.Required("size", size, Integer{0}, "The number of bins. Values outside them are dropped.");
  }
  absl::StatusOr<Expr> Lower(Expr array, Expr weights) const {
    if (weights.is_empty()) weights = weights.Scalar(1).Broadcast(array.shape());
    RETURN_IF_ERROR(CheckShape("weights", weights, array.shape(), "that of array, or be empty"));
    return UnsortedSegment{Reduction::kSum, size}.Lower(weights, array);
  }
};

struct HistogramFixedWidth {
  int64_t nbins = 1;
  DType dtype = DType::kInt32;
  std::vector<double> range;

  void Attrs(AttrVisitor& v) {
    v.Required("nbins", nbins, Integer{1}, "The number of bins.");
    v.Optional("dtype", dtype, DTypeAmong{IndexDTypes()}, "That of the counts.");
    v.Required("range", range, Reals(), "The start of the first bin and the end of the last.");
  }
  absl::Status Check() const {
    if (range.size() == 2 && range[0] < range[1] && std::isfinite(range[1] - range[0]))
      return absl::OkStatus();
    return BadAttribute("range", "must be two finite numbers that ascend, got {}", range);
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    const Expr place = (x.Cast(DType::kFloat64) - range[0]) * nbins / (range[1] - range[0]);
    ASSIGN_OR_RETURN(const Expr counts,
                     Counts(Clamp(place.Cast(DType::kInt64), 0, nbins - 1), nbins));
    return counts.Cast(dtype);
  }
};

struct Histogram {
  int64_t bins = 100;
  double min = 0, max = 0;

  void Attrs(AttrVisitor& v) {
    v.Optional("bins", bins, Integer{1}, "The number of bins.");
    v.Optional("min", min, Real(), "The start of the first.");
    v.Optional("max", max, Real(), "The end of the last. If it equals min, the values give both.");
  }
  absl::Status Check() const {
    if (min <= max && std::isfinite(max - min)) return absl::OkStatus();
    return BadAttribute("min", "and max must be finite and in order, got {} and {}", min, max);
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    x = x.Flat().Cast(DType::kFloat64);
    const Expr lowest = min == max ? x.Reduce(Reduction::kMin, {0}) : x.Scalar(min);
    const Expr highest = min == max ? x.Reduce(Reduction::kMax, {0}) : x.Scalar(max);
    const Expr margin = Equal(lowest, highest), low = lowest - margin, high = highest + margin;
    const Expr offset = x - low, place = (offset * bins / (high - low)).Cast(DType::kInt64);
    const Expr is_inside = Equal(x, Clamp(x, low, high)), bin = Min(place, bins - 1);
    ASSIGN_OR_RETURN(const Expr counts, Counts(Where(is_inside, bin, bin.Scalar(-1)), bins));
    return counts.Cast(DType::kInt32);
  }
};

struct DynamicStitch {
  absl::StatusOr<Expr> Lower(Lowering& lowering, std::span<const Expr> inputs) const {
    const size_t count = inputs.size() / 2;
    if (inputs.size() % 2 != 0)
      return BadShape("each tensor of indices needs one of data, got {} in all", inputs.size());
    Exprs ids, rows;
    for (size_t i = 0; i < count; ++i) {
      const Expr indices = inputs[i], data = inputs[count + i];
      if (!IsSignedInteger(indices.dtype()) || data.dtype() != inputs.back().dtype()) {
        return Error(Reason::kDtypeMismatch,
                     "indices must be signed integers, and all data of one dtype, got {} and {}",
                     indices.type(), data.type());
      }
      if (indices.rank() > data.rank() || indices.shape() != SizesBefore(data, indices.rank())) {
        return BadShape("indices {} must have the first sizes of data {}", indices.type(),
                        data.type());
      }
      ids.push_back(indices.Flat().Cast(DType::kInt64));
      rows.push_back(data.Reshape(Joined({{indices.count()}, SizesFrom(data, indices.rank())})));
    }
    RETURN_IF_ERROR(CheckJoinable(rows, 0));
    const Expr positions = Concat(ids, 0), updates = Concat(rows, 0);
    ASSIGN_OR_RETURN(const int64_t size, IdCount(lowering, "indices", positions));
    RETURN_IF_ERROR(ValidateType(updates.type().WithDim(0, size)));
    const Expr zeros = Full(lowering, updates.type().WithDim(0, size), 0);
    return Scatter(zeros, {zeros, positions}, updates, std::nullopt);
  }
};

std::vector<DType> DTypesFor(Reduction reduction) {
  const bool adds = reduction == Reduction::kSum || reduction == Reduction::kMean;
  return adds ? WithComplex(NumberDTypes()) : NumberDTypes();
}

OpDef DefineUnsorted(std::string_view name, Reduction reduction, std::string_view doc) {
  return DefineOp({.name = name,
                   .inputs = {Shaped("x", "K*"), Positions("segment_ids", "K", '4')},
                   .dtypes = DTypesFor(reduction),
                   .doc = doc,
                   .domain = kSmall,
                   .call = {"x", "segment_ids", "num_segments"},
                   .example = R"({"num_segments": 4})"},
                  UnsortedSegment{reduction});
}

OpDef DefineSorted(std::string_view name, Reduction reduction, std::string_view doc) {
  const InputSchema ids = Within(Shaped(Index("segment_ids"), "K"), {0, 3, Domain::Edges::kNone});
  return DefineOp({.name = name,
                   .inputs = {Shaped("x", "K*"), ids},
                   .dtypes = DTypesFor(reduction),
                   .doc = doc,
                   .domain = kSmall,
                   .fails_on_data = true,
                   .shapes = OutputShapes::kFromValues},
                  Segment{reduction});
}

}  // namespace

std::vector<OpDef> SegmentOps() {
  using enum Reduction;
  return {
      DefineUnsorted("UnsortedSegmentSum", kSum, "The sum of the slices with each id."),
      DefineUnsorted("UnsortedSegmentProd", kProd, "The product of the slices with each id."),
      DefineUnsorted(
          "UnsortedSegmentMax", kMax,
          "The maximum of the slices with each id, and at least the lowest finite value."),
      DefineUnsorted(
          "UnsortedSegmentMin", kMin,
          "The minimum of the slices with each id, and at most the highest finite value."),
      DefineSorted("SegmentSum", kSum, "The sum of the rows with each id, up to the largest id."),
      DefineSorted("SegmentProd", kProd,
                   "The product of the rows with each id, up to the largest id."),
      DefineSorted("SegmentMean", kMean, "The mean of the rows with each id, or 0 of none."),
      DefineSorted("SegmentMax", kMax, "The maximum of the rows with each id, or 0 of none."),
      DefineSorted("SegmentMin", kMin, "The minimum of the rows with each id, or 0 of none."),
      DefineOp({.name = "Bincount",
                .inputs = {Positions("array", "K", '5'), Shaped("weights", "K")},
                .dtypes = NumberDTypes(),
                .doc = "The sum of the weights of each value in array. Empty weights are all 1.",
                .domain = kSmall,
                .call = {"array", "size", "weights"},
                .example = R"({"size": 4})"},
               Bincount()),
      DefineOp({.name = "Histogram",
                .inputs = {Shaped(Exact("x", NumberDTypes()), "N*")},
                .dtypes = NumberDTypes(),
                .doc = "Counts values in equal bins, as int32. Those outside are dropped.",
                .domain = kSmall},
               Histogram()),
      DefineOp({.name = "HistogramFixedWidth",
                .inputs = {Shaped(Exact("x", NumberDTypes()), "N*")},
                .dtypes = NumberDTypes(),
                .doc = "Counts values in equal bins. Those outside count in the nearest.",
                .domain = kSmall,
                .call = {"x", "range"},
                .example = R"({"nbins": 4, "range": [-2, 2]})"},
               HistogramFixedWidth()),
      DefineOp({.name = "DynamicStitch",
                .inputs = {OneOrMore(
                    Within(Shaped(Mixed("inputs"), "K"), {0, 3, Domain::Edges::kNone}))},
                .dtypes = AnyDTypes(),
                .doc = "Takes tensors of indices, then as many of data, and puts each slice of "
                       "data in the row at its index.",
                .fails_on_data = true,
                .shapes = OutputShapes::kFromValues},
               DynamicStitch()),
  };
}

}  // namespace opserve::ops::mindspore
