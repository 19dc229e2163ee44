// Ops on a sparse tensor in coordinate form and a dense one.
#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/complex.h"
#include "kernels/ops/lib/distinct.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/linear_algebra.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/search.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/index_rules.h"
#include "kernels/ops/mindspore/sparse_parts.h"

namespace opserve::ops::mindspore {
namespace {

// Adds each entry's multiple of a row of `dense` to the row of the result that `rows` gives.
absl::StatusOr<Expr> TimesDense(const Coo& x, int inner_axis, Expr dense, Expr rows,
                                int64_t row_count) {
  if (x.shape.size() != 2 || dense.rank() != 2 || dense.dim(0) != x.shape[inner_axis]) {
    return BadShape("the inner sizes of a sparse matrix {} and a dense one {} must be equal",
                    x.shape, dense.type());
  }
  const TensorType sums{AccumulatorOf(dense.dtype()), {row_count, dense.dim(1)}};
  RETURN_IF_ERROR(ValidateType(sums));
  RETURN_IF_ERROR(CheckSizeFits(sums.WithDim(0, x.keys.count())));
  return SparseProduct(dense.Widen(), x.Coordinate(inner_axis), rows, x.values.Widen(), row_count);
}

absl::StatusOr<Expr> Scaled(Expr x, std::string_view name, Expr factor) {
  ASSIGN_OR_RETURN(const Expr scalar, AsScalar(name, factor));
  const DType wide = AccumulatorOf(x.dtype());
  const DType dtype = IsInteger(wide) && IsFloat(scalar.dtype()) ? DType::kFloat64 : wide;
  return (x.Cast(dtype) * scalar.Cast(dtype)).Cast(wide);
}

struct DenseMatmul {
  bool adjoint_st = false, adjoint_dt = false;
  Dims shape;

  void Attrs(AttrVisitor& v) {
    v.Optional("adjoint_st", adjoint_st, Boolean(),
               "Whether to take the sparse matrix's conjugate transpose.");
    v.Optional("adjoint_dt", adjoint_dt, Boolean(), "Whether to take the dense one's.");
    v.Required("shape", shape, Integers{{0}, 2}, "The sparse matrix's sizes.");
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr indices, Expr values, Expr dense) const {
    RETURN_IF_ERROR(CheckRank("dense", dense, 2));
    ASSIGN_OR_RETURN(const Coo x, Coo::Of(lowering, "indices", indices,
                                          adjoint_st ? Conjugate(values) : values, shape));
    const int outer = adjoint_st ? 1 : 0;
    ASSIGN_OR_RETURN(const Expr y, TimesDense(x, 1 - outer, adjoint_dt ? Adjoint(dense) : dense,
                                              x.Coordinate(outer), shape[outer]));
    return y.Cast(dense.dtype());
  }
};

struct Addmm {
  Dims shape;

  void Attrs(AttrVisitor& v) {
    v.Required("shape", shape, Integers{{0}, 2}, "The sparse matrix's sizes.");
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr indices, Expr values, Expr x2, Expr x3,
                             Expr alpha, Expr beta) const {
    ASSIGN_OR_RETURN(const Coo x, Coo::Of(lowering, "indices", indices, values, shape));
    ASSIGN_OR_RETURN(Expr product, TimesDense(x, 1, x2, x.Coordinate(0), shape[0]));
    RETURN_IF_ERROR(CheckShape("x3", x3, product.shape(), "that of the product"));
    ASSIGN_OR_RETURN(product, Scaled(product, "alpha", alpha));
    ASSIGN_OR_RETURN(const Expr added, Scaled(x3, "beta", beta));
    return (product + added).Cast(x3.dtype());
  }
};

struct Sspaddmm {
  Dims x1_shape, x2_shape;

