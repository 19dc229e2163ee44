// Ops on the diagonals and the triangles of matrices.

#include <algorithm>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/mindspore/families.h"

namespace opserve::ops::mindspore {
namespace {

Expr IsOnDiagonal(Builder& builder, int64_t rows, int64_t columns) {
  return Equal(DiagonalNumbers(builder, rows, columns), 0);
}

// The main diagonal of a matrix.
Expr DiagonalOf(Expr x) {
  return x.Flat().StridedSlice(0, 0, x.dim(1) + 1, std::min(x.dim(0), x.dim(1)));
}

struct TriangleOf {
  bool upper;
  int64_t diagonal = 0;

  void Attrs(AttrVisitor& v) {
    v.Optional("diagonal", diagonal, Integer(),
               "The last that stays. Positive ones are above the main.");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckRank("x", x, 2, kMaxRank));
    return Triangle(x, Ints(x.builder(), {diagonal}).Reshape({}), upper);
  }
};

struct MatrixBandPart {
  static absl::StatusOr<Expr> Width(std::string_view name, Expr operand, int64_t all) {
    ASSIGN_OR_RETURN(const Expr width, AsScalar(name, operand.Cast(DType::kInt64)));
    return Where(Less(width, 0), width.Scalar(all), width);
  }
  absl::StatusOr<Expr> Lower(Expr x, Expr lower, Expr upper) const {
    RETURN_IF_ERROR(CheckRank("x", x, 2, kMaxRank));
    ASSIGN_OR_RETURN(const Expr below, Width("lower", lower, x.dim(-2)));
    ASSIGN_OR_RETURN(const Expr above, Width("upper", upper, x.dim(-1)));
    return Triangle(Triangle(x, above, /*upper=*/false), -below, /*upper=*/true);
  }
};

struct Diag {
  absl::StatusOr<Expr> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckRank("x", x, 1, kMaxRank / 2));
    const Dims shape = Joined({x.shape(), x.shape()});
    RETURN_IF_ERROR(ValidateType({x.dtype(), shape}));
    const Expr is_on = IsOnDiagonal(x.builder(), x.count(), x.count()), flat = x.Flat();
    return Where(is_on, flat, x.Scalar(0)).Reshape(shape);
  }
};

struct DiagPart {
  absl::StatusOr<Expr> Lower(Expr x) const {
    const Dims half = SizesBefore(x, x.rank() / 2);
    if (half.empty() || half != SizesFrom(x, x.rank() / 2)) {
      return BadShape("the shape of x must be the same sizes twice, got {}", x.type());
    }
    return DiagonalOf(x.Reshape({Product(half), Product(half)})).Reshape(half);
  }
};

struct Trace {
  absl::StatusOr<Expr> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckRank("x", x, 2));
    return Sum(DiagonalOf(x), {0}).Cast(x.dtype()).Reshape({});
  }
};

struct TraceGrad {
  Dims x_shape;

  void Attrs(AttrVisitor& v) { v.Required("x_shape", x_shape, Integers{{0}, 2}, "The matrix's."); }
  absl::StatusOr<Expr> Lower(Expr y_grad) const {
    ASSIGN_OR_RETURN(const Expr value, AsScalar("y_grad", y_grad));
    RETURN_IF_ERROR(ValidateType({value.dtype(), x_shape}));
    const Expr is_on = IsOnDiagonal(value.builder(), x_shape[0], x_shape[1]);
    return Where(is_on, value, value.Scalar(0));
  }
};

struct FillDiagonal {
  double fill_value = 0;
  bool wrap = false;

  void Attrs(AttrVisitor& v) {
    v.Required("fill_value", fill_value, Real(), "The value, which is cast to the dtype of x.");
    v.Optional("wrap", wrap, Boolean(), "Whether a tall matrix starts again, after a row's gap.");
  }
  absl::StatusOr<Expr> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckRank("x", x, 2, kMaxRank));
    if (x.rank() > 2 && x.shape() != Dims(x.rank(), x.dim(0))) {
      return BadShape("x must be a matrix, or have sizes that are all equal, got {}", x.type());
    }
    Expr row = Coordinate(x, 0);
    if (wrap) row = row.Apply(Opcode::kRemainder, x.dim(1) + 1);
    Expr is_on = row.Scalar(1);
    for (int axis = 1; axis < x.rank(); ++axis) is_on = is_on * Equal(row, Coordinate(x, axis));
    return Where(is_on, Full(x.builder(), {DType::kFloat64, {}}, fill_value).Cast(x.dtype()), x);
  }
};

