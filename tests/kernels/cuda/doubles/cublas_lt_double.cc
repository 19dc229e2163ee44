// Stands in for the calls of cuBLASLt that need a GPU, through the linker's --wrap. Descriptors are
// the real library's and are read back from it, but it checks almost nothing without a device, so
// the double enforces what its header documents.
#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <memory>
#include <numbers>

#include "tests/kernels/cuda/doubles/device_values.h"
#include "tests/kernels/cuda/harness/fake_runtime.h"

struct cublasLtContext {
  int device = -1;
};

namespace opserve::testing {
namespace {

constexpr int64_t kWorkspaceBytes = 1024;
constexpr int kAlgorithms = 3;

// What the heuristics were told, kept in the algorithm to check the matmul against.
struct Promise {
  std::array<uint32_t, 4> alignments;  // A, B, C and D.
  int64_t bias_alignment;
  int32_t workspace_bytes, rank;
  std::array<int64_t, 4> sizes;  // Batches, m, n and k.
};
static_assert(sizeof(Promise) == sizeof(cublasLtMatmulAlgo_t));

template <typename T, typename Getter, typename Descriptor, typename Attribute>
T Get(Getter getter, Descriptor descriptor, Attribute name) {
  T value{};
  size_t written = 0;
  Require(getter(descriptor, name, static_cast<void*>(&value), sizeof value, &written) ==
              CUBLAS_STATUS_SUCCESS,
          "cuBLASLt cannot read an attribute back");
  return value;
}

DType DTypeOf(uint32_t type) {
  if (type == CUDA_R_8I) return DType::kInt8;
  if (type == CUDA_R_32I) return DType::kInt32;
  if (type == CUDA_R_16F) return DType::kFloat16;
  if (type == CUDA_R_16BF) return DType::kBFloat16;
  if (type == CUDA_R_64F) return DType::kFloat64;
  Require(type == CUDA_R_32F, "cuBLASLt was given an unknown dtype");
  return DType::kFloat32;
}

// [batch, row, column], after the transposition if there is one.
DeviceArray MatricesOf(cublasLtMatrixLayout_t layout, const void* data, int32_t operation) {
  constexpr auto kGet = cublasLtMatrixLayoutGetAttribute;
  const auto rows = Get<int64_t>(kGet, layout, CUBLASLT_MATRIX_LAYOUT_ROWS);
  const auto columns = Get<int64_t>(kGet, layout, CUBLASLT_MATRIX_LAYOUT_COLS);
  const auto pitch = Get<int64_t>(kGet, layout, CUBLASLT_MATRIX_LAYOUT_LD);
  Require(Get<int32_t>(kGet, layout, CUBLASLT_MATRIX_LAYOUT_ORDER) == CUBLASLT_ORDER_COL,
          "cuBLASLt's epilogues need column-major matrices");
  Require(rows > 0 && columns > 0 && pitch >= rows, "a leading dimension is too small");
  DeviceArray array{
      data,
      DTypeOf(Get<uint32_t>(kGet, layout, CUBLASLT_MATRIX_LAYOUT_TYPE)),
      {Get<int32_t>(kGet, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT), rows, columns},
      {Get<int64_t>(kGet, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET), 1, pitch}};
  if (operation != CUBLAS_OP_N) {
    std::swap(array.shape[1], array.shape[2]);
    std::swap(array.strides[1], array.strides[2]);
  }
  return array;
}

// d = alpha * a * b + beta * c + bias, and perhaps its GELU
struct Gemm {
  Gemm(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
       std::array<cublasLtMatrixLayout_t, 4> layouts, std::array<const void*, 4> data) {
    int current = -1;
    Require(cudaGetDevice(&current) != cudaSuccess || current == handle->device,
            "cuBLASLt's handle belongs to another device");
    constexpr auto kGet = cublasLtMatmulDescGetAttribute;
    a = MatricesOf(layouts[0], data[0], Get<int32_t>(kGet, operation, CUBLASLT_MATMUL_DESC_TRANSA));
    b = MatricesOf(layouts[1], data[1], Get<int32_t>(kGet, operation, CUBLASLT_MATMUL_DESC_TRANSB));
    c = MatricesOf(layouts[2], data[2], CUBLAS_OP_N);
    d = MatricesOf(layouts[3], data[3], CUBLAS_OP_N);
    const auto [batches, m, n, k] = sizes();
    Require(a.shape == Dims{batches, m, k} && b.shape == Dims{batches, k, n} && c.shape == d.shape,
            "the shapes of a matmul disagree");
    const bool interleaves = d.strides[0] >= m && d.strides[2] >= batches * d.strides[0];
    Require(batches == 1 || d.strides[0] >= n * d.strides[2] || interleaves ||
                (n == 1 && d.strides[0] >= m),
            "the outputs of a batch overlap");
    const bool is_integer = a.dtype == DType::kInt8;
    Require(a.dtype == b.dtype && c.dtype == d.dtype &&
                (is_integer ? d.dtype == DType::kInt32
                            : IsFloat(a.dtype) &&
                                  (d.dtype == a.dtype || d.dtype == AccumulatorOf(a.dtype))),
            "cuBLASLt has no kernels for these dtypes");
    Require(!is_integer || (a.strides[2] == 1 && b.strides[1] == 1 && a.strides[1] % 4 == 0 &&
                            b.strides[2] % 4 == 0 && m % 4 == 0 && k % 4 == 0),
            "integer kernels take only the TN format, in whole words");

    const auto compute = Get<int32_t>(kGet, operation, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE);
    tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32 && a.dtype == DType::kFloat32;
    const auto of_floats = d.dtype == DType::kFloat64 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
    Require(tf32 || compute == (is_integer ? CUBLAS_COMPUTE_32I : of_floats),
            "cuBLASLt sums in the wrong type");
    Require(DTypeOf(Get<uint32_t>(kGet, operation, CUBLASLT_MATMUL_DESC_SCALE_TYPE)) ==
                AccumulatorOf(d.dtype),
            "the scale type does not go with the compute type");

    const auto epilogue = Get<uint32_t>(kGet, operation, CUBLASLT_MATMUL_DESC_EPILOGUE);
    Require((epilogue & CUBLASLT_EPILOGUE_RELU) == 0, "cuBLASLt's ReLU may drop NaN");
    Require(!is_integer || epilogue == CUBLASLT_EPILOGUE_DEFAULT, "integer sums have no epilogue");
    gelu = (epilogue & CUBLASLT_EPILOGUE_GELU) != 0;
    if ((epilogue & CUBLASLT_EPILOGUE_BIAS) != 0) {
      const auto* address = Get<const void*>(kGet, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER);
      Require(address != nullptr, "the bias has no address");
      bias = {address, d.dtype, d.shape, {0, 1, 0}};
    }
  }

