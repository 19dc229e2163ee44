// Linear algebra and compressed sparse rows.

#include <cmath>

#include "client/cli/fuzz/recipes.h"

namespace opserve::fuzz {
namespace {

// Symmetric, with a diagonal that dominates, so that each is positive definite and rounding does
// not grow. Its rows need no exchanges unless they are `reversed`.
void WellConditioned(Draft& d, int64_t batch, int64_t size, bool reversed) {
  const auto phase = static_cast<double>(d.Between("phase", 0, 99));
  std::vector<double> values;
  for (int64_t i = 0; i < batch * size * size; ++i) {
    const int64_t matrix = i / (size * size), column = i % size, line = i / size % size;
    const int64_t row = reversed ? size - 1 - line : line;
    const double wave = std::sin(phase + matrix + (row + 1.3) * (column + 1.3));
    values.push_back(row == column ? 1.5 + wave / 4 : wave / size);
  }
  d.Given({d.dtype(), {batch, size, size}}, values);
}

void OfSquareMatrices(Draft& d) {
  const int64_t batch = d.Size("batch", 4), size = d.Size("size", 12);
  const bool needs_diagonal = d.op().name.starts_with("Cholesky") || d.Is("MatrixTriangularSolve");
  for (const client::OpInfo::Operand& input : d.op().typed_inputs) {
    if (input.name == "rhs") {
      d.Data({batch, size, d.Size("columns", 6)}, d.domain());
    } else {
      WellConditioned(d, batch, size, !needs_diagonal && d.Chance("reversed"));
    }
  }
  d.SetMagnitude(ProductMagnitude(size));
  d.FollowResult();
}

// The pointers, the columns and the values.
void CompressedRows(Draft& d, const Dims& shape) {
  const int64_t batch = shape.size() == 3 ? shape[0] : 1;
  Dims batch_pointers = {0}, row_pointers, columns;
  for (int64_t matrix = 0; matrix < batch; ++matrix) {
    row_pointers.push_back(0);
    for (int64_t row = 0; row < shape[shape.size() - 2]; ++row) {
      for (int64_t column = 0; column < shape.back(); ++column) {
        if (d.Chance("entry", 0.4)) columns.push_back(column);
      }
      row_pointers.push_back(std::ssize(columns) - batch_pointers.back());
    }
    batch_pointers.push_back(std::ssize(columns));
  }
  for (const Dims& part : {batch_pointers, row_pointers, columns}) d.Indices(part);
  d.Data({std::ssize(columns)}, d.domain());
}

void OfCompressedRows(Draft& d) {
  const Dims shape = d.Shape(2, 3, 60);
  CompressedRows(d, shape);
  d.Set("shape", shape);
}

void SumOfCompressedRows(Draft& d) {
  const Dims shape = d.Shape(2, 3, 60);
  for (const char* name : {"x1_shape", "x2_shape"}) {
    CompressedRows(d, shape);
    d.Set(name, shape);
  }
  d.Data({}, d.domain());
  d.Data({}, d.domain());
  d.SetMagnitude(ProductMagnitude(2));
}

}  // namespace

std::vector<RecipeEntry> MatrixRecipes() {
  return {
      {"MatrixSolve MatrixInverse MatrixTriangularSolve MatrixDeterminant LogMatrixDeterminant Lu "
       "Cholesky CholeskySolve CholeskyInverse",
       OfSquareMatrices},
      {"CSRSparseMatrixToSparseTensor CSRSparseMatrixToDense SparseMatrixNNZ SparseMatrixTranspose",
       OfCompressedRows},
      {"SparseMatrixAdd", SumOfCompressedRows},
  };
}

}  // namespace opserve::fuzz
