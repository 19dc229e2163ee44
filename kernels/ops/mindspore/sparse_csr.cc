// Ops on one sparse matrix or a batch, in compressed sparse row form.
#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/complex.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/search.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/index_rules.h"
#include "kernels/ops/mindspore/sparse_parts.h"

namespace opserve::ops::mindspore {
namespace {

absl::Status CheckMatrixShape(const Dims& shape) {
  if (shape.size() == 2 || shape.size() == 3) return CheckDenseShape(shape);
  return BadShape("the dense shape of a matrix or a batch must have 2 or 3 sizes, got {}", shape);
}

int64_t BatchOf(const Dims& shape) { return shape.size() == 3 ? shape[0] : 1; }
int64_t RowsOf(const Dims& shape) { return shape[shape.size() - 2]; }

// Each matrix's row pointers count from its own first entry, which is its batch pointer.
struct Csr {
  Expr batch_pointers, row_pointers, col_indices, values;

  absl::StatusOr<Coo> ToCoo(Lowering& lowering, const Dims& shape) const {
    RETURN_IF_ERROR(CheckMatrixShape(shape));
    const int64_t batch = BatchOf(shape), rows = RowsOf(shape), count = values.count();
    RETURN_IF_ERROR(CheckRank("values", values, 1));
    RETURN_IF_ERROR(CheckShape("batch_pointers", batch_pointers, {batch + 1},
                               "one for each matrix and one more"));
    RETURN_IF_ERROR(CheckShape("row_pointers", row_pointers, {batch * (rows + 1)},
                               "for each matrix, one for each row and one more"));
    RETURN_IF_ERROR(CheckShape("col_indices", col_indices, {count}, "one for each value"));
    const Expr firsts = batch_pointers.Cast(DType::kInt64),
               columns = col_indices.Cast(DType::kInt64);
    const Expr bounds = row_pointers.Cast(DType::kInt64).Reshape({batch, rows + 1}) +
                        firsts.Slice(0, 0, batch).AlongAxis(0, 2);
    const Expr ends = bounds.Slice(1, 1, rows);
    const auto differ = [](Expr a, Expr b) { return Not(Equal(a.Flat(), b)); };
    const Exprs faults = {
        Less(ends, bounds.Slice(1, 0, rows)).Flat(),
        differ(bounds.Slice(1, 0, 1), firsts.Slice(0, 0, batch)),
        differ(Concat(Exprs{Ints(lowering, {0}), bounds.Slice(1, rows, 1).Flat()}, 0), firsts),
        differ(firsts.Slice(0, batch, 1), Ints(lowering, {count})),
        Max(Less(columns, 0), AtMost(shape.back(), columns))};
    ASSIGN_OR_RETURN(const bool is_valid, IsNone(lowering, Concat(faults, 0)));
    if (!is_valid) {
      return Error(Reason::kIndexOutOfRange,
                   "the pointers must ascend from 0 to the counts of entries, and col_indices lie "
                   "within the shape {}",
                   shape);
    }
    return Coo{
        SearchSorted(ends.Flat(), Arange(lowering, count), /*right=*/true) * shape.back() + columns,
        values, shape};
  }
};

// The dense shape, and then the four parts of a Csr.
absl::StatusOr<Exprs> ToCsr(const Coo& x, DType index_dtype) {
  RETURN_IF_ERROR(CheckMatrixShape(x.shape));
  const int64_t batch = BatchOf(x.shape), rows = RowsOf(x.shape), columns = x.shape.back();
  RETURN_IF_ERROR(ValidateType({DType::kInt64, {batch, rows + 1}}));
  Builder& builder = x.keys.builder();
  const Coo sorted = x.Sorted();
  const auto entries_before = [&](Expr row) {
    return SearchSorted(sorted.keys, row * columns, /*right=*/false);
  };
  const Expr first_rows = Arange(builder, batch + 1) * rows, firsts = entries_before(first_rows);
  const auto of_each = [&](Expr vector) { return vector.Slice(0, 0, batch).AlongAxis(0, 2); };
  const Expr row_pointers =
      entries_before(of_each(first_rows) + Arange(builder, rows + 1)) - of_each(firsts);
  Exprs parts = {Ints(builder, x.shape), firsts, row_pointers.Flat(),
                 sorted.keys.Apply(Opcode::kRemainder, static_cast<double>(columns))};
  for (Expr& part : parts) part = part.Cast(index_dtype);
  parts.push_back(sorted.values);
  return parts;
}

struct CsrToCoo : OfSparse {
  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr batch_pointers, Expr row_pointers,
                              Expr col_indices, Expr values) const {
    ASSIGN_OR_RETURN(const Coo x, (Csr{batch_pointers, row_pointers, col_indices, values}.ToCoo(
                                      lowering, shape)));
    return Exprs{x.Indices().Cast(col_indices.dtype()), values,
                 Ints(lowering, shape).Cast(col_indices.dtype())};
  }
};

struct CsrToDense : OfSparse {
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr batch_pointers, Expr row_pointers,
                             Expr col_indices, Expr values) const {
    RETURN_IF_ERROR(ValidateType({values.dtype(), shape}));
    ASSIGN_OR_RETURN(const Coo x, (Csr{batch_pointers, row_pointers, col_indices, values}.ToCoo(
                                      lowering, shape)));
    return SumAt(values, 0, x.keys, Product(shape)).Reshape(shape);
  }
};

struct CountEntries : OfSparse {
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr batch_pointers, Expr row_pointers,
                             Expr col_indices, Expr values) const {
    RETURN_IF_ERROR(
        (Csr{batch_pointers, row_pointers, col_indices, values}.ToCoo(lowering, shape).status()));
    const int64_t batch = BatchOf(shape);
    return (batch_pointers.Slice(0, 1, batch) - batch_pointers.Slice(0, 0, batch))
        .Cast(DType::kInt32);
  }
};

