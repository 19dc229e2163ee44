#include "kernels/cpu/matmul/gemm_matmul.h"

#include <array>

#include "kernels/cpu/matmul/integer_gemm.h"
#include "kernels/cpu/matmul/operands.h"
#include "kernels/cpu/ranking.h"
#include "kernels/cpu/tiling.h"

namespace opserve::cpu {
namespace {

constexpr int64_t kMinRowsPerPacking = 12, kSmallBatchProducts = 1 << 17;

bool IsOneMatrix(const Layout& operand) {
  return operand.element_count() == operand.dim(-2) * operand.dim(-1);
}

RightMatrix RightMatrixOf(const Layout& b) {
  return {b.dtype, 1, 0, b.dim(-2), b.dim(-1), TileStrides::OfMatrices(b)};
}

}  // namespace

KernelOr PrepareGemmMatMul(const KernelRequest& request, ThreadPool& pool, const Tail* tail) {
  if (AccumulatorOf(request.output.dtype) != DType::kFloat32) {
    return Decline("the GEMM has only float32 sums");
  }
  KernelSpec spec = KernelSpec::RowMajor("product", request);
  for (InputSpec& input : spec.inputs) input.layout.dtype = DType::kFloat32;
  spec.output.dtype = DType::kFloat32;
  for (const int i : {0, 1}) {
    if (request.inputs[i].dtype == DType::kFloat32) spec.inputs[i].layout = request.inputs[i];
  }
  const bool packs_once = request.is_constant[1] && IsOneMatrix(request.inputs[1]);
  const PanelFormat format =
      packs_once ? ChoosePanelFormat(request, request.inputs[1].dim(-2)) : PanelFormat::kFloat32;
  if (format != PanelFormat::kFloat32) spec.inputs[1].layout = request.inputs[1];
  Layout a = spec.inputs[0].layout;
  if (format == PanelFormat::kPairs) {
    spec.inputs[0].layout = Layout::RowMajor(a);
    a = Layout::RowMajor(a.WithDim(-1, a.dim(-1) / 2));
  }
  const Layout b = spec.inputs[1].layout;
  GemmShape shape{.rows = a.dim(-2), .columns = b.dim(-1), .depth = a.dim(-1)};
  shape.matrices = spec.output.element_count() / (shape.rows * shape.columns);

  LoopNest batch{{1}, {{0}, {0}}};
  if (IsOneMatrix(b)) {
    // The left matrices are one tall matrix.
    shape.rows *= std::exchange(shape.matrices, 1);
    if (!a.Reshaped({shape.rows, shape.depth})) a = spec.inputs[0].layout = Layout::RowMajor(a);
    a = *a.Reshaped({shape.rows, shape.depth});
  } else {
    batch =
        LoopsOver(spec.output.shape, Iota(spec.output.rank() - 2), std::array{a, b}).Collapsed();
  }
  // Attention on a few tokens takes microseconds, and generating oneDNN's code for it milliseconds.
  const bool is_small_batch = shape.matrices > 1 && shape.rows >= kMinGemmColumns &&
                              shape.columns >= kMinGemmColumns &&
                              spec.output.element_count() <= kSmallBatchProducts / shape.depth;
  if (!is_small_batch &&
      (shape.columns < kMinGemmColumns || (!packs_once && shape.rows < kMinRowsPerPacking))) {
    return Decline("the matmul is too thin for the GEMM");
  }

  GemmOperands operands{.format = format};
  operands.left =
      [batch, columns = shape.columns, reader = MatrixReader(TileStrides::OfMatrices(a))](
          const KernelArgs& args, int64_t matrix, Range rows, Range depth, float* spare) {
        return reader.Left(args.input<float>(0) + Walker(batch, matrix).offset(0), rows, depth,
                           columns, spare);
      };
  if (packs_once) {
    UsePanels(format, RightMatrixOf(b), spec);
  } else {
    operands.right = [batch = std::move(batch), reader = MatrixReader(TileStrides::OfMatrices(b))](
                         const KernelArgs& args, int64_t matrix, Range depth, Range columns,
                         float* panel) {
      reader.Right(args.input<float>(1) + Walker(batch, matrix).offset(1), depth, columns, panel);
    };
  }
  const Epilogue& epilogue = std::get<prim::MatMul>(request.primitive).epilogue;
  return MakeGemmKernel(std::move(spec), shape, std::move(operands), epilogue, pool, tail);
}

KernelOr PrepareIntegerMatMul(const KernelRequest& request, ThreadPool& pool, const Tail* tail) {
  const Layout& b = request.inputs[1];
  if (!IsOneMatrix(b) || b.dim(-1) < kMinGemmColumns || b.dim(-2) > kMaxIntegerDepth) {
    return Decline("the integer GEMM packs one right matrix, which must be neither thin nor deep");
  }
  KernelSpec spec = KernelSpec::RowMajor("integer product", request);
  spec.inputs[1].layout = b;
  const int64_t rows = spec.output.element_count() / b.dim(-1);
  return MakeIntegerGemmKernel(std::move(spec), rows, nullptr, RightMatrixOf(b), tail, pool);
}

}  // namespace opserve::cpu
