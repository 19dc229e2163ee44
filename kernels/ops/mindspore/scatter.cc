// Ops that write at indices. Updates apply in turn, so the last of several to one place stays.

#include <algorithm>
#include <cmath>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/index_rules.h"

namespace opserve::ops::mindspore {
namespace {

using prim::Reduction;

enum class Update { kReplace, kAdd, kSub, kMul, kDiv, kMax, kMin };

// The products of the divisors of each element, in a dtype that is wide enough for them.
absl::StatusOr<Expr> Divisors(Expr x, const Selection& target, Expr updates, DType dtype) {
  return Scatter(Full(x.builder(), {dtype, x.shape()}, 1), target, updates.Cast(dtype),
                 Reduction::kProd);
}

// Dividing in turn is dividing by the product, also where quotients are truncated.
absl::StatusOr<Expr> Divide(Expr x, const Selection& target, Expr updates) {
  ASSIGN_OR_RETURN(const Expr real, Divisors(x, target, updates, DType::kFloat64));
  if (IsFloat(x.dtype())) return (x.Cast(DType::kFloat64) / real).Cast(x.dtype());
  const bool is_signed = IsSignedInteger(x.dtype());
  const DType wide = is_signed ? DType::kInt64 : DType::kUint64;
  ASSIGN_OR_RETURN(const Expr exact, Divisors(x, target, updates, wide));
  const Expr fits = Less(real.Apply(Opcode::kAbs), is_signed ? 0x1p63 : 0x1p64);
  const Expr quotient = Where(fits, (x.Cast(wide) / exact).Cast(x.dtype()), x.Scalar(0));
  return Where(Equal(real, 0), x / 0, quotient);
}

absl::StatusOr<Expr> Write(Update update, Expr x, const Selection& target, Expr updates) {
  switch (update) {
    case Update::kReplace: return Scatter(x, target, updates, std::nullopt);
    case Update::kAdd:
      return Scatter(x, target, updates,
                     x.dtype() == DType::kBool ? Reduction::kMax : Reduction::kSum);
    case Update::kSub: return Scatter(x, target, -updates, Reduction::kSum);
    case Update::kMul: return Scatter(x, target, updates, Reduction::kProd);
    case Update::kDiv: return Divide(x, target, updates);
    case Update::kMax: return Scatter(x, target, updates, Reduction::kMax);
    case Update::kMin: break;
  }
  return Scatter(x, target, updates, Reduction::kMin);
}

struct ScatterRows {
  Update update;

  absl::StatusOr<Expr> Lower(Expr x, Expr indices, Expr updates) const {
    if (x.is_empty()) return x;
    const Expr rows = x.rank() == 0 ? x.Flat() : x;
    ASSIGN_OR_RETURN(const Selection target, Selection::OfRows(rows, AsIndex(indices)));
    return Write(update, x, target, updates);
  }
};

struct ScatterSlices {
  Update update;

  absl::StatusOr<Expr> Lower(Expr x, Expr indices, Expr updates) const {
    ASSIGN_OR_RETURN(const Selection target, Selection::OfSlices(x, AsIndex(indices), 0));
    return Write(update, x, target, updates);
  }
};

struct ScatterNd {
  Dims shape;

  void Attrs(AttrVisitor& v) { v.Required("shape", shape, Integers{{0}}, "The result's sizes."); }
  absl::StatusOr<Expr> Lower(Expr indices, Expr updates) const {
    RETURN_IF_ERROR(ValidateType({updates.dtype(), shape}));
    const Expr zeros = Full(updates.builder(), {AccumulatorOf(updates.dtype()), shape}, 0);
    ASSIGN_OR_RETURN(const Expr sum,
                     ScatterSlices{Update::kAdd}.Lower(zeros, indices, updates.Widen()));
    return sum.Cast(updates.dtype());
  }
};

struct TensorScatterElements {
  int64_t axis = 0;
  std::string reduction = "none";

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(), "The axis to index.");
    v.Optional("reduction", reduction, OneOf{{"none", "add"}}, "Whether updates replace or add.");
  }
  absl::StatusOr<Expr> Lower(Expr x, Expr indices, Expr updates) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, x));
    ASSIGN_OR_RETURN(const Selection target, Selection::OfElements(x, AsIndex(indices), along));
    return Write(reduction == "add" ? Update::kAdd : Update::kReplace, x, target, updates);
  }
};

