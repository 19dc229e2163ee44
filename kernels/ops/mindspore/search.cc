// Ops that sort, and find positions. NaN is larger than any number.

#include "kernels/ops/lib/search.h"

#include <algorithm>
#include <cmath>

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

struct Sort {
  int64_t axis = -1;
  bool descending = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(), "The axis to sort along.");
    v.Optional("descending", descending, Boolean(), "Whether the largest comes first.");
  }
  absl::StatusOr<Exprs> Lower(Expr x) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, x));
    const auto [values, positions] = ops::Sort(x, along, descending);
    return Exprs{values, positions.Cast(DType::kInt32)};
  }
};

struct TopK {
  bool sorted = true;
  int64_t k = 0;

  void Attrs(AttrVisitor& v) {
    v.Optional("sorted", sorted, Boolean(),
               "With false any order would do, and it is still sorted.");
    v.Required("k", k, Integer{0}, "How many.");
  }
  absl::StatusOr<Exprs> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckRank("x", x, 1, kMaxRank));
    if (k > x.dim(-1))
      return BadAttribute("k", "must be at most the last size of {}, got {}", x.type(), k);
    const auto [values, positions] = ops::TopK(x, x.rank() - 1, k, /*largest=*/true);
    return Exprs{values, positions.Cast(DType::kInt32)};
  }
};

struct InTopK {
  int64_t k = 1;

  void Attrs(AttrVisitor& v) { v.Required("k", k, Integer(), "How many classes count."); }
  absl::StatusOr<Expr> Lower(Expr predictions, Expr targets) const {
    RETURN_IF_ERROR(CheckRank("predictions", predictions, 2));
    RETURN_IF_ERROR(CheckShape("targets", targets, {predictions.dim(0)}, "by predictions"));
    if (predictions.is_empty()) return Full(targets.builder(), {DType::kBool, targets.shape()}, 0);
    const Expr classes = Unsqueeze(targets.Cast(DType::kInt64), 1);
    const Expr nearest = Clamp(classes, 0, predictions.dim(1) - 1),
               own = TakeFromRows(predictions, nearest);
    const Expr ahead = Sum(Less(own, predictions).Cast(DType::kInt64), {1});
    const Expr is_finite = Less(own.Apply(Opcode::kAbs), INFINITY).Cast(DType::kInt64);
    const Expr is_valid = is_finite * Equal(classes, nearest);
    return (is_valid * Less(ahead, k)).Cast(DType::kBool).Flat();
  }
};

struct NthElement {
  bool reverse = false;
  int64_t n = 0;

  void Attrs(AttrVisitor& v) {
    v.Optional("reverse", reverse, Boolean(), "Whether to count from the largest.");
    v.Required("n", n, Integer{0}, "The place in sorted order.");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckRank("x", x, 1, kMaxRank));
    if (n >= x.dim(-1))
      return BadAttribute("n", "must be less than the last size of {}, got {}", x.type(), n);
    const int last = x.rank() - 1;
    const Dims shape = SizesBefore(x, last);
    const Expr ranks =
        Full(x.builder(), {DType::kInt64, {Product(shape), 1}}, static_cast<double>(n));
    return AtRank(x.Reshape({ranks.dim(0), x.dim(last)}), ranks, reverse).values.Reshape(shape);
  }
};

// The rows of an order statistic, along one axis or else of all elements.
struct Sample {
  static absl::StatusOr<Sample> Of(Expr x, std::string_view name, std::optional<int64_t> axis,
                                   bool keep_dims) {
    Dims shape(keep_dims ? x.rank() : 0, 1);
    Expr rows = x.Flat();
    if (axis) {
      ASSIGN_OR_RETURN(const int along, ResolveAxis(name, *axis, x.rank() == 0 ? rows : x));
      if (x.rank() > 0) {
        shape =
            Joined({SizesBefore(x, along), Dims(keep_dims ? 1 : 0, 1), SizesFrom(x, along + 1)});
        rows = x.MoveAxis(along, x.rank() - 1);
      }
    }
    if (rows.dim(-1) == 0) return BadShape("x has no elements to choose from: {}", x.type());
    rows = rows.Reshape({Product(shape), rows.dim(-1)});
    return Sample{rows, Sum(Equal(rows, rows).Cast(DType::kInt64), {1}), shape};
  }

  // `places` in the rows that have a result, and elsewhere a place that holds NaN.
  Expr OrNaN(Expr places, bool ignore_nan) const {
    const int64_t size = rows.dim(1);
    const Expr has_result = ignore_nan ? numbers : Equal(numbers, size);
    return Where(has_result, places, numbers.Cast(places.dtype()));
  }

  Expr rows;
  Expr numbers;  // A column: how many of each row are not NaN.
  Dims shape;    // Of one statistic.
};