struct Transpose : OfSparse {
  bool conjugate = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("conjugate", conjugate, Boolean(), "Whether to conjugate the values too.");
    OfSparse::Attrs(v);
  }
  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr batch_pointers, Expr row_pointers,
                              Expr col_indices, Expr values) const {
    ASSIGN_OR_RETURN(const Coo x, (Csr{batch_pointers, row_pointers, col_indices, values}.ToCoo(
                                      lowering, shape)));
    Dims axes = Iota(static_cast<int>(shape.size())), turned = shape;
    std::swap(axes.back(), axes[axes.size() - 2]);
    std::swap(turned.back(), turned[axes.size() - 2]);
    const Expr keys = KeysOf(x.Indices().Gather(Ints(lowering, axes), 1), turned);
    return ToCsr({keys, conjugate ? Conjugate(values) : values, turned}, col_indices.dtype());
  }
};

struct Add : OfTwoSparse {
  absl::StatusOr<Exprs> Lower(Lowering& lowering, std::span<const Expr> inputs) const {
    const auto term = [&](size_t first, std::string_view name, Expr factor) -> absl::StatusOr<Coo> {
      ASSIGN_OR_RETURN(const Expr scalar, AsScalar(name, factor));
      const Csr x{inputs[first], inputs[first + 1], inputs[first + 2],
                  inputs[first + 3].Widen() * scalar.Widen()};
      return x.ToCoo(lowering, x1_shape);
    };
    ASSIGN_OR_RETURN(const Coo x1, term(0, "alpha", inputs[8]));
    ASSIGN_OR_RETURN(const Coo x2, term(4, "beta", inputs[9]));
    ASSIGN_OR_RETURN(Coo sum, x1.Followed(x2).Coalesced(lowering));
    sum.values = sum.values.Cast(inputs[3].dtype());
    return ToCsr(sum, inputs[2].dtype());
  }
};

struct CooToCsr : OfSparse {
  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr indices, Expr values) const {
    ASSIGN_OR_RETURN(const Coo x, Coo::Of(lowering, "indices", indices, values, shape));
    return ToCsr(x, indices.dtype());
  }
};

struct DenseToCsr {
  absl::StatusOr<Exprs> Lower(Lowering& lowering, Expr dense, Expr indices) const {
    RETURN_IF_ERROR(CheckRank("indices", indices, 2));
    ASSIGN_OR_RETURN(Coo x, Coo::Of(lowering, "indices", indices, Arange(lowering, indices.dim(0)),
                                    dense.shape()));
    x.values = dense.Flat().Gather(x.keys, 0);
    return ToCsr(x, indices.dtype());
  }
};

}  // namespace

std::vector<OpDef> SparseCsrOps() {
  const std::vector<DType> numbers = WithComplex(NumberDTypes());
  const std::vector<OutputSchema> csr = {
      {"y_dense_shape"}, {"y_batch_pointers"}, {"y_row_pointers"}, {"y_col_indices"}, {"y_values"}};
  const auto of_csr = [&](std::string_view name, std::string_view doc,
                          std::vector<OutputSchema> outputs = {}) {
    return SparseSchema(
        name, {Index("batch_pointers"), Index("row_pointers"), Index("col_indices"), "values"},
        numbers, doc, std::move(outputs),
        {"shape", "batch_pointers", "row_pointers", "col_indices", "values"});
  };
  return {
      DefineOp(of_csr("CSRSparseMatrixToSparseTensor",
                      "From compressed rows to coordinates. Each matrix's row pointers count from "
                      "its batch pointer.",
                      {{"indices"}, {"y_values"}, {"dense_shape"}}),
               CsrToCoo()),
      DefineOp(
          of_csr("CSRSparseMatrixToDense", "From compressed rows to a dense matrix, or a batch."),
          CsrToDense()),
      DefineOp(of_csr("SparseMatrixNNZ", "How many entries each matrix has, as int32."),
               CountEntries()),
      DefineOp(
          of_csr("SparseMatrixTranspose", "The transpose of each matrix, in compressed rows.", csr),
          Transpose()),
      DefineOp(SparseSchema(
                   "SparseMatrixAdd",
                   {Index("x1_batch_pointers"), Index("x1_row_pointers"), Index("x1_col_indices"),
                    "x1_values", Index("x2_batch_pointers"), Index("x2_row_pointers"),
                    Index("x2_col_indices"), "x2_values", "alpha", "beta"},
                   numbers, "alpha times x1 plus beta times x2, in compressed rows.", csr,
                   {"x1_shape", "x1_batch_pointers", "x1_row_pointers", "x1_col_indices",
                    "x1_values", "x2_shape", "x2_batch_pointers", "x2_row_pointers",
                    "x2_col_indices", "x2_values", "alpha", "beta"},
                   R"({"x1_shape": [3, 3], "x2_shape": [3, 3]})"),
               Add()),
      DefineOp(
          SparseSchema("SparseTensorToCSRSparseMatrix",
                       {CooIndices("indices"), Shaped("values", "K")}, numbers,
                       "From coordinates to compressed rows.", csr, {"indices", "values", "shape"}),
          CooToCsr()),
      DefineOp(SparseSchema("DenseToCSRSparseMatrix",
                            {Shaped("dense", "33"), CooIndices("indices")}, numbers,
                            "The elements of a matrix or a batch at indices, in compressed rows.",
                            csr, {"dense", "indices"}, ""),
               DenseToCsr()),
  };
}

}  // namespace opserve::ops::mindspore
