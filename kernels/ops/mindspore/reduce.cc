// Reductions, and scans.

#include "kernels/ops/lib/reduce.h"

#include <algorithm>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/scan.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/index_rules.h"
#include "kernels/ops/mindspore/reduced_axes.h"

namespace opserve::ops::mindspore {
namespace {

using prim::Reduction;

bool IsExtreme(Reduction reduction) {
  return reduction == Reduction::kMin || reduction == Reduction::kMax;
}

absl::Status CheckHasExtreme(Expr x, const Dims& axes) {
  for (const int64_t axis : axes) {
    if (x.dim(axis) == 0) {
      return BadShape("x is empty along axis {}, so it has no extreme there: {}", axis, x.type());
    }
  }
  return absl::OkStatus();
}

// As in MindSpore, a scalar counts as a vector of one element.
Expr AtLeastVector(Expr x) { return x.rank() == 0 ? x.Reshape({1}) : x; }

struct Reduce {
  static constexpr bool kTakesDynamicSizes = true;

  Reduction reduction;
  ReducedAxes over;
  bool skip_mode = false;

  void Attrs(AttrVisitor& v) {
    over.Visit(v);
    if (reduction != Reduction::kSum) return;
    v.Optional("skip_mode", skip_mode, Boolean(), "Whether an empty list is no axis, and not all.");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    if (skip_mode && over.axis.empty()) return x;
    ASSIGN_OR_RETURN(const Dims axes, over.Resolve(x));
    if (IsExtreme(reduction)) RETURN_IF_ERROR(CheckHasExtreme(x, axes));
    return over.Finish(x.Reduce(reduction, axes), axes);
  }
};

struct ReduceBools {
  bool needs_all;
  ReducedAxes over;

  void Attrs(AttrVisitor& v) { over.Visit(v); }
  absl::StatusOr<Expr> Lower(Expr x) const {
    ASSIGN_OR_RETURN(const Dims axes, over.Resolve(x));
    const Expr mask = Extreme(needs_all ? Reduction::kMin : Reduction::kMax, x, axes);
    return over.Finish(mask.Cast(DType::kBool), axes);
  }
};

struct ReduceStd {
  ReducedAxes over;
  bool unbiased = true;

  void Attrs(AttrVisitor& v) {
    over.Visit(v);
    v.Optional("unbiased", unbiased, Boolean(), "Whether to divide by one less than the count.");
  }
  absl::StatusOr<Exprs> Lower(Expr x) const {
    ASSIGN_OR_RETURN(const Dims axes, over.Resolve(x));
    const Expr wide = x.Widen(), mean = Mean(wide, axes);
    const int64_t count = x.count() / std::max<int64_t>(mean.count(), 1);
    const int64_t divisor = std::max<int64_t>(unbiased ? count - 1 : count, 0);
    const Expr deviation = Root(SumOfSquares(wide - mean, axes) / divisor, 2);
    return Exprs{over.Finish(deviation.Cast(x.dtype()), axes),
                 over.Finish(mean.Cast(x.dtype()), axes)};
  }
};

struct Arg {
  Reduction extreme;
  int64_t axis = -1;
  DType output_type = DType::kInt32;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(), "The axis to search.");
    v.Optional("output_type", output_type, DTypeAmong{IndexDTypes()}, "The result's dtype.");
  }
  absl::StatusOr<Expr> Lower(Expr input) const {
    const Expr x = AsNumber(AtLeastVector(input));
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, x));
    RETURN_IF_ERROR(CheckHasExtreme(x, {along}));
    return ArgExtreme(extreme, x, along, /*prefers_last=*/false).Squeeze({along}).Cast(output_type);
  }
};

struct ArgWithValue {
  Reduction extreme;
  int64_t axis = 0;
  bool keep_dims = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(), "The axis to search.");
    v.Optional("keep_dims", keep_dims, Boolean(), "Whether it stays, with size 1.");
  }
  absl::StatusOr<Exprs> Lower(Expr input) const {
    const Expr x = AtLeastVector(input);
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, x));
    RETURN_IF_ERROR(CheckHasExtreme(x, {along}));
    const Expr index = ArgExtreme(extreme, x, along, /*prefers_last=*/false);
    // Read at the index, so that among equals only that element gets a gradient.
    ASSIGN_OR_RETURN(const Selection found, Selection::OfElements(x, index, along));
    const Dims dropped = keep_dims && input.rank() > 0 ? Dims() : Dims{along};
    return Exprs{index.Cast(DType::kInt32).Squeeze(dropped), found.Read().Squeeze(dropped)};
  }
};

struct Scan {
  Expr (*scan)(Expr x, int axis, ScanOptions options);
  int64_t axis = 0;
  ScanOptions options;

  void Attrs(AttrVisitor& v) {
    v.Required("axis", axis, Integer(), "The axis to run along.");
    v.Optional("exclusive", options.exclusive, Boolean(),
               "Whether each result leaves out its own element.");
    v.Optional("reverse", options.reverse, Boolean(), "Whether the results run from the end.");
  }
  absl::StatusOr<Expr> Lower(Expr input) const {
    const Expr x = AtLeastVector(input);
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, x));
    return scan(x, along, options).Reshape(input.shape());
  }
};