  void Attrs(AttrVisitor& v) {
    v.Required("x1_shape", x1_shape, Integers{{0}, 2}, "The sizes of the matrix that is added.");
    v.Required("x2_shape", x2_shape, Integers{{0}, 2},
               "The sizes of the matrix that is multiplied.");
  }
  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr x1_indices, Expr x1_values, Expr x2_indices,
                              Expr x2_values, Expr x3, Expr alpha, Expr beta) const {
    RETURN_IF_ERROR(CheckRank("x1_indices", x1_indices, 2));
    RETURN_IF_ERROR(CheckRank("x2_indices", x2_indices, 2));
    RETURN_IF_ERROR(CheckShape("x3", x3, {x2_shape[1], x1_shape[1]}, "by x2_shape and x1_shape"));
    if (x1_shape[0] != x2_shape[0])
      return BadAttribute("x2_shape", "must have the rows of x1_shape {}, got {}", x1_shape,
                          x2_shape);
    ASSIGN_OR_RETURN(Coo x1, Coo::Of(lowering, "the transpose of x1_indices",
                                     Transposed(x1_indices), x1_values, x1_shape));
    ASSIGN_OR_RETURN(Coo x2, Coo::Of(lowering, "the transpose of x2_indices",
                                     Transposed(x2_indices), x2_values, x2_shape));
    x2 = x2.Sorted();
    const Runs rows = Runs::Of(x2.Coordinate(0));
    ASSIGN_OR_RETURN(const Expr firsts, FindNonZero(lowering, rows.starts));
    ASSIGN_OR_RETURN(Expr product, TimesDense(x2, 1, x3, rows.numbers, firsts.count()));
    ASSIGN_OR_RETURN(product, Scaled(product, "alpha", alpha));
    ASSIGN_OR_RETURN(x1.values, Scaled(x1.values, "beta", beta));
    const Expr keys = (x2.Coordinate(0).Gather(firsts, 0) * x1_shape[1]).AlongAxis(0, 2) +
                      Arange(lowering, x1_shape[1]);
    const Coo y = x1.Followed({keys.Flat(), product.Flat(), x1_shape});
    return Exprs{Transposed(y.Indices()), y.values.Cast(x3.dtype()), Ints(lowering, x1_shape)};
  }
};

struct DenseAdd : OfSparse {
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr indices, Expr values, Expr dense) const {
    RETURN_IF_ERROR(CheckShape("dense", dense, shape, "that of the sparse tensor"));
    ASSIGN_OR_RETURN(const Coo x, Coo::Of(lowering, "indices", indices, values, shape));
    return AddAlong(dense.Flat(), 0, x.keys, values).Reshape(shape);
  }
};

struct DenseCwise : OfSparse {
  Opcode opcode;

  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr indices, Expr values, Expr dense) const {
    RETURN_IF_ERROR(CheckBroadcastsTo("dense", dense, shape));
    ASSIGN_OR_RETURN(const Coo x, Coo::Of(lowering, "indices", indices, values, shape));
    const Dims sizes = Joined({Dims(shape.size() - dense.rank(), 1), dense.shape()});
    return values.Apply(
        opcode, dense.Flat().Gather(KeysOf(Min(x.Indices(), Ints(lowering, sizes) - 1), sizes), 0));
  }
};

struct ToDense : OfSparse {
  bool has_default;
  bool validate_indices = true;

  void Attrs(AttrVisitor& v) {
    if (has_default)
      v.Optional("validate_indices", validate_indices, Boolean(),
                 "Whether the indices must be in row-major order, with no repeat.");
    OfSparse::Attrs(v);
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr indices, Expr values,
                             std::optional<Expr> default_value) const {
    RETURN_IF_ERROR(ValidateType({values.dtype(), shape}));
    RETURN_IF_ERROR(CheckRank("indices", indices, 0, 2));
    ASSIGN_OR_RETURN(const Expr fill,
                     AsScalar("default_value", default_value.value_or(values.Scalar(0))));
    if (indices.rank() < 2) indices = indices.Reshape({indices.count(), 1});
    if (values.rank() == 0) values = values.Broadcast({indices.dim(0)});
    ASSIGN_OR_RETURN(const Coo x, Coo::Of(lowering, "indices", indices, values, shape));
    if (const int64_t pairs = x.keys.count() - 1; has_default && validate_indices && pairs > 0) {
      ASSIGN_OR_RETURN(const bool ascend, IsNone(lowering, AtMost(x.keys.Slice(0, 1, pairs),
                                                                  x.keys.Slice(0, 0, pairs))));
      if (!ascend)
        return Error(Reason::kIndexOutOfRange,
                     "indices must be in row-major order, with no repeat");
    }
    const Expr blank = fill.Broadcast({Product(shape)});
    return Scatter(fill.Broadcast(shape), {blank, x.keys}, values, std::nullopt);
  }
};

}  // namespace