// A band of diagonals, packed as rows from the highest down. A lone diagonal has no axis for them.
struct Band {
  std::string align = "RIGHT_LEFT";
  Dims k = {0};

  void VisitBand(AttrVisitor& v) {
    v.Optional(
        "align", align, OneOf{{"RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT"}},
        "The end of its row at which a shorter diagonal lies: one above the main, then one below.");
    v.Optional("k", k, Integers{.or_one = true},
               "A diagonal, or the lowest and the highest. Positive ones are above the main.");
  }
  absl::Status Check() const {
    if ((k.size() == 1 || k.size() == 2) && low() <= high()) return absl::OkStatus();
    return BadAttribute("k", "must be one diagonal, or the lowest and then the highest, got {}", k);
  }

  int64_t low() const { return k.front(); }
  int64_t high() const { return k.back(); }
  int64_t count() const { return high() - low() + 1; }
  // Of the longest diagonal in the matrices of `x`.
  int64_t Length(Expr x) const {
    return std::min(x.dim(-2) + std::min<int64_t>(high(), 0),
                    x.dim(-1) - std::max<int64_t>(low(), 0));
  }

  absl::StatusOr<Dims> PackedShape(Expr x) const {
    RETURN_IF_ERROR(CheckRank("x", x, 2, kMaxRank));
    if ((low() < 0 && low() <= -x.dim(-2)) || (high() > 0 && high() >= x.dim(-1))) {
      return BadAttribute("k", "must name diagonals of {}, got {}", x.type(), k);
    }
    return Joined({SizesBefore(x, x.rank() - 2), Dims(count() > 1 ? 1 : 0, count()), {Length(x)}});
  }

  Expr Lengths(Expr x, Expr diagonals) const {
    const Expr rows = x.dim(-2) + Min(diagonals, 0);
    return Min(rows, x.dim(-1) - Max(diagonals, 0));
  }
  // Where each diagonal starts in its row.
  Expr Starts(Expr x, Expr diagonals) const {
    const Expr gaps = Length(x) - Lengths(x, diagonals), none = gaps.Scalar(0);
    return Where(Less(diagonals, 0), align.ends_with("RIGHT") ? gaps : none,
                 align.starts_with("RIGHT") ? gaps : none);
  }

  // `source` at the row-major `positions` of its last axes where `is_read`, and else `otherwise`.
  static Expr Pick(Expr source, int first_axis, Expr is_read, Expr positions, Expr otherwise) {
    const Expr flat = source.Reshape(
        Joined({SizesBefore(source, first_axis), {Product(SizesFrom(source, first_axis))}}));
    return Where(is_read, flat.Gather(positions * is_read, first_axis), otherwise);
  }

  absl::StatusOr<Expr> Write(Expr x, Expr packed) const {
    ASSIGN_OR_RETURN(const Dims shape, PackedShape(x));
    RETURN_IF_ERROR(CheckShape("the diagonals", packed, shape, "by the matrices and k"));
    if (packed.is_empty()) return x;
    const Expr diagonals = DiagonalNumbers(x.builder(), x.dim(-2), x.dim(-1));
    const Expr along = Arange(x.builder(), x.dim(-1)) - Max(diagonals, 0);
    const Expr in_row = along + Starts(x, diagonals);
    const Expr is_inside = Equal(diagonals, Clamp(diagonals, low(), high()));
    return Pick(packed, x.rank() - 2, is_inside, (high() - diagonals) * Length(x) + in_row, x);
  }
};

struct MatrixDiagV3 : Band {
  int64_t num_rows = -1, num_cols = -1;

  void Attrs(AttrVisitor& v) {
    VisitBand(v);
    v.Optional("num_rows", num_rows, Integer{-1}, "-1 is the fewest that will do.");
    v.Optional("num_cols", num_cols, Integer{-1}, "Likewise. With -1 for both, they are equal.");
  }
  absl::StatusOr<Expr> Lower(Expr x, Expr padding_value) const {
    const int packed_rank = count() > 1 ? 2 : 1;
    RETURN_IF_ERROR(CheckRank("x", x, packed_rank, kMaxRank));
    ASSIGN_OR_RETURN(const Expr fill, AsScalar("padding_value", padding_value));
    int64_t rows = x.dim(-1) - std::min<int64_t>(high(), 0);
    int64_t columns = x.dim(-1) + std::max<int64_t>(low(), 0);
    if (num_rows == -1 && num_cols == -1) rows = columns = std::max(rows, columns);
    const Dims shape =
        Joined({SizesBefore(x, x.rank() - packed_rank),
                {num_rows == -1 ? rows : num_rows, num_cols == -1 ? columns : num_cols}});
    RETURN_IF_ERROR(ValidateType({x.dtype(), shape}));
    return Write(fill.Broadcast(shape), x);
  }
};