struct ExtremeScan {
  Reduction extreme;
  DType index_dtype;
  int64_t axis = 0;

  void Attrs(AttrVisitor& v) { v.Required("axis", axis, Integer(), "The axis to run along."); }
  absl::StatusOr<Exprs> Lower(Expr input) const {
    const Expr x = AtLeastVector(input);
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, x));
    const Exprs found = CumExtreme(extreme, x, along);
    return Exprs{found[0].Reshape(input.shape()),
                 found[1].Cast(index_dtype).Reshape(input.shape())};
  }
};

OpSchema ReductionSchema(std::string_view name, std::vector<DType> dtypes, std::string_view doc,
                         Domain domain) {
  return {.name = name,
          .inputs = {"x"},
          .dtypes = std::move(dtypes),
          .doc = doc,
          .family = Family::kReduction,
          .domain = domain,
          .call = {"x", "axis"}};
}

OpDef Define(std::string_view name, Reduction reduction, std::string_view doc) {
  const std::vector<DType> dtypes = reduction == Reduction::kMean ? FloatDTypes() : NumberDTypes();
  return DefineOp(ReductionSchema(name, IsExtreme(reduction) ? dtypes : WithComplex(dtypes), doc,
                                  IsExtreme(reduction) ? Domain() : kTerms),
                  Reduce{reduction});
}

OpDef DefineArg(std::string_view name, Reduction extreme, std::string_view doc) {
  return DefineOp({name, {Shaped("x", "NCL")}, AnyDTypes(), doc}, Arg{extreme});
}

OpDef DefineArgWithValue(std::string_view name, Reduction extreme, std::string_view doc) {
  return DefineOp({.name = name,
                   .inputs = {Shaped("x", "NCL")},
                   .dtypes = NumberDTypes(),
                   .doc = doc,
                   .outputs = {{"index"}, {"values"}}},
                  ArgWithValue{extreme});
}

OpDef DefineScan(std::string_view name, std::vector<DType> dtypes, std::string_view doc,
                 const Scan& scan) {
  return DefineOp({.name = name,
                   .inputs = {Shaped("x", "NCL")},
                   .dtypes = std::move(dtypes),
                   .doc = doc,
                   .domain = {-1.5, 1.5, Domain::Edges::kNone},
                   .call = {"x", "axis"},
                   .example = R"({"axis": 1})"},
                  scan);
}

OpDef DefineExtremeScan(std::string_view name, std::string_view doc, const ExtremeScan& scan) {
  return DefineOp({.name = name,
                   .inputs = {Shaped("x", "NCL")},
                   .dtypes = NumberDTypes(),
                   .doc = doc,
                   .outputs = {{"y"}, {"indices"}},
                   .example = R"({"axis": 1})"},
                  scan);
}

}  // namespace

std::vector<OpDef> ReduceOps() {
  using enum Reduction;
  return {
      Define("ReduceSum", kSum, "The sum along axes. Of no elements, it is 0."),
      Define("ReduceMean", kMean, "The mean along axes. Of no elements, it is NaN."),
      Define("ReduceProd", kProd, "The product along axes. Of no elements, it is 1."),
      Define("ReduceMin", kMin, "The smallest value along axes. NaN wins."),
      Define("ReduceMax", kMax, "The largest value along axes. NaN wins."),
      DefineOp(ReductionSchema("ReduceAll", {DType::kBool},
                               "Whether all values along axes are true.", {}),
               ReduceBools{.needs_all = true}),
      DefineOp(
          ReductionSchema("ReduceAny", {DType::kBool}, "Whether any value along axes is true.", {}),
          ReduceBools{.needs_all = false}),
      DefineOp({.name = "ReduceStd",
                .inputs = {"x"},
                .dtypes = FloatDTypes(),
                .doc = "The standard deviation and the mean along axes.",
                .family = Family::kReduction,
                .domain = kSmall,
                .outputs = {{"output_std"}, {"output_mean"}},
                .constructor = {"axis", "unbiased", "keep_dims"}},
               ReduceStd()),
      DefineArg("Argmax", kMax, "The index of the first largest value. NaN wins."),
      DefineArg("Argmin", kMin, "The index of the first smallest value. NaN wins."),
      DefineArgWithValue("ArgMaxWithValue", kMax,
                         "The first largest value, after its int32 index. NaN wins."),
      DefineArgWithValue("ArgMinWithValue", kMin,
                         "The first smallest value, after its int32 index. NaN wins."),
      DefineScan("CumSum", WithComplex(NumberDTypes()), "Running sums along an axis.", {CumSum}),
      DefineScan("CumProd", WithComplex(NumberDTypes()), "Running products along an axis.",
                 {CumProd}),
      DefineScan("CumulativeLogsumexp", FloatDTypes(),
                 "The logarithms of running sums of exponentials. Of no elements, it is the lowest "
                 "finite number.",
                 {CumLogSumExp}),
      DefineExtremeScan(
          "Cummax",
          "Running maxima and their int64 indices. The last of equals wins, and so does NaN.",
          {kMax, DType::kInt64}),
      DefineExtremeScan(
          "Cummin",
          "Running minima and their int32 indices. The last of equals wins, and so does NaN.",
          {kMin, DType::kInt32}),
  };
}

}  // namespace opserve::ops::mindspore
