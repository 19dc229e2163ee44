// Ops that make a tensor from a few numbers.

#include <algorithm>
#include <cmath>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/range.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/lib/search.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/index_rules.h"

namespace opserve::ops::mindspore {
namespace {

void VisitShape(AttrVisitor& v, Dims& shape) {
  v.Required("shape", shape, Integers{.each = {0}, .or_one = true}, "The result's sizes.");
}

struct Constant {
  double value;
  Dims shape;
  DType dtype = DType::kFloat32;

  void Attrs(AttrVisitor& v) {
    VisitShape(v, shape);
    v.Optional("dtype", dtype, AnyDType{.takes_complex = true}, "The result's dtype.");
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering) const {
    RETURN_IF_ERROR(ValidateType({dtype, shape}));
    return Full(lowering, {dtype, shape}, value);
  }
};

struct ConstantLike {
  double value;

  Expr Lower(Expr x) const { return Full(x.builder(), x.type(), value); }
};

struct FillV2 {
  Dims shape;

  void Attrs(AttrVisitor& v) { VisitShape(v, shape); }
  absl::StatusOr<Expr> Lower(Expr value) const {
    RETURN_IF_ERROR(ValidateType({value.dtype(), shape}));
    ASSIGN_OR_RETURN(value, AsScalar("value", value));
    return value.Broadcast(shape);
  }
};

struct Eye {
  int64_t n = 0, m = 0;
  DType dtype = DType::kFloat32;

  void Attrs(AttrVisitor& v) {
    v.Required("n", n, Integer{0}, "The number of rows.");
    v.Required("m", m, Integer{0}, "The number of columns.");
    v.Optional("dtype", dtype, AnyDType{.takes_complex = true}, "The result's dtype.");
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering) const {
    RETURN_IF_ERROR(ValidateType({dtype, {n, m}}));
    return Equal(Arange(lowering, m), Arange(lowering, n).AlongAxis(0, 2)).Cast(dtype);
  }
};

struct Range {
  int64_t maxlen = 1000000;

  void Attrs(AttrVisitor& v) {
    v.Optional("maxlen", maxlen, Integer{1}, "A longer result is an error.");
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr start, Expr limit, Expr delta) const {
    ASSIGN_OR_RETURN(int64_t count, RangeCount(lowering, start, limit, delta));
    ASSIGN_OR_RETURN(const std::vector<double> from, KnownReals(lowering, "start", start));
    ASSIGN_OR_RETURN(const std::vector<double> to, KnownReals(lowering, "limit", limit));
    ASSIGN_OR_RETURN(const std::vector<double> step, KnownReals(lowering, "delta", delta));
    if (count == 0 && from[0] != to[0]) {
      return BadShape("delta {} leads from start {} away from limit {}", step[0], from[0], to[0]);
    }
    // The last may be short of the limit only until it is rounded.
    const double last = from[0] + static_cast<double>(count - 1) * step[0];
    if (count > 1 && start.dtype() == DType::kFloat32 && static_cast<float>(last) == to[0]) --count;
    if (count > maxlen) {
      return Error(Reason::kIndexOutOfRange, "the range has {} elements, and maxlen is {}", count,
                   maxlen);
    }
    return ops::Range(start, delta, count);
  }
};

struct RaggedRange {
  DType splits_dtype = DType::kInt64;

  void Attrs(AttrVisitor& v) {
    v.Optional("Tsplits", splits_dtype, DTypeAmong{IndexDTypes()}, "The dtype of the splits.");
  }

  // As int64. Each is capped, so that their sum cannot wrap.
  static Expr Lengths(Expr starts, Expr limits, Expr deltas) {
    const DType wide = IsFloat(starts.dtype()) ? DType::kFloat64 : DType::kInt64;
    const Expr from = starts.Cast(wide), step = deltas.Cast(wide), span = limits.Cast(wide) - from;
    const Expr whole = (span / step).Cast(DType::kInt64);
    // One more, unless that is the limit once it is rounded.
    const Expr next = (from + whole.Cast(wide) * step).Cast(starts.dtype());
    const Expr rises = Less(next, limits), falls = Less(limits, next);
    const Expr is_short = Where(Less(deltas, 0), falls, rises).Cast(DType::kInt64);
    return Clamp(Min(whole, kMaxAttribute) + is_short, 0, kMaxAttribute);
  }

  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr starts, Expr limits, Expr deltas) const {
    RETURN_IF_ERROR(CheckRank("starts", starts, 0, 1));
    for (const Expr other : {limits, deltas}) {
      RETURN_IF_ERROR(CheckShape("limits and deltas", other, starts.shape(), "that of starts"));
      if (other.dtype() == starts.dtype()) continue;
      return Error(Reason::kDtypeMismatch, "starts, limits and deltas must have one dtype");
    }
    const Expr lengths = Lengths(starts, limits, deltas).Flat();
    const Exprs sums = {Sum(lengths, {0}), Sum(Not(deltas.Flat()).Cast(DType::kInt64), {0})};
    ASSIGN_OR_RETURN(const Dims known, KnownInts(lowering, "the count", Concat(sums, 0)));
    if (known[1] > 0) return BadShape("deltas must not hold 0");
    if (known[0] >= kMaxAttribute) return BadShape("the ranges must have under 2^31 - 1 elements");
    const Expr ends = Emit(prim::CumSum{0}, {lengths}, lengths.type()), splits = ends.Pad({1}, {0});
    const Expr numbers = Arange(lowering, known[0]),
               rows = SearchSorted(ends, numbers, /*right=*/true);
    const Expr steps = (numbers - splits.Gather(rows, 0)).Cast(starts.dtype());
    const Expr offsets = steps * deltas.Flat().Gather(rows, 0);
    return Exprs{splits.Cast(splits_dtype), starts.Flat().Gather(rows, 0) + offsets};
  }
};

// In float64, so that the result rounds once. Both ends are exact.
absl::StatusOr<Expr> EvenlySpaced(Expr start, Expr stop, int64_t count) {
  ASSIGN_OR_RETURN(start, AsScalar("start", start.Cast(DType::kFloat64)));
  ASSIGN_OR_RETURN(stop, AsScalar("the end", stop.Cast(DType::kFloat64)));
  const int64_t gaps = std::max<int64_t>(count - 1, 1);
  const Expr steps = Arange(start.builder(), count).Cast(DType::kFloat64);
  const Expr values = start + steps * ((stop - start) / gaps);
  return Where(Equal(steps, gaps), stop, values);
}

struct LinSpace {
  int64_t num = 1;

