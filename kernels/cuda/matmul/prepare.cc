#include "kernels/cuda/matmul/prepare.h"

#include <numeric>
#include <optional>

#include "kernels/cuda/error.h"
#include "kernels/cuda/matmul/epilogue.h"
#include "kernels/cuda/matmul/tiled.h"

namespace opserve::cuda {
namespace {

// Batches that no single stride describes take a call each. Beyond this, one tiled kernel is used.
constexpr int64_t kMaxCalls = 64;

// The loops over the leading axes, with the strides of a and of b.
LoopNest BatchLoops(const Layout& a, const Layout& b, const Layout& y) {
  const auto leading = [](const Dims& all) { return Dims(all.begin(), all.end() - 2); };
  return LoopNest{leading(y.shape), {leading(a.BroadcastStrides()), leading(b.BroadcastStrides())}}
      .Collapsed();
}

// Empty unless the last two axes are a matrix as BLAS knows them.
std::optional<Gemm::Operand> AsOperand(const Layout& layout) {
  const int64_t rows = layout.dim(-2), columns = layout.dim(-1);
  const int64_t row_stride = layout.strides.end()[-2], column_stride = layout.strides.back();
  if ((columns == 1 || column_stride == 1) && (rows == 1 || row_stride >= columns)) {
    return Gemm::Operand{.pitch = rows == 1 ? columns : row_stride};
  }
  if ((rows == 1 || row_stride == 1) && (columns == 1 || column_stride >= rows)) {
    return Gemm::Operand{.transposed = true, .pitch = columns == 1 ? rows : column_stride};
  }
  return std::nullopt;
}

// An operand that the runtime would have to copy for its alignment must be asked for dense, so a
// view with gaps is taken at the alignment of its dtype.
InputSpec SpecOf(const Layout& layout) {
  return {layout, layout.is_dense() ? kVectorAlignment : ByteSize(layout.dtype)};
}

// Where one call's operands start, in bytes.
struct Call {
  int64_t a = 0, b = 0, y = 0;
};

// One for each turn of all the loops but the innermost.
std::vector<Call> CallsFor(const LoopNest& loops, int64_t call_elements, DType dtype) {
  std::vector<Call> calls(Product(loops.sizes) / loops.sizes.back());
  for (int64_t i = 0; i < std::ssize(calls); ++i) {
    calls[i].y = i * call_elements * ByteSize(dtype);
    for (int64_t loop = std::ssize(loops.sizes) - 2, rest = i; loop >= 0; --loop) {
      calls[i].a += rest % loops.sizes[loop] * loops.strides[0][loop] * ByteSize(dtype);
      calls[i].b += rest % loops.sizes[loop] * loops.strides[1][loop] * ByteSize(dtype);
      rest /= loops.sizes[loop];
    }
  }
  return calls;
}

// The alignment that every matrix of every call has, given that of the first.
int64_t AlignmentOfAll(const Gemm& gemm, std::vector<Call> starts) {
  if (gemm.batches > 1) {
    const int64_t size = ByteSize(gemm.dtype);
    starts.push_back(
        {gemm.a.batch_stride * size, gemm.b.batch_stride * size, gemm.rows * gemm.columns * size});
  }
  int64_t alignment = gemm.alignment;
  for (const Call& start : starts) {
    for (const int64_t offset : {start.a, start.b, start.y})
      alignment = std::gcd(alignment, offset);
  }
  return alignment;
}

// Batches that share b and whose rows of a follow each other are one taller product.
void FoldBatchesIntoRows(Gemm& gemm) {
  if (gemm.batches == 1 || gemm.b.batch_stride != 0 || gemm.a.transposed ||
      gemm.a.batch_stride != gemm.rows * gemm.a.pitch) {
    return;
  }
  gemm.rows *= std::exchange(gemm.batches, 1);
}

KernelOr PrepareWithCublas(const Epilogue& epilogue, const KernelRequest& request,
                           const Cublas& cublas) {
  const Layout y = Layout::RowMajor(request.output);
  Layout a = request.inputs[0], b = request.inputs[1];
  const auto call_count = [&] {
    const LoopNest loops = BatchLoops(a, b, y);
    return Product(loops.sizes) / loops.sizes.back();
  };
  if (!AsOperand(a) || call_count() > kMaxCalls) a = Layout::RowMajor(a);
  if (!AsOperand(b) || call_count() > kMaxCalls) b = Layout::RowMajor(b);
  const std::optional<Gemm::Operand> left = AsOperand(a), right = AsOperand(b);
  if (!left || !right || call_count() > kMaxCalls) {
    return Error(Reason::kUnsupported, "the batches are too irregular for cuBLASLt");
  }

  const LoopNest loops = BatchLoops(a, b, y);
  KernelSpec spec = SpecWithEpilogue("cuBLASLt", request, {SpecOf(a), SpecOf(b)}, y);
  Gemm gemm{.dtype = y.dtype,
            .batches = loops.sizes.back(),
            .rows = y.dim(-2),
            .columns = y.dim(-1),
            .terms = a.dim(-1),
            .a = {left->transposed, left->pitch, loops.strides[0].back()},
            .b = {right->transposed, right->pitch, loops.strides[1].back()},
            .bias = epilogue.bias,
            .residual = epilogue.residual,
            .relu = Rectifies(epilogue.activation),
            .allow_tf32 = request.allow_tf32,
            .alignment = std::min(spec.inputs[0].alignment, spec.inputs[1].alignment)};
  FoldBatchesIntoRows(gemm);
  std::vector<Call> calls = CallsFor(loops, gemm.batches * gemm.rows * gemm.columns, y.dtype);
  gemm.alignment = AlignmentOfAll(gemm, calls);
  ASSIGN_OR_RETURN(const GemmPlan plan, cublas.Plan(gemm));
  if (gemm.allow_tf32 && y.dtype == DType::kFloat32) spec.name += " TF32";
  spec.scratch_bytes = plan.workspace_bytes;

  return MakeCudaKernel(std::move(spec), [&cublas, plan, epilogue, y, calls = std::move(calls)](
                                             const KernelArgs& args, CudaStream& stream) {
    for (const Call& call : calls) {
      EpilogueArgs addends = BindEpilogue(epilogue, args);
      if (epilogue.residual) addends.residual = args.inputs.back() + call.y;
      RETURN_IF_ERROR(cublas.Run(plan, args.inputs[0] + call.a, args.inputs[1] + call.b, addends,
                                 args.output + call.y, args.scratch, stream.handle()));
    }
    return FinishActivation(epilogue, y, args, stream);
  });
}

KernelOr PrepareTiled(const Epilogue& epilogue, const KernelRequest& request) {
  const Layout &a = request.inputs[0], &b = request.inputs[1];
  const Layout y = Layout::RowMajor(request.output);
  const Dims a_strides = a.BroadcastStrides(), b_strides = b.BroadcastStrides();
  const LoopNest loops = BatchLoops(a, b, y);
  TiledMatMul product{.dtype = y.dtype,
                      .batches = static_cast<int>(Product(loops.sizes)),
                      .rows = static_cast<int>(y.dim(-2)),
                      .columns = static_cast<int>(y.dim(-1)),
                      .terms = static_cast<int>(a.dim(-1)),
                      .a_row_stride = static_cast<int>(a_strides.end()[-2]),
                      .a_term_stride = static_cast<int>(a_strides.back()),
                      .b_term_stride = static_cast<int>(b_strides.end()[-2]),
                      .b_column_stride = static_cast<int>(b_strides.back())};
  for (size_t loop = loops.sizes.size(); loop-- > 0;) {
    product.loops[product.loop_count++] = {Divisor(loops.sizes[loop]),
                                           static_cast<int>(loops.strides[0][loop]),
                                           static_cast<int>(loops.strides[1][loop])};
  }
  return MakeCudaKernel(SpecWithEpilogue("tiled product", request, {{a}, {b}}, y),
                        [product, epilogue](const KernelArgs& args, CudaStream& stream) {
                          return ToStatus(LaunchTiledMatMul(product, args.inputs[0], args.inputs[1],
                                                            BindEpilogue(epilogue, args),
                                                            args.output, stream.handle()),
                                          "launching a product");
                        });
}

}  // namespace

KernelOr PrepareMatMul(const prim::MatMul& matmul, const KernelRequest& request,
                       const Cublas& cublas) {
  if (IsFloat(request.output.dtype)) {
    KernelOr kernel = PrepareWithCublas(matmul.epilogue, request, cublas);
    if (!HasReason(kernel.status(), Reason::kUnsupported)) return kernel;
  }
  return PrepareTiled(matmul.epilogue, request);
}

}  // namespace opserve::cuda
