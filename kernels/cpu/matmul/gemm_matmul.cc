#include "kernels/cpu/matmul/gemm_matmul.h"

#include <array>

#include "kernels/cpu/matmul/integer_gemm.h"
#include "kernels/cpu/matmul/operands.h"
#include "kernels/cpu/ranking.h"
#include "kernels/cpu/tiling.h"

namespace opserve::cpu {
namespace {

constexpr int64_t kMinColumns = 6, kMinRowsPerPacking = 12, kSmallBatchProducts = 1 << 17;

bool IsOneMatrix(const Layout& operand) {
  return operand.element_count() == operand.dim(-2) * operand.dim(-1);
}

}  // namespace

KernelOr PrepareGemmMatMul(const KernelRequest& request, ThreadPool& pool) {
  if (AccumulatorOf(request.output.dtype) != DType::kFloat32) {
    return Decline("the GEMM has only float32 sums");
  }
  KernelSpec spec = KernelSpec::RowMajor("product", request);
  for (InputSpec& input : spec.inputs) input.layout.dtype = DType::kFloat32;
  spec.output.dtype = DType::kFloat32;
  for (const int i : {0, 1}) {
    if (request.inputs[i].dtype == DType::kFloat32) spec.inputs[i].layout = request.inputs[i];
  }
  Layout a = spec.inputs[0].layout;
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
  const bool packs_once = request.is_constant[1] && IsOneMatrix(b);
  // Attention on a few tokens takes microseconds, and generating oneDNN's code for it milliseconds.
  const bool is_small_batch = shape.matrices > 1 && shape.rows >= kMinColumns &&
                              shape.columns >= kMinColumns &&
                              spec.output.element_count() <= kSmallBatchProducts / shape.depth;
  if (!is_small_batch &&
      (shape.columns < kMinColumns || (!packs_once && shape.rows < kMinRowsPerPacking))) {
    return Decline("the matmul is too thin for the GEMM");
  }

  GemmOperands operands;
  operands.left =
      [batch, columns = shape.columns, reader = MatrixReader(TileStrides::OfMatrices(a))](
          const KernelArgs& args, int64_t matrix, Range rows, Range depth, float* spare) {
        return reader.Left(args.input<float>(0) + Walker(batch, matrix).offset(0), rows, depth,
                           columns, spare);
      };
  if (packs_once) {
    spec.inputs[1].packing =
        PanelPacking(1, 0, shape.depth, shape.columns, TileStrides::OfMatrices(b));
  } else {
    operands.right = [batch = std::move(batch), reader = MatrixReader(TileStrides::OfMatrices(b))](
                         const KernelArgs& args, int64_t matrix, Range depth, Range columns,
                         float* panel) {
      reader.Right(args.input<float>(1) + Walker(batch, matrix).offset(1), depth, columns, panel);
    };
  }
  const Epilogue& epilogue = std::get<prim::MatMul>(request.primitive).epilogue;
  return MakeGemmKernel(std::move(spec), shape, std::move(operands), epilogue, pool);
}

KernelOr PrepareIntegerMatMul(const KernelRequest& request, ThreadPool& pool) {
  const Layout& b = request.inputs[1];
  if (!IsOneMatrix(b) || b.dim(-1) < kMinColumns) {
    return Decline("the integer GEMM packs one right matrix, which must not be thin");
  }
  KernelSpec spec = KernelSpec::RowMajor("integer product", request);
  const GemmShape shape{1, spec.output.element_count() / b.dim(-1), b.dim(-1), b.dim(-2)};
  spec.inputs[1] = {
      .layout = b,
      .packing = BytePanelPacking(1, 0, shape.depth, shape.columns, TileStrides::OfMatrices(b))};
  const auto left = [pitch = shape.depth](const KernelArgs& args, Range rows, Range depth,
                                          uint8_t*) {
    return ByteRows{args.input<uint8_t>(0) + rows.first * pitch + depth.first, pitch};
  };
  return MakeIntegerGemmKernel(std::move(spec), shape, left, pool);
}

}  // namespace opserve::cpu