struct IndexPut {
  bool accumulate = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("accumulate", accumulate, Flag(), "Whether values add, and do not replace.");
  }
  absl::StatusOr<Expr> Lower(Expr x, Expr values, std::span<const Expr> indices) const {
    std::optional<Dims> shape = Dims();
    for (const Expr index : indices) {
      shape = BroadcastShapes(*shape, index.shape());
      if (!shape) return BadShape("the indices do not broadcast: one is {}", index.type());
    }
    RETURN_IF_ERROR(CheckSizeFits({x.dtype(), *shape}));
    Exprs coordinates;
    for (const Expr index : indices)
      coordinates.push_back(index.Cast(DType::kInt64).Broadcast(*shape));
    const Expr tuples = Stack(coordinates, coordinates[0].rank());
    ASSIGN_OR_RETURN(const Selection target, Selection::OfSlices(x, tuples, 0));
    const Dims slices = Joined({*shape, SizesFrom(target.rows, 1)});
    RETURN_IF_ERROR(CheckSizeFits({x.dtype(), slices}));
    RETURN_IF_ERROR(CheckBroadcastsTo("values", values, slices));
    return Write(accumulate ? Update::kAdd : Update::kReplace, x, target, values.Broadcast(slices));
  }
};

struct Inplace {
  Update update;
  Dims indices;

  void Attrs(AttrVisitor& v) {
    v.Required("indices", indices, Integers{.or_one = true}, "The row of x for each row of v.");
  }
  absl::StatusOr<Expr> Lower(Expr x, Expr v) const {
    RETURN_IF_ERROR(CheckRank("x", x, 1, kMaxRank));
    for (const int64_t row : indices) {
      if (row >= -x.dim(0) && row < x.dim(0)) continue;
      return BadAttribute("indices", "must name rows of {}, got {}", x.type(), row);
    }
    return ScatterRows{update}.Lower(x, Ints(x.builder(), indices), v);
  }
};

struct InplaceUpdateV2 {
  absl::StatusOr<Expr> Lower(Expr x, Expr indices, Expr v) const {
    RETURN_IF_ERROR(CheckRank("indices", indices, 0, 1));
    return ScatterRows{Update::kReplace}.Lower(x, indices.Flat(), v);
  }
};

struct IndexAdd {
  int64_t axis = 0;
  bool use_lock = true, check_index_bound = true;

  void Attrs(AttrVisitor& v) {
    v.Required("axis", axis, Integer(), "The axis to index.");
    v.Optional("use_lock", use_lock, Boolean(), "Updates are applied in turn either way.");
    v.Optional("check_index_bound", check_index_bound, Boolean(),
               "Indices are checked either way.");
  }
  absl::StatusOr<Expr> Lower(Expr x, Expr indices, Expr y) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, x));
    RETURN_IF_ERROR(CheckRank("indices", indices, 1));
    RETURN_IF_ERROR(
        CheckShape("y", y, x.type().WithDim(along, indices.count()).shape, "by x and indices"));
    ASSIGN_OR_RETURN(const Expr positions, CheckedIndices(AsIndex(indices), x.dim(along)));
    return AddAlong(x, along, positions, y);
  }
};

// The axis is data, so that it may be mapped. Each axis has a mask, which is clear unless it is
// that.
struct IndexFill {
  absl::StatusOr<Expr> Lower(Expr x, Expr dim, Expr index, Expr value) const {
    RETURN_IF_ERROR(CheckRank("x", x, 1, kMaxRank));
    RETURN_IF_ERROR(CheckRank("index", index, 0, 1));
    ASSIGN_OR_RETURN(value, AsScalar("value", value));
    ASSIGN_OR_RETURN(dim, AsScalar("dim", dim));
    if (x.is_empty()) return x;
    ASSIGN_OR_RETURN(const Expr chosen, CheckedIndices(AsIndex(dim), x.rank()));
    index = index.Flat().Cast(DType::kInt64);
    for (int axis = 0; axis < x.rank(); ++axis) {
      const Expr is_chosen = Equal(chosen, axis);
      ASSIGN_OR_RETURN(const Expr positions, CheckedIndices(index * is_chosen, x.dim(axis)));
      const Expr clear = Full(x.builder(), {DType::kInt64, {x.dim(axis)}}, 0);
      const Expr hits = AddAlong(clear, 0, positions, is_chosen.Broadcast(index.shape()));
      x = Where(hits.AlongAxis(axis, x.rank()), value, x);
    }
    return x;
  }
};

// The three ops that apply one kind of update.
struct Kind {
  Update update;
  std::string_view rows, slices, copy;
  std::string_view rows_doc, slices_doc;
  Domain domain;
};

constexpr Kind kKinds[] = {
    {Update::kReplace,
     "ScatterUpdate",
     "ScatterNdUpdate",
     "TensorScatterUpdate",
     "Replaces a row of x for each index.",
     "Replaces a slice of x for each tuple of indices.",
     {}},
    {Update::kAdd, "ScatterAdd", "ScatterNdAdd", "TensorScatterAdd",
     "Adds to a row of x for each index.", "Adds to a slice of x for each tuple of indices.",
     kSmall},
    {Update::kSub, "ScatterSub", "ScatterNdSub", "TensorScatterSub",
     "Subtracts from a row of x for each index.",
     "Subtracts from a slice of x for each tuple of indices.", kSmall},
    {Update::kMul, "ScatterMul", "ScatterNdMul", "TensorScatterMul",
     "Multiplies a row of x for each index.", "Multiplies a slice of x for each tuple of indices.",
     kSmall},
    {Update::kDiv,
     "ScatterDiv",
     "ScatterNdDiv",
     "TensorScatterDiv",
     "Divides a row of x for each index.",
     "Divides a slice of x for each tuple of indices.",
     {1, 4, Domain::Edges::kNone}},
    {Update::kMax,
     "ScatterMax",
     "ScatterNdMax",
     "TensorScatterMax",
     "Raises a row of x to at least its update, for each index.",
     "Raises a slice of x to at least its update, for each tuple of indices.",
     {}},
    {Update::kMin,
     "ScatterMin",
     "ScatterNdMin",
     "TensorScatterMin",
     "Lowers a row of x to at most its update, for each index.",
     "Lowers a slice of x to at most its update, for each tuple of indices.",
     {}},
};

}  // namespace