struct MatrixSetDiagV3 : Band {
  void Attrs(AttrVisitor& v) { VisitBand(v); }
  absl::StatusOr<Expr> Lower(Expr x, Expr diagonal) const { return Write(x, diagonal); }
};

struct MatrixDiagPartV3 : Band {
  void Attrs(AttrVisitor& v) { VisitBand(v); }
  absl::StatusOr<Expr> Lower(Expr x, Expr padding_value) const {
    ASSIGN_OR_RETURN(const Dims shape, PackedShape(x));
    ASSIGN_OR_RETURN(const Expr fill, AsScalar("padding_value", padding_value));
    const Expr diagonals = high() - Arange(x.builder(), count()).AlongAxis(0, 2);
    const Expr starts = Starts(x, diagonals), along = Arange(x.builder(), Length(x)) - starts;
    const Expr has_begun = AtMost(0, along),
               is_inside = has_begun * Less(along, Lengths(x, diagonals));
    const Expr row = along - Min(diagonals, 0);
    return Pick(x, x.rank() - 2, is_inside, row * (x.dim(-1) + 1) + diagonals, fill).Reshape(shape);
  }
};

}  // namespace

std::vector<OpDef> DiagonalOps() {
  const std::vector<DType> any = WithComplex(AnyDTypes());
  const InputSchema matrices = Shaped("x", "*RC"), padding = Shaped("padding_value", "");
  return {
      DefineOp({"Tril", {matrices}, any, "Zeroes what lies above a diagonal of each matrix."},
               TriangleOf{false}),
      DefineOp({"Triu", {matrices}, any, "Zeroes what lies below a diagonal of each matrix."},
               TriangleOf{true}),
      DefineOp(
          {"MatrixBandPart",
           {matrices, Indexing(Shaped(Index("lower"), ""), 'R'),
            Indexing(Shaped(Index("upper"), ""), 'C')},
           any,
           "Keeps that many diagonals below and above the main one, or all for a negative number."},
          MatrixBandPart()),
      DefineOp({"Diag",
                {Shaped("x", "AB")},
                any,
                "x on the diagonal of zeros that have its shape twice."},
               Diag()),
      DefineOp({"DiagPart",
                {Shaped("x", "ABAB")},
                any,
                "The diagonal of a tensor whose shape is the same sizes twice."},
               DiagPart()),
      DefineOp({.name = "Trace",
                .inputs = {Shaped("x", "RC")},
                .dtypes = WithComplex(NumberDTypes()),
                .doc = "The sum of a matrix's main diagonal.",
                .domain = kTerms},
               Trace()),
      DefineOp({.name = "TraceGrad",
                .inputs = {Shaped("y_grad", "")},
                .dtypes = WithComplex(NumberDTypes()),
                .doc = "The gradient of Trace.",
                .call = {"y_grad", "x_shape"},
                .example = R"({"x_shape": [3, 4]})"},
               TraceGrad()),
      DefineOp({.name = "FillDiagonal",
                .inputs = {Shaped("x", "RC")},
                .dtypes = any,
                .doc = "x with one value on its main diagonal.",
                .example = R"({"fill_value": 1})"},
               FillDiagonal()),
      DefineOp({.name = "MatrixDiagV3",
                .inputs = {Shaped("x", "*N"), padding},
                .dtypes = any,
                .doc = "Matrices that have the rows of x as diagonals, from the highest down.",
                .call = {"x", "k", "num_rows", "num_cols", "padding_value"}},
               MatrixDiagV3()),
      DefineOp({.name = "MatrixSetDiagV3",
                .inputs = {Shaped("x", "*NN"), Shaped("diagonal", "*N")},
                .dtypes = any,
                .doc = "x with other diagonals, which are rows from the highest down.",
                .call = {"x", "diagonal", "k"}},
               MatrixSetDiagV3()),
      DefineOp({.name = "MatrixDiagPartV3",
                .inputs = {matrices, padding},
                .dtypes = any,
                .doc = "Diagonals of each matrix, as rows from the highest down.",
                .call = {"x", "k", "padding_value"}},
               MatrixDiagPartV3()),
  };
}

}  // namespace opserve::ops::mindspore