  void Attrs(AttrVisitor& v) { v.Required("num", num, Integer{1}, "How many."); }
  absl::StatusOr<Expr> Lower(Expr start, Expr stop) const {
    ASSIGN_OR_RETURN(const Expr values, EvenlySpaced(start, stop, num));
    return values.Cast(start.dtype());
  }
};

struct LogSpace {
  int64_t steps = 10, base = 10;
  DType dtype = DType::kFloat32;

  void Attrs(AttrVisitor& v) {
    v.Optional("steps", steps, Integer{0}, "How many.");
    v.Optional("base", base, Integer{0}, "The base of the powers.");
    v.Optional("dtype", dtype, DTypeAmong{FloatDTypes()}, "The result's dtype.");
  }
  absl::StatusOr<Expr> Lower(Expr start, Expr end) const {
    ASSIGN_OR_RETURN(const Expr exponents, EvenlySpaced(start, end, steps));
    return Apply(Opcode::kPow, base, exponents).Cast(dtype);
  }
};

struct OneHot {
  int64_t axis = -1, depth = 0;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(), "The place of the new axis in the result.");
    v.Required("depth", depth, Integer{0}, "Its size.");
  }
  absl::StatusOr<Expr> Lower(Expr indices, Expr on_value, Expr off_value) const {
    ASSIGN_OR_RETURN(const Expr on, AsScalar("on_value", on_value));
    ASSIGN_OR_RETURN(const Expr off, AsScalar("off_value", off_value));
    return ops::OneHot(indices, axis, depth, on, off);
  }
};

struct SequenceMask {
  int64_t maxlen = 0;

  void Attrs(AttrVisitor& v) { v.Required("maxlen", maxlen, Integer{0}, "The new axis's size."); }
  absl::StatusOr<Expr> Lower(Expr lengths) const {
    const Expr ends = Unsqueeze(lengths.Cast(DType::kInt64), lengths.rank());
    RETURN_IF_ERROR(ValidateType(ends.type().WithDim(-1, maxlen)));
    return Less(Arange(ends.builder(), maxlen), ends).Cast(DType::kBool);
  }
};

struct TriangleIndices {
  bool upper;
  int64_t row = 0, col = 0, offset = 0;
  DType dtype = DType::kInt32;

  void Attrs(AttrVisitor& v) {
    v.Required("row", row, Integer{0}, "The number of rows.");
    v.Required("col", col, Integer{0}, "The number of columns.");
    v.Optional("offset", offset, Integer(), "The triangle's last diagonal.");
    v.Optional("dtype", dtype, DTypeAmong{IndexDTypes()}, "The result's dtype.");
  }

  // The sum of min(t, col) for t from 1 to `last`.
  WideSize CappedSum(int64_t last) const {
    const WideSize rising = std::clamp<int64_t>(last, 0, col);
    return rising * (rising + 1) / 2 + WideSize{std::max<int64_t>(last - col, 0)} * col;
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering) const {
    // The first `shift` elements of row 0, and one more of each next row, lie left of the edge.
    const int64_t shift = upper ? offset : offset + 1;
    const WideSize left = CappedSum(row + shift - 1) - CappedSum(shift - 1);
    const int64_t count = Narrow(upper ? WideSize{row} * col - left : left);
    RETURN_IF_ERROR(ValidateType({dtype, {2, count}}));
    const Expr edges = Clamp(Arange(lowering, row) + shift, 0, col);
    const Expr lengths = upper ? col - edges : edges;
    const Expr ends = Emit(prim::CumSum{0}, {lengths}, lengths.type());
    const Expr numbers = Arange(lowering, count),
               rows = SearchSorted(ends, numbers, /*right=*/true);
    const Expr columns = numbers + ((upper ? edges.Scalar(col) : edges) - ends).Gather(rows, 0);
    return Stack(Exprs{rows, columns}, 0).Cast(dtype);
  }
};