std::vector<OpDef> ScatterOps() {
  const std::vector<DType> any = WithComplex(AnyDTypes()), numbers = NumberDTypes();
  const std::vector<OutputSchema> new_x = {{.name = "output", .updates = "x"}};
  const InputSchema rows = Shaped("x", "N*"), indices = Positions("indices", "K", 'N');
  const InputSchema slices = Shaped("x", "NN*"), tuples = Positions("indices", "K2", 'N');
  const InputSchema updates = Shaped("updates", "K*");
  const auto inplace = [](std::string_view name, std::string_view doc, Update update) {
    return DefineOp({.name = name,
                     .inputs = {Shaped("x", "4*"), Shaped("v", "2*")},
                     .dtypes = WithComplex(NumberDTypes()),
                     .doc = doc,
                     .example = R"({"indices": [3, 1]})"},
                    Inplace{update});
  };
  std::vector<OpDef> all = {
      DefineOp({.name = "ScatterNd",
                .inputs = {Positions("indices", "K2", '3'), Shaped("updates", "K2")},
                .dtypes = any,
                .doc = "Adds to a slice of zeros for each tuple of indices.",
                .domain = kTerms,
                .call = {"indices", "updates", "shape"},
                .fails_on_data = true,
                .example = R"({"shape": [3, 3, 2]})"},
               ScatterNd()),
      DefineOp({.name = "TensorScatterElements",
                .inputs = {rows, Positions("indices", "K*", 'N'), updates},
                .dtypes = any,
                .doc = "Updates one element for each index, along an axis.",
                .domain = kSmall,
                .fails_on_data = true},
               TensorScatterElements()),
      DefineOp({.name = "IndexPut",
                .inputs = {Shaped("x", "NN"), Shaped("values", "1"), OneOrMore(indices)},
                .dtypes = any,
                .doc = "x after x[indices] = values, as in NumPy.",
                .domain = kSmall,
                .fails_on_data = true},
               IndexPut()),
      inplace("InplaceAdd", "x with the rows of v added to some of its own.", Update::kAdd),
      inplace("InplaceSub", "x with the rows of v subtracted from some of its own.", Update::kSub),
      inplace("InplaceUpdate", "x with the rows of v in place of some of its own.",
              Update::kReplace),
      DefineOp({.name = "InplaceUpdateV2",
                .inputs = {rows, indices, Shaped("v", "K*")},
                .dtypes = any,
                .doc = "x with the rows of v in place of those at indices.",
                .fails_on_data = true},
               InplaceUpdateV2()),
      DefineOp({.name = "IndexAdd",
                .inputs = {rows, indices, Shaped("y", "K*")},
                .dtypes = numbers,
                .doc = "Adds each slice of y along an axis to the slice of x at its index.",
                .domain = kTerms,
                .outputs = new_x,
                .fails_on_data = true,
                .example = R"({"axis": 0})"},
               IndexAdd()),
      DefineOp({.name = "IndexFill",
                .inputs = {Shaped("x", "NN"), Positions("dim", "", '2'),
                           Positions("index", "K", 'N'), Shaped("value", "")},
                .dtypes = any,
                .doc = "x with value in the slices at index along dim.",
                .fails_on_data = true},
               IndexFill()),
  };
  for (const Kind& kind : kKinds) {
    OpSchema schema{.name = kind.rows,
                    .inputs = {rows, indices, updates},
                    .dtypes = kind.update == Update::kReplace ? any
                              : kind.update <= Update::kSub   ? WithComplex(numbers)
                                                              : numbers,
                    .doc = kind.rows_doc,
                    .domain = kind.domain,
                    .outputs = new_x,
                    .fails_on_data = true};
    all.push_back(DefineOp(schema, ScatterRows{kind.update}));
    schema.name = kind.slices;
    schema.inputs = {slices, tuples, updates};
    schema.doc = kind.slices_doc;
    all.push_back(DefineOp(schema, ScatterSlices{kind.update}));
    schema.name = kind.copy;
    schema.outputs.clear();
    all.push_back(DefineOp(schema, ScatterSlices{kind.update}));
  }
  return all;
}

}  // namespace opserve::ops::mindspore