struct Median {
  bool global_median = false;
  int64_t axis = 0;
  bool keep_dims = false, ignore_nan = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("global_median", global_median, Boolean(), "Whether it is of all elements.");
    v.Optional("axis", axis, Integer(), "Otherwise, the axis that it is along.");
    v.Optional("keep_dims", keep_dims, Boolean(), "Whether that stays, with size 1.");
    v.Optional("ignore_nan", ignore_nan, Boolean(), "Whether NaN is left out, or is the result.");
  }
  absl::StatusOr<Exprs> Lower(Expr x) const {
    ASSIGN_OR_RETURN(
        const Sample sample,
        Sample::Of(x, "axis", global_median ? std::nullopt : std::optional(axis), keep_dims));
    const Ranked middle = AtRank(sample.rows, sample.OrNaN((sample.numbers - 1) / 2, ignore_nan));
    return Exprs{middle.values.Reshape(sample.shape), middle.positions.Reshape(sample.shape)};
  }
};

struct Quantile {
  std::optional<int64_t> dim;
  bool keep_dims = false, ignore_nan = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("dim", dim, Integer(), "The axis that they are along. By default, all elements.");
    v.Optional("keep_dims", keep_dims, Boolean(), "Whether that stays, with size 1.");
    v.Optional("ignore_nan", ignore_nan, Boolean(), "Whether NaN is left out, or is the result.");
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x, Expr q) const {
    ASSIGN_OR_RETURN(const std::vector<double> fractions, KnownReals(lowering, "q", q));
    for (const double fraction : fractions) {
      if (!(fraction >= 0 && fraction <= 1))
        return BadShape("q must be in [0, 1], got {}", fraction);
    }
    ASSIGN_OR_RETURN(const Sample sample, Sample::Of(x, "dim", dim, keep_dims));
    const Dims shape = Joined({q.shape(), sample.shape});
    RETURN_IF_ERROR(ValidateType({x.dtype(), shape}));
    const Expr last = (sample.numbers - 1).Cast(DType::kFloat64);
    const Expr place = sample.OrNaN(last * q.Flat().Cast(DType::kFloat64), ignore_nan);
    const auto at = [&, sorted = ops::Sort(sample.rows, 1).values](Expr whole) {
      const Expr ranks = whole.Cast(DType::kInt64);
      return (q.count() == 1 ? AtRank(sample.rows, ranks).values : TakeFromRows(sorted, ranks))
          .Cast(DType::kFloat64);
    };
    const Expr floor = place.Apply(Opcode::kFloor), below = at(floor), above = at(Ceil(place));
    const Expr between = below + (above - below) * (place - floor);
    return Where(Equal(below, above), below, between)
        .Cast(x.dtype())
        .Transpose({1, 0})
        .Reshape(shape);
  }
};

absl::StatusOr<Expr> Search(Expr sorted, Expr values, bool right, DType dtype) {
  RETURN_IF_ERROR(CheckRank("the sorted sequence", sorted, 1, kMaxRank));
  const int last = sorted.rank() - 1;
  if (last > 0 &&
      (values.rank() != sorted.rank() || SizesBefore(values, last) != SizesBefore(sorted, last))) {
    return BadShape("values {} may differ from the sorted {} only in the last size", values.type(),
                    sorted.type());
  }
  return ops::SearchSorted(sorted, values, right).Cast(dtype);
}

struct SearchSorted {
  DType dtype = DType::kInt64;
  bool right = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("dtype", dtype, DTypeAmong{IndexDTypes()}, "The result's dtype.");
    v.Optional("right", right, Boolean(), "Whether a value goes after its equals.");
  }
  absl::StatusOr<Expr> Lower(Expr sorted_sequence, Expr values) const {
    return Search(sorted_sequence, values, right, dtype);
  }
};

struct Bound {
  bool right;
  DType out_type = DType::kInt32;

  void Attrs(AttrVisitor& v) {
    v.Optional("out_type", out_type, DTypeAmong{IndexDTypes()}, "The result's dtype.");
  }
  absl::StatusOr<Expr> Lower(Expr sorted_x, Expr values) const {
    return Search(sorted_x, values, right, out_type);
  }
};

struct Bucketize {
  std::vector<double> boundaries;

  void Attrs(AttrVisitor& v) {
    v.Required("boundaries", boundaries, Reals(), "In ascending order.");
  }
  absl::Status Check() const {
    if (std::ranges::is_sorted(boundaries)) return absl::OkStatus();
    return BadAttribute("boundaries", "must ascend, got {}", boundaries);
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    x = IsFloat(x.dtype()) ? x.Widen() : x.Cast(DType::kFloat64);
    const Expr sorted = Vector(x.builder(), DType::kFloat64, boundaries).Cast(x.dtype());
    return Search(sorted, x, /*right=*/true, DType::kInt32);
  }
};

