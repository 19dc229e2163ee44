#include "kernels/cuda/matmul/cublas.h"

#include <bit>

#include "kernels/cuda/matmul/epilogue.h"

namespace opserve::cuda {
namespace {

absl::Status CublasStatus(cublasStatus_t status, std::string_view action) {
  if (status == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  return Error(status == CUBLAS_STATUS_ALLOC_FAILED ? Reason::kOutOfMemory : Reason::kInternal,
               "cuBLASLt could not {}: {}", action, cublasLtGetStatusName(status));
}

// Each attribute has one type, which the library checks only by its size.
template <typename T, typename Setter, typename Descriptor, typename Attribute>
absl::Status Set(Setter setter, Descriptor& descriptor, Attribute name,
                 std::type_identity_t<T> value) {
  return CublasStatus(setter(&descriptor, name, static_cast<const void*>(&value), sizeof value),
                      "set an attribute");
}

cudaDataType_t DataTypeOf(DType dtype) {
  switch (dtype) {
    case DType::kInt8: return CUDA_R_8I;
    case DType::kInt32: return CUDA_R_32I;
    case DType::kFloat16: return CUDA_R_16F;
    case DType::kBFloat16: return CUDA_R_16BF;
    case DType::kFloat64: return CUDA_R_64F;
    default: return CUDA_R_32F;
  }
}

cublasComputeType_t ComputeTypeOf(const Gemm& gemm) {
  if (gemm.dtype == DType::kFloat64) return CUBLAS_COMPUTE_64F;
  if (gemm.dtype == DType::kInt32) return CUBLAS_COMPUTE_32I;
  const bool tf32 = gemm.operand_dtype == DType::kFloat32 && gemm.allow_tf32;
  return tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

cublasLtEpilogue_t EpilogueFor(const Gemm& gemm) {
  if (gemm.gelu) return gemm.bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  return gemm.bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

// cuBLASLt is column-major, where our matrices read as their transposes. So it computes
// y' = b' a', and its bias, which runs down a column of y', runs along a row of y.
// These hold no resource, so each call makes its own and execution slots share nothing.
struct Descriptors {
  cublasLtMatmulDescOpaque_t operation;
  cublasLtMatrixLayoutOpaque_t b, a, y;
};

absl::Status DescribeMatrix(const Gemm& gemm, DType dtype, int64_t rows, int64_t columns,
                            const Gemm::Operand& operand, cublasLtMatrixLayoutOpaque_t& layout) {
  if (!operand.transposed) std::swap(rows, columns);
  RETURN_IF_ERROR(CublasStatus(
      cublasLtMatrixLayoutInit(&layout, DataTypeOf(dtype), rows, columns, operand.pitch),
      "describe a matrix"));
  if (gemm.batches == 1) return absl::OkStatus();
  constexpr auto kSet = cublasLtMatrixLayoutSetAttribute;
  RETURN_IF_ERROR(Set<int32_t>(kSet, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                               static_cast<int32_t>(gemm.batches)));
  return Set<int64_t>(kSet, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                      operand.batch_stride);
}

absl::Status Describe(const Gemm& gemm, const void* bias, Descriptors& result) {
  RETURN_IF_ERROR(CublasStatus(cublasLtMatmulDescInit(&result.operation, ComputeTypeOf(gemm),
                                                      DataTypeOf(AccumulatorOf(gemm.dtype))),
                               "describe a product"));
  constexpr auto kSet = cublasLtMatmulDescSetAttribute;
  RETURN_IF_ERROR(Set<int32_t>(kSet, result.operation, CUBLASLT_MATMUL_DESC_TRANSA,
                               gemm.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N));
  RETURN_IF_ERROR(Set<int32_t>(kSet, result.operation, CUBLASLT_MATMUL_DESC_TRANSB,
                               gemm.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N));
  RETURN_IF_ERROR(
      Set<uint32_t>(kSet, result.operation, CUBLASLT_MATMUL_DESC_EPILOGUE, EpilogueFor(gemm)));
  if (gemm.bias) {
    RETURN_IF_ERROR(
        Set<const void*>(kSet, result.operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias));
  }
  RETURN_IF_ERROR(
      DescribeMatrix(gemm, gemm.operand_dtype, gemm.terms, gemm.columns, gemm.b, result.b));
  RETURN_IF_ERROR(
      DescribeMatrix(gemm, gemm.operand_dtype, gemm.rows, gemm.terms, gemm.a, result.a));
  return DescribeMatrix(gemm, gemm.dtype, gemm.rows, gemm.columns, gemm.y, result.y);
}

absl::Status DescribePreference(const Gemm& gemm, cublasLtMatmulPreferenceOpaque_t& preference) {
  RETURN_IF_ERROR(CublasStatus(cublasLtMatmulPreferenceInit(&preference), "start a search"));
  constexpr auto kSet = cublasLtMatmulPreferenceSetAttribute;
  for (const auto& [name, operand] : {std::pair{CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, gemm.b},
                                      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, gemm.a},
                                      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, gemm.y},
                                      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, gemm.y}}) {
    RETURN_IF_ERROR(Set<uint32_t>(kSet, preference, name, operand.alignment));
  }
  // The other schemes round partial sums to the output's dtype.
  RETURN_IF_ERROR(Set<uint32_t>(kSet, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));
  return Set<uint64_t>(kSet, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                       Cublas::kMaxWorkspaceBytes);
}

}  // namespace

absl::Status Cublas::Start() const {
  const std::lock_guard lock(start_mutex_);
  if (handle_ != nullptr) return absl::OkStatus();
  cublasLtHandle_t handle = nullptr;
  RETURN_IF_ERROR(CublasStatus(cublasLtCreate(&handle), "start"));
  handle_.reset(handle);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<GemmPlan>> Cublas::Plan(const Gemm& gemm, int limit) const {
  RETURN_IF_ERROR(Start());
  Descriptors described;
  // The heuristics take the bias's alignment from its address, which they do not follow.
  RETURN_IF_ERROR(Describe(gemm, std::bit_cast<const void*>(kVectorAlignment), described));
  cublasLtMatmulPreferenceOpaque_t preference;
  RETURN_IF_ERROR(DescribePreference(gemm, preference));
  std::vector<cublasLtMatmulHeuristicResult_t> results(limit);
  int count = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      handle_.get(), &described.operation, &described.b, &described.a, &described.y, &described.y,
      &preference, limit, results.data(), &count);
  results.resize(status == CUBLAS_STATUS_SUCCESS ? count : 0);
  std::vector<GemmPlan> plans;
  for (const cublasLtMatmulHeuristicResult_t& result : results) {
    if (result.state != CUBLAS_STATUS_SUCCESS) continue;
    plans.push_back({gemm, result.algo, static_cast<int64_t>(result.workspaceSize)});
  }
  if (!plans.empty()) return plans;
  return Error(Reason::kUnsupported, "cuBLASLt has no algorithm for this product ({})",
               cublasLtGetStatusName(status));
}

absl::Status Cublas::Run(const GemmPlan& plan, const void* a, const void* b,
                         const EpilogueArgs& epilogue, void* y, void* workspace,
                         cudaStream_t stream) const {
  const Gemm& gemm = plan.gemm;
  Descriptors described;
  RETURN_IF_ERROR(Describe(gemm, epilogue.bias, described));
  const auto scaled_by = [&](auto alpha) {
    const decltype(alpha) beta = gemm.residual ? 1 : 0;
    // With a beta of 0, the addend is not read.
    return cublasLtMatmul(handle_.get(), &described.operation, &alpha, b, &described.b, a,
                          &described.a, &beta, gemm.residual ? epilogue.residual : y, &described.y,
                          y, &described.y, &plan.algorithm, workspace, plan.workspace_bytes,
                          stream);
  };
  return CublasStatus(gemm.dtype == DType::kInt32     ? scaled_by(1)
                      : gemm.dtype == DType::kFloat64 ? scaled_by(1.0)
                                                      : scaled_by(1.0f),
                      "run a product");
}

}  // namespace opserve::cuda
