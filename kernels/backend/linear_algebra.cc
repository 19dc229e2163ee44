#include "kernels/backend/linear_algebra.h"

#include <complex>
#include <eigen3/Eigen/Cholesky>
#include <eigen3/Eigen/LU>
#include <eigen3/Eigen/QR>
#include <eigen3/Eigen/SVD>

namespace opserve {
namespace {

using Routine = prim::LinearAlgebra::Routine;

template <typename T>
using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;
template <typename T>
using RowMajor = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// One matrix of a stack.
template <typename T>
Eigen::Map<RowMajor<T>> At(std::byte* stack, int64_t matrix, int64_t rows, int64_t columns) {
  return {reinterpret_cast<T*>(stack) + matrix * rows * columns, rows, columns};
}

template <typename T>
Eigen::Map<const RowMajor<T>> At(const std::byte* stack, int64_t matrix, int64_t rows,
                                 int64_t columns) {
  return {reinterpret_cast<const T*>(stack) + matrix * rows * columns, rows, columns};
}

}  // namespace

MatrixRoutine::MatrixRoutine(const KernelRequest& request)
    : primitive_(std::get<prim::LinearAlgebra>(request.primitive)),
      spec_(KernelSpec::RowMajor("eigen", request)) {
  const Layout& x = request.inputs[0];
  const int last = x.rank() - 1 - primitive_.has_parts;
  rows_ = x.dim(last - 1);
  columns_ = x.dim(last);
  matrix_count_ = Product(absl::MakeConstSpan(x.shape).first(last - 1));
  if (request.inputs.size() == 2) solutions_ = request.inputs[1].dim(last);
  int64_t working_bytes = request.inputs.back().byte_size() / matrix_count_;
  if (primitive_.routine == Routine::kSvd) {
    if (!request.extra_outputs.empty()) {
      left_vectors_ = request.extra_outputs[0].dim(-1);
      right_vectors_ = request.extra_outputs[1].dim(-1);
    }
    working_bytes = 8 * (working_bytes + rows_ * left_vectors_ + columns_ * right_vectors_);
  }
  // Eigen allocates for itself. This stands for that memory in the device's budget.
  spec_.scratch_bytes = working_bytes;
}

double MatrixRoutine::multiply_adds_each() const {
  const int64_t depth = solutions_ > 0 ? solutions_ : std::min(rows_, columns_);
  return static_cast<double>(rows_ * columns_) * static_cast<double>(depth);
}

absl::Status MatrixRoutine::Run(const KernelArgs& args, int64_t matrix) const {
  if (primitive_.routine == Routine::kCholesky) return Cholesky(args, matrix);
  if (primitive_.routine == Routine::kSvd) {
    Svd(args, matrix);
    return absl::OkStatus();
  }
  return primitive_.has_parts ? RunAs<std::complex<double>>(args, matrix)
                              : RunAs<double>(args, matrix);
}

template <typename T>
absl::Status MatrixRoutine::RunAs(const KernelArgs& args, int64_t matrix) const {
  const auto x = At<T>(args.inputs[0], matrix, rows_, columns_);
  if (primitive_.routine == Routine::kLu) {
    const Eigen::PartialPivLU<Matrix<T>> lu(x);
    At<T>(args.output, matrix, rows_, rows_) = lu.matrixLU();
    auto sources = At<int64_t>(args.extra_outputs[0], matrix, rows_, 1);
    for (int64_t row = 0; row < rows_; ++row) sources(lu.permutationP().indices()(row)) = row;
    At<int64_t>(args.extra_outputs[1], matrix, 1, 1)(0) = lu.permutationP().determinant();
    return absl::OkStatus();
  }
  if (primitive_.routine == Routine::kQr) {
    // Eigen's reflections square the elements, which must neither overflow nor vanish.
    const int exponent = std::clamp(std::ilogb(x.cwiseAbs().maxCoeff()), -1000, 1000);
    const Eigen::HouseholderQR<Matrix<T>> qr(x * std::ldexp(1.0, -exponent));
    auto packed = At<T>(args.output, matrix, rows_, columns_);
    packed = qr.matrixQR();
    packed.template triangularView<Eigen::Upper>() *= T{std::ldexp(1.0, exponent)};
    At<T>(args.extra_outputs[0], matrix, std::min(rows_, columns_), 1) = qr.hCoeffs().conjugate();
    return absl::OkStatus();
  }
  if (primitive_.fails_if_singular && (x.diagonal().array() == T{0}).any()) {
    return Error(Reason::kInvalidRequest, "matrix {} is singular, so it is not invertible", matrix);
  }
  auto solution = At<T>(args.output, matrix, rows_, solutions_);
  solution = At<T>(args.inputs[1], matrix, rows_, solutions_);
  if (primitive_.routine == Routine::kSolveLower) {
    x.template triangularView<Eigen::Lower>().solveInPlace(solution);
  } else {
    x.template triangularView<Eigen::Upper>().solveInPlace(solution);
  }
  return absl::OkStatus();
}

absl::Status MatrixRoutine::Cholesky(const KernelArgs& args, int64_t matrix) const {
  const Eigen::LLT<Matrix<double>> factor(At<double>(args.inputs[0], matrix, rows_, rows_));
  if (factor.info() != Eigen::Success) {
    return Error(Reason::kInvalidRequest, "matrix {} is not positive definite", matrix);
  }
  At<double>(args.output, matrix, rows_, rows_) = factor.matrixL();
  return absl::OkStatus();
}

void MatrixRoutine::Svd(const KernelArgs& args, int64_t matrix) const {
  const int64_t count = std::min(rows_, columns_);
  const Matrix<double> x = At<double>(args.inputs[0], matrix, rows_, columns_);
  const bool is_full = left_vectors_ > count || right_vectors_ > count;
  const unsigned vectors = left_vectors_ == 0 ? 0
                           : is_full          ? Eigen::ComputeFullU | Eigen::ComputeFullV
                                              : Eigen::ComputeThinU | Eigen::ComputeThinV;
  // Eigen would rather have the choice as a template argument, which compiles the SVD three times.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  const Eigen::BDCSVD<Matrix<double>> svd(x, vectors);
#pragma GCC diagnostic pop
  const auto write = [&](std::byte* stack, int64_t rows, int64_t columns, const auto& result) {
    auto target = At<double>(stack, matrix, rows, columns);
    if (svd.info() == Eigen::Success) {
      target = result();
    } else {
      target.setConstant(NAN);  // x is not finite.
    }
  };
  write(args.output, count, 1, [&] { return svd.singularValues(); });
  if (left_vectors_ == 0) return;
  write(args.extra_outputs[0], rows_, left_vectors_, [&] { return svd.matrixU(); });
  write(args.extra_outputs[1], columns_, right_vectors_, [&] { return svd.matrixV(); });
}

}  // namespace opserve