  std::array<int64_t, 4> sizes() const { return {d.shape[0], d.shape[1], d.shape[2], a.shape[2]}; }

  std::vector<double> Compute(double alpha, double beta) const {
    const auto [batches, m, n, k] = sizes();
    std::vector<double> left = a.Read(), right = b.Read();
    if (tf32) {
      TruncateToTf32(left);
      TruncateToTf32(right);
    }
    std::vector<double> sums = bias.data ? bias.Read() : std::vector<double>(batches * m * n);
    for (int64_t row = 0; row < batches * m; ++row) {
      for (int64_t term = 0; term < k; ++term) {
        const double factor = alpha * left[row * k + term];
        const double* line = &right[(row / m * k + term) * n];
        for (int64_t column = 0; column < n; ++column)
          sums[row * n + column] += factor * line[column];
      }
    }
    if (beta != 0) {
      std::ranges::transform(sums, c.Read(), sums.begin(),
                             [&](double sum, double addend) { return sum + beta * addend; });
    }
    if (gelu) {
      for (double& x : sums)
        x *= (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    }
    return sums;
  }

  DeviceArray a, b, c, d, bias;
  bool tf32 = false, gelu = false;
};

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names.
extern "C" {

cublasStatus_t __wrap_cublasLtCreate(cublasLtHandle_t* handle) {
  cublasLtContext context;
  if (cudaGetDevice(&context.device) != cudaSuccess) return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = new cublasLtContext(context);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t __wrap_cublasLtDestroy(cublasLtHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t __wrap_cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a,
    cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
    cublasLtMatmulPreference_t preference, int wanted, cublasLtMatmulHeuristicResult_t* results,
    int* count) {
  const Gemm gemm(handle, operation, {a, b, c, d}, {});
  constexpr auto kGet = cublasLtMatmulPreferenceGetAttribute;
  Require((Get<uint32_t>(kGet, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) &
           ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) == 0,
          "cuBLASLt may round partial sums");
  Require(wanted > 0, "no algorithm is asked for");
  *count = 0;
  if (emu::FaultIn(fmt::format("cublasLt heuristics {}", gemm.d.dtype)) == "decline") {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }

  const auto bias_address = std::bit_cast<int64_t>(gemm.bias.data);
  Promise promise{
      .alignments = {Get<uint32_t>(kGet, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
                     Get<uint32_t>(kGet, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES),
                     Get<uint32_t>(kGet, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES),
                     Get<uint32_t>(kGet, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES)},
      .bias_alignment = bias_address & -bias_address,
      .workspace_bytes = static_cast<int32_t>(
          std::min(kWorkspaceBytes,
                   Get<int64_t>(kGet, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES))),
      .sizes = gemm.sizes()};
  for (; promise.rank < std::min(wanted, kAlgorithms); ++promise.rank) {
    results[(*count)++] = {.algo = std::bit_cast<cublasLtMatmulAlgo_t>(promise),
                           .workspaceSize = static_cast<size_t>(promise.workspace_bytes),
                           .state = CUBLAS_STATUS_SUCCESS};
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t __wrap_cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                     const void* alpha, const void* a, cublasLtMatrixLayout_t a_is,
                                     const void* b, cublasLtMatrixLayout_t b_is, const void* beta,
                                     const void* c, cublasLtMatrixLayout_t c_is, void* d,
                                     cublasLtMatrixLayout_t d_is,
                                     const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                                     size_t workspace_bytes, cudaStream_t stream) {
  if (cudaGetLastError() != cudaSuccess) return CUBLAS_STATUS_EXECUTION_FAILED;
  const Gemm gemm(handle, operation, {a_is, b_is, c_is, d_is}, {a, b, c, d});
  const auto promise = std::bit_cast<Promise>(*algorithm);
  if (gemm.sizes()[0] > kMaxLibraryBatch) return CUBLAS_STATUS_EXECUTION_FAILED;
  Require(promise.sizes == gemm.sizes(), "the algorithm was chosen for another matmul");
  Require(std::cmp_greater_equal(workspace_bytes, promise.workspace_bytes), "too little workspace");
  for (size_t i = 0; const DeviceArray* array : {&gemm.a, &gemm.b, &gemm.c, &gemm.d}) {
    const int64_t alignment = promise.alignments[i++];
    array->Check(alignment);
    Require(array->shape[0] == 1 || array->strides[0] * ByteSize(array->dtype) % alignment == 0,
            "a later matrix of a batch is less aligned than declared");
  }
  const auto scale = [&](const void* value) {
    return DeviceArray{value, AccumulatorOf(gemm.d.dtype)}.Read()[0];
  };
  std::vector inputs = {gemm.a, gemm.b};
  if (scale(beta) != 0 && c != d) inputs.push_back(gemm.c);
  if (gemm.bias.data != nullptr) {
    gemm.bias.Check(promise.bias_alignment);
    inputs.push_back(gemm.bias);
  }
  const cudaError_t error = EnqueueLibraryWork(
      stream,
      fmt::format("cublasLt algorithm {}{}", promise.rank,
                  gemm.gelu                      ? " gelu"
                  : gemm.a.dtype != gemm.d.dtype ? " narrow"
                                                 : ""),
      inputs, gemm.d, workspace, static_cast<int64_t>(workspace_bytes),
      [gemm, alpha = scale(alpha), beta = scale(beta)] { return gemm.Compute(alpha, beta); });
  return error == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

}  // namespace opserve::testing
