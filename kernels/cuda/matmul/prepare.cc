#include "kernels/cuda/matmul/prepare.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include "kernels/backend/widening.h"
#include "kernels/cuda/batch_split.h"
#include "kernels/cuda/candidates.h"
#include "kernels/cuda/error.h"
#include "kernels/cuda/matmul/epilogue.h"
#include "kernels/cuda/matmul/tiled.h"

namespace opserve::cuda {
namespace {

// Any order of the other axes will do, so long as a row's elements are neighbours.
Layout OutputOf(const KernelRequest& request) {
  const Layout& wanted = request.output;
  return wanted.strides.back() == 1 ? wanted : Layout::RowMajor(wanted);
}

// Dense layouts that make any matmul one call. Axes that only `a` has go next to its rows, and so
// are more rows. Those that only `b` has are more columns.
std::array<Layout, 3> FoldedLayouts(const KernelRequest& request) {
  const Layout &a = request.inputs[0], &b = request.inputs[1], &y = request.output;
  enum Place { kBatch, kMoreRows, kRows, kMoreColumns, kColumns };
  std::vector<Place> places(y.rank() - 2);
  for (int axis = 0; axis < std::ssize(places); ++axis) {
    places[axis] = a.dim(axis) == b.dim(axis) ? kBatch
                   : b.dim(axis) == 1         ? kMoreRows
                                              : kMoreColumns;
  }
  places.insert(places.end(), {kRows, kColumns});
  Dims order = Iota(y.rank());
  std::ranges::stable_sort(order, {}, [&](int64_t axis) { return places[axis]; });
  return {Layout::InOrder(a, order), Layout::InOrder(b, order), Layout::InOrder(y, order)};
}

// The layouts that an operand can be given, the cheapest first.
std::vector<Layout> FormsOf(const Layout& offered, const Layout& folded) {
  // A copy that also transposed the matrices would be the slower.
  Dims order = Iota(offered.rank());
  if (offered.strides.end()[-2] == 1 && offered.strides.back() > 1) {
    std::swap(order.end()[-2], order.back());
  }
  return {offered, Layout::InOrder(offered, order), folded};
}

struct Arrangement {
  Layout a, b, y;
  Gemm gemm;
};

// Of those that make one call, the one that copies the least, counting an output not in `wanted`.
std::optional<Arrangement> Arrange(const KernelRequest& request, const Layout& wanted,
                                   bool has_bias) {
  const auto copied = [](const Layout& form, const Layout& free) {
    return form.SameAs(free) ? 0 : form.element_count();
  };
  const auto [folded_a, folded_b, folded_y] = FoldedLayouts(request);
  const std::vector<Layout>&offered = request.inputs, forms_of_b = FormsOf(offered[1], folded_b);
  std::optional<Arrangement> best;
  int64_t least = INT64_MAX;
  for (const Layout& y : {wanted, folded_y}) {
    for (const Layout& a : FormsOf(offered[0], folded_a)) {
      for (const Layout& b : forms_of_b) {
        const int64_t cost = copied(a, offered[0]) + copied(b, offered[1]) + copied(y, wanted);
        const std::optional<Gemm> gemm = cost < least ? AsGemm(a, b, y, has_bias) : std::nullopt;
        if (!gemm) continue;
        best = {a, b, y, *gemm};
        least = cost;
      }
    }
  }
  return best;
}

// A dense operand is worth a copy for its alignment. One with gaps is taken where it starts.
InputSpec SpecOf(const Layout& layout, const KernelRequest& request, size_t input) {
  const int64_t offset = input < request.byte_offsets.size() ? request.byte_offsets[input] : 0;
  return {layout, layout.is_dense() ? kVectorAlignment : std::gcd(offset, kVectorAlignment)};
}

CudaRun CublasRun(const Cublas& cublas, const GemmPlan& plan, const Dims& starts,
                  const Epilogue& epilogue, const TensorType& y) {
  return [&cublas, plan, starts, epilogue, y](const KernelArgs& args, CudaStream& stream) {
    for (const int64_t start : starts) {
      const Gemm& gemm = plan.gemm;
      const auto offset = [&](const Gemm::Operand& operand) {
        return start * gemm.BatchBytesOf(operand);
      };
      RETURN_IF_ERROR(cublas.Run(plan, args.inputs[0] + offset(gemm.a),
                                 args.inputs[1] + offset(gemm.b),
                                 BindEpilogue(epilogue, args, offset(gemm.y)),
                                 args.output + offset(gemm.y), args.scratch, stream.handle()));
    }
    return FinishActivation(epilogue, y, args, stream);
  };
}

CudaRun TiledRun(const Layout& a, const Layout& b, const Layout& y, const Epilogue& epilogue,
                 bool gelu = false) {
  const Dims a_strides = a.BroadcastStrides(), b_strides = b.BroadcastStrides();
  const LoopNest loops = BatchLoops(a, b, y);
  TiledMatMul product{.dtype = y.dtype,
                      .operand_dtype = a.dtype,
                      .gelu = gelu,
                      .batches = static_cast<int>(Product(loops.sizes)),
                      .rows = static_cast<int>(y.dim(-2)),
                      .columns = static_cast<int>(y.dim(-1)),
                      .terms = static_cast<int>(a.dim(-1)),
                      .a_row_stride = static_cast<int>(a_strides.end()[-2]),
                      .a_term_stride = static_cast<int>(a_strides.back()),
                      .b_term_stride = static_cast<int>(b_strides.end()[-2]),
                      .b_column_stride = static_cast<int>(b_strides.back()),
                      .y_row_stride = static_cast<int>(y.strides.end()[-2])};
  for (size_t loop = loops.sizes.size(); loop-- > 0;) {
    const auto stride = [&](int tensor) { return static_cast<int>(loops.strides[tensor][loop]); };
    product.loops[product.loop_count++] = {Divisor(loops.sizes[loop]), stride(0), stride(1),
                                           stride(2)};
  }
  return [product, epilogue](const KernelArgs& args, CudaStream& stream) {
    return ToStatus(LaunchTiledMatMul(product, args.inputs[0], args.inputs[1],
                                      BindEpilogue(epilogue, args), args.output, stream.handle()),
                    "launching a product");
  };
}

// They need the terms of both operands to be neighbours, and every row to be whole words.
bool SuitsIntegerKernels(const Gemm& gemm) {
  const auto is_in_words = [](int64_t bytes) { return bytes % 4 == 0; };
  return !gemm.a.transposed && gemm.b.transposed && !gemm.bias && !gemm.residual &&
         std::ranges::all_of(std::array{gemm.terms, gemm.columns, gemm.a.pitch, gemm.b.pitch,
                                        gemm.a.alignment, gemm.b.alignment},
                             is_in_words);
}

KernelOr PrepareCublasInto(const Layout& output, const Epilogue& epilogue,
                           const KernelRequest& request, const Cublas& cublas, bool ends_with_tiled,
                           bool gelu) {
  std::optional<Arrangement> arrangement = Arrange(request, output, epilogue.bias);
  if (!arrangement)
    return Error(Reason::kUnsupported, "the batches are too irregular for cuBLASLt");
  auto& [a, b, y, gemm] = *arrangement;
  KernelSpec spec =
      SpecWithEpilogue("cuBLASLt", request, {SpecOf(a, request, 0), SpecOf(b, request, 1)}, y);
  for (const auto& [operand, of_first] : {std::pair{&gemm.a, spec.inputs[0].alignment},
                                          {&gemm.b, spec.inputs[1].alignment},
                                          {&gemm.y, kVectorAlignment}}) {
    operand->alignment = std::gcd(of_first, gemm.BatchBytesOf(*operand));
  }
  const BatchSplit split(gemm.batches);
  gemm.batches = split.size;
  gemm.residual = epilogue.residual;
  gemm.allow_tf32 = request.allow_tf32;
  gemm.gelu = gelu;
  if (gemm.allow_tf32 && a.dtype == DType::kFloat32) spec.name += " TF32";
  if (a.dtype != y.dtype) spec.name += fmt::format(" of {}", a.dtype);
  if (gelu) spec.name += " with GELU";
  if (a.dtype == DType::kInt8 && !SuitsIntegerKernels(gemm)) {
    return Error(Reason::kUnsupported, "the matrices do not suit cuBLASLt's integer kernels");
  }

  ASSIGN_OR_RETURN(const std::vector<GemmPlan> plans, cublas.Plan(gemm, kMaxLibraryCandidates));
  spec.scratch_bytes = plans.front().workspace_bytes;
  std::vector<CudaRun> candidates;
  for (const GemmPlan& plan : plans) {
    if (plan.workspace_bytes > spec.scratch_bytes) continue;
    candidates.push_back(CublasRun(cublas, plan, split.starts, epilogue, y));
  }
  if (ends_with_tiled) candidates.push_back(TiledRun(a, b, y, epilogue, gelu));
  return MakeKernelOfCandidates(std::move(spec), std::move(candidates));
}

}  // namespace

std::optional<KernelRequest> WithNarrowOperands(const KernelRequest& request) {
  if (!Is<prim::MatMul>(request.primitive)) return std::nullopt;
  const DType dtype = OperandDTypeOf(request, 0);
  const bool has_kernels = request.output.dtype == DType::kFloat32
                               ? IsFloat16Bit(dtype)
                               : request.output.dtype == DType::kInt32 && dtype == DType::kInt8;
  if (!has_kernels || dtype != OperandDTypeOf(request, 1)) return std::nullopt;
  KernelRequest narrow = request;
  for (size_t i = 0; i < 2; ++i) {
    Layout& operand = narrow.inputs[i];
    Dims order = Iota(operand.rank());
    if (i == 1) std::swap(order.end()[-2], order.back());
    const bool has_terms_together = operand.strides[order.back()] == 1;
    if (operand.dtype == dtype && (has_terms_together || IsFloat(dtype))) continue;
    operand =
        Layout::InOrder(operand.WithDType(dtype), IsFloat(dtype) ? operand.AxisOrder() : order);
    if (i < narrow.byte_offsets.size()) narrow.byte_offsets[i] = 0;
  }
  return narrow;
}

// Its tanh is a machine instruction, which is good for 16 bits only.
bool SuitsCublasGelu(const Epilogue& epilogue, DType dtype) {
  return epilogue.ActivationIs(Opcode::kGelu) && !epilogue.residual && IsFloat16Bit(dtype);
}

KernelOr PrepareCublasMatMul(const prim::MatMul& matmul, const KernelRequest& request,
                             const Cublas& cublas, bool ends_with_tiled, bool gelu) {
  const Layout y = OutputOf(request);
  if (!IsFloat(request.inputs[0].dtype) && request.inputs[0].dtype != DType::kInt8) {
    return Error(Reason::kUnsupported, "cuBLASLt takes only floats and int8");
  }
  KernelOr kernel = PrepareCublasInto(y, matmul.epilogue, request, cublas, ends_with_tiled, gelu);
  if (y.is_row_major() || !HasReason(kernel.status(), Reason::kUnsupported)) return kernel;
  return PrepareCublasInto(Layout::RowMajor(y), matmul.epilogue, request, cublas, ends_with_tiled,
                           gelu);
}

KernelOr PrepareTiledMatMul(const prim::MatMul& matmul, const KernelRequest& request) {
  const Layout &a = request.inputs[0], &b = request.inputs[1], y = OutputOf(request);
  return MakeCudaKernel(SpecWithEpilogue("tiled product", request, {{a}, {b}}, y),
                        TiledRun(a, b, y, matmul.epilogue));
}

}  // namespace opserve::cuda