std::vector<OpDef> SparseDenseOps() {
  const std::vector<DType> any = WithComplex(AnyDTypes()), numbers = WithComplex(NumberDTypes());
  const InputSchema indices = CooIndices("indices"), values = Shaped("values", "K");
  const InputSchema alpha = Shaped(Mixed("alpha"), ""), beta = Shaped(Mixed("beta"), "");
  const auto with_dense = [&](std::string_view name, InputSchema dense, std::string_view doc) {
    return SparseSchema(name, {indices, values, std::move(dense)}, numbers, doc, {},
                        {"indices", "values", "shape", "dense"});
  };
  const InputSchema dense = Shaped("dense", "33");
  return {
      DefineOp(with_dense("SparseTensorDenseMatmul", dense,
                          "The dense product of a sparse matrix and a dense one."),
               DenseMatmul()),
      DefineOp(with_dense("SparseTensorDenseAdd", dense,
                          "The dense sum of a sparse tensor and a dense one."),
               DenseAdd()),
      DefineOp(with_dense("SparseDenseCwiseAdd", dense,
                          "Each value plus the element of dense, broadcast, at its place."),
               DenseCwise{{}, Opcode::kAdd}),
      DefineOp(with_dense("SparseDenseCwiseMul", dense,
                          "Each value times the element of dense, broadcast, at its place."),
               DenseCwise{{}, Opcode::kMul}),
      DefineOp(with_dense("SparseDenseCwiseDiv", Within(dense, kPositive),
                          "Each value over the element of dense, broadcast, at its place."),
               DenseCwise{{}, Opcode::kDiv}),
      DefineOp(
          SparseSchema(
              "SparseAddmm", {indices, values, Shaped("x2", "3N"), Shaped("x3", "3N"), alpha, beta},
              numbers, "alpha times the product of a sparse matrix and x2, plus beta times x3.", {},
              {"indices", "values", "shape", "x2", "x3", "alpha", "beta"}),
          Addmm()),
      DefineOp(SparseSchema("Sspaddmm",
                            {CooIndices("x1_indices", "2K"), Shaped("x1_values", "K"),
                             CooIndices("x2_indices", "2L"), Shaped("x2_values", "L"),
                             Shaped("x3", "33"), alpha, beta},
                            numbers,
                            "The entries of beta times x1, then those of the rows of alpha times "
                            "the product of x2 and x3 in which x2 has any. Indices are [2,K].",
                            {{"y_indices"}, {"y_values"}, {"y_shape"}},
                            {"x1_indices", "x1_values", "x1_shape", "x2_indices", "x2_values",
                             "x2_shape", "x3", "alpha", "beta"},
                            R"({"x1_shape": [3, 3], "x2_shape": [3, 3]})"),
               Sspaddmm()),
      DefineOp(SparseSchema("SparseToDense", {indices, values}, any,
                            "The dense tensor. Of entries for one place, the last wins.", {},
                            {"indices", "values", "shape"}),
               ToDense{{}, /*has_default=*/false}),
      DefineOp(SparseSchema("SparseToDenseV2", {indices, values, Shaped("default_value", "")}, any,
                            "As SparseToDense, with default_value where there is no entry. One "
                            "value may stand for all.",
                            {}, {"indices", "shape", "values", "default_value"},
                            R"({"shape": [3, 3], "validate_indices": false})"),
               ToDense{{}, /*has_default=*/true}),
  };
}

}  // namespace opserve::ops::mindspore