OpDef DefineConstant(std::string_view name, std::string_view doc, double value) {
  return DefineOp({.name = name,
                   .dtypes = WithComplex(AnyDTypes()),
                   .doc = doc,
                   .call = {"shape", "dtype"},
                   .example = R"({"shape": [2, 3], "dtype": "float32"})"},
                  Constant{value});
}

}  // namespace

std::vector<OpDef> GeneratorOps() {
  const std::vector<DType> any = WithComplex(AnyDTypes());
  const std::vector<DType> counted = {DType::kInt32, DType::kInt64, DType::kFloat32,
                                      DType::kFloat64};
  const auto bound = [&](std::string_view name, double low, double high) {
    return Within(Shaped(Exact(name, counted), ""), {low, high, Domain::Edges::kNone});
  };
  constexpr std::string_view kMatrix = R"({"row": 4, "col": 3, "dtype": "int32"})";
  return {
      DefineConstant("Zeros", "A tensor of zeros.", 0),
      DefineConstant("Ones", "A tensor of ones.", 1),
      DefineOp({"ZerosLike", {Shaped("x", "*")}, any, "Zeros of the shape and dtype of x."},
               ConstantLike{0}),
      DefineOp({"OnesLike", {Shaped("x", "*")}, any, "Ones of the shape and dtype of x."},
               ConstantLike{1}),
      DefineOp({.name = "FillV2",
                .inputs = {Shaped("value", "")},
                .dtypes = any,
                .doc = "A tensor full of one value.",
                .call = {"shape", "value"},
                .example = R"({"shape": [2, 3]})"},
               FillV2()),
      DefineOp({.name = "Eye",
                .dtypes = any,
                .doc = "A matrix with ones on its main diagonal, and zeros elsewhere.",
                .call = {"n", "m", "dtype"},
                .example = R"({"n": 3, "m": 4, "dtype": "float32"})"},
               Eye()),
      DefineOp({.name = "Range",
                .inputs = {bound("start", -4, 0), bound("limit", 1, 9), bound("delta", 1, 3)},
                .dtypes = counted,
                .doc = "start, start + delta and so on, short of limit.",
                .fails_on_data = true,
                .shapes = OutputShapes::kFromValues},
               Range()),
      DefineOp(
          {.name = "RaggedRange",
           .inputs = {Shaped(bound("starts", -4, 0), "N"), Shaped(bound("limits", 1, 9), "N"),
                      Shaped(bound("deltas", 1, 3), "N")},
           .dtypes = counted,
           .doc = "Where each of several ranges begins and ends, and all their values in turn.",
           .outputs = {{"rt_nested_splits"}, {"rt_dense_values"}},
           .fails_on_data = true,
           .shapes = OutputShapes::kFromValues},
          RaggedRange()),
      DefineOp({.name = "LinSpace",
                .inputs = {Shaped("start", ""), Shaped("stop", "")},
                .dtypes = FloatDTypes(),
                .doc = "Evenly spaced numbers from start to stop, both included.",
                .domain = kSmall,
                .call = {"start", "stop", "num"},
                .example = R"({"num": 5})"},
               LinSpace()),
      DefineOp({.name = "LogSpace",
                .inputs = {Shaped("start", ""), Shaped("end", "")},
                .dtypes = FloatDTypes(),
                .doc = "Powers of base, with evenly spaced exponents from start to end.",
                .domain = kSmall},
               LogSpace()),
      DefineOp(
          {.name = "OneHot",
           .inputs = {Indexing(
                          Shaped(Exact("indices", {DType::kUint8, DType::kInt32, DType::kInt64}),
                                 "N*"),
                          '4'),
                      Shaped("on_value", ""), Shaped("off_value", "")},
           .dtypes = any,
           .doc =
               "A new axis that has on_value at each index. One out of range has only off_value.",
           .call = {"indices", "depth", "on_value", "off_value"},
           .example = R"({"depth": 4})"},
          OneHot()),
      DefineOp({.name = "SequenceMask",
                .inputs = {Indexing(Shaped(Index("lengths"), "N*"), '5')},
                .dtypes = IndexDTypes(),
                .doc = "A new last axis that is true for the first lengths positions.",
                .call = {"lengths", "maxlen"},
                .example = R"({"maxlen": 4})"},
               SequenceMask()),
      DefineOp({.name = "TrilIndices",
                .dtypes = IndexDTypes(),
                .doc = "The rows, then the columns, of the elements that Tril keeps.",
                .example = kMatrix},
               TriangleIndices{false}),
      DefineOp({.name = "TriuIndices",
                .dtypes = IndexDTypes(),
                .doc = "The rows, then the columns, of the elements that Triu keeps.",
                .example = kMatrix},
               TriangleIndices{true}),
  };
}

}  // namespace opserve::ops::mindspore