struct UnravelIndex {
  Dims dims;

  void Attrs(AttrVisitor& v) { v.Required("dims", dims, Integers{{1}}, "The shape."); }
  absl::StatusOr<Expr> Lower(Expr indices) const {
    RETURN_IF_ERROR(CheckRank("indices", indices, 0, 1));
    RETURN_IF_ERROR(ValidateType({indices.dtype(), dims}));
    if (dims.empty()) return BadAttribute("dims", "must not be empty");
    const Expr given = indices.Flat().Cast(DType::kInt64);
    // A negative index points past the end, so that it fails as one that is too large does.
    const Expr all = Unravel(Where(Less(given, 0), given.Scalar(Product(dims)), given), dims);
    Exprs parts = Split(all, 0, {1, all.dim(0) - 1});
    ASSIGN_OR_RETURN(parts[0], CheckedIndices(parts[0], dims[0]));
    return Concat(parts, 0).Cast(indices.dtype()).Reshape(Joined({{all.dim(0)}, indices.shape()}));
  }
};

}  // namespace

std::vector<OpDef> SearchOps() {
  const std::vector<DType> numbers = NumberDTypes();
  const InputSchema rows = Shaped("x", "*N"), values = Shaped("values", "BK");
  const std::vector<OutputSchema> ranked = {{"values"}, {"indices"}};
  return {
      DefineOp({.name = "Sort",
                .inputs = {rows},
                .dtypes = AnyDTypes(),
                .doc = "Sorts along an axis, with int32 indices. Equal values keep their order.",
                .outputs = ranked},
               Sort()),
      DefineOp({.name = "TopK",
                .inputs = {Shaped("x", "*5")},
                .dtypes = numbers,
                .doc = "The k largest values on the last axis, with int32 indices.",
                .outputs = ranked,
                .call = {"x", "k"},
                .example = R"({"k": 3})"},
               TopK()),
      DefineOp({.name = "InTopK",
                .inputs = {Shaped("predictions", "NC"), Positions("targets", "N", 'C')},
                .dtypes = FloatDTypes(),
                .doc = "Whether each target has a finite prediction, and fewer than k classes a "
                       "higher one.",
                .domain = kSmall,
                .example = R"({"k": 2})"},
               InTopK()),
      DefineOp({.name = "NthElement",
                .inputs = {Shaped("x", "*5")},
                .dtypes = numbers,
                .doc = "The value that sorting the last axis would put at place n.",
                .call = {"x", "n"},
                .example = R"({"n": 1})"},
               NthElement()),
      DefineOp({.name = "Median",
                .inputs = {Shaped("x", "N*")},
                .dtypes = numbers,
                .doc = "The middle value, or the lower of two, with its int64 index.",
                .outputs = ranked},
               Median()),
      DefineOp(
          {.name = "Quantile",
           .inputs = {Shaped("x", "N*"),
                      Within(Shaped(Exact("q", {DType::kFloat32, DType::kFloat64}), "Q"),
                             kProbability)},
           .dtypes = FloatDTypes(),
           .doc = "Quantiles, interpolated linearly. The axis of q, if it has one, comes first.",
           .domain = kSmall,
           .fails_on_data = true,
           .shapes = OutputShapes::kFromValues},
          Quantile()),
      DefineOp({"SearchSorted",
                {Shaped("sorted_sequence", "B1"), values},
                numbers,
                "Where each value would go in its row of a sorted sequence, or in its only one."},
               SearchSorted()),
      DefineOp({"LowerBound",
                {Shaped("sorted_x", "B1"), values},
                numbers,
                "How many of its sorted row are less than each value."},
               Bound{false}),
      DefineOp({"UpperBound",
                {Shaped("sorted_x", "B1"), values},
                numbers,
                "How many of its sorted row are at most each value."},
               Bound{true}),
      DefineOp({.name = "Bucketize",
                .inputs = {Shaped("x", "*")},
                .dtypes = numbers,
                .doc = "How many boundaries are at most each value, in int32.",
                .example = R"({"boundaries": [-1, 0.5, 1, 2]})"},
               Bucketize()),
      DefineOp({.name = "UnravelIndex",
                .inputs = {Indexing(Shaped(Index("indices"), "K"), '9')},
                .dtypes = IndexDTypes(),
                .doc = "The coordinates of row-major positions, with a row for each axis.",
                .call = {"indices", "dims"},
                .fails_on_data = true,
                .example = R"({"dims": [2, 3, 2]})"},
               UnravelIndex()),
  };
}

}  // namespace opserve::ops::mindspore
