#include "kernels/cpu/matmul/matmul.h"

#include <absl/container/inlined_vector.h>

#include "kernels/backend/widening.h"
#include "kernels/cpu/activation_pass.h"
#include "kernels/cpu/matmul/gemm_matmul.h"
#include "kernels/cpu/matmul/gemv.h"
#include "kernels/cpu/matmul/tiled_matmul.h"
#include "kernels/cpu/matmul/tiny.h"
#include "kernels/cpu/onednn.h"
#include "kernels/cpu/ranking.h"

namespace opserve::cpu {
namespace {

bool SumsInFloat32(const KernelRequest& request) {
  return AccumulatorOf(request.output.dtype) == DType::kFloat32;
}

Layout RowMajorFloats(const TensorType& type) {
  return Layout::RowMajor(type.WithDType(DType::kFloat32));
}

// Dense float32 matrices, which stay transposed if they are.
Layout DenseFloats(const Layout& operand) {
  const int rank = operand.rank();
  Dims order = Iota(rank);
  const Dims strides = operand.BroadcastStrides();
  if (strides[rank - 2] == 1 && strides[rank - 1] > 1) std::swap(order[rank - 2], order[rank - 1]);
  return Layout::InOrder(operand.WithDType(DType::kFloat32), order);
}

// Most processors have no fast kernel for 16-bit floats, and those for bfloat16 flush subnormals.
KernelRequest InFloat32(KernelRequest request) {
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    request.inputs[i] = i < 2 ? DenseFloats(request.inputs[i]) : RowMajorFloats(request.inputs[i]);
  }
  request.output = RowMajorFloats(request.output);
  return request;
}

// The matmul as oneDNN sees it, with the fewest leading axes, since its fast kernels take few.
struct Operands {
  explicit Operands(const KernelRequest& request) {
    const std::array tensors{request.inputs[0], request.inputs[1], request.output};
    const int leading = request.output.rank() - 2;
    LoopNest batch{Dims(request.output.shape.begin(), request.output.shape.end() - 2)};
    for (const Layout& tensor : tensors) {
      batch.strides.push_back(tensor.BroadcastStrides());
      batch.strides.back().resize(leading);
    }
    batch = batch.Collapsed();

    const auto matrices = [&](size_t t) {
      Dims shape;
      for (size_t loop = 0; loop < batch.sizes.size(); ++loop) {
        if (batch.sizes[loop] > 1)
          shape.push_back(batch.strides[t][loop] == 0 ? 1 : batch.sizes[loop]);
      }
      shape.insert(shape.end(), {tensors[t].dim(-2), tensors[t].dim(-1)});
      return DenseFloats(tensors[t].Reshaped(shape).value());
    };
    a = matrices(0);
    b = matrices(1);
    output = matrices(2);

    // With one right-hand side for all, the left-hand sides are one tall matrix.
    if (b.rank() == 3 && b.dim(0) == 1 && a.is_row_major()) {
      for (Layout* tensor : {&a, &b, &output}) {
        *tensor = DenseFloats(
            tensor->Reshaped({tensor->dim(0) * tensor->dim(1), tensor->dim(2)}).value());
      }
    }
  }

  Layout a, b, output;
};

KernelOr PrepareWithOneDnn(const KernelRequest& offered, ThreadPool& pool) {
  if (!SumsInFloat32(offered)) return Decline("oneDNN takes only float32 sums");
  const KernelRequest request = InFloat32(offered);
  const Epilogue& epilogue = std::get<prim::MatMul>(request.primitive).epilogue;
  const Operands operands(request);
  const bool packs = request.is_constant[1];
  const auto describe = [&] {
    TensorType bias{DType::kFloat32, Dims(operands.output.rank(), 1)};
    bias.shape.back() = operands.output.dim(-1);
    return dnnl::matmul::primitive_desc(
        onednn::Engine(), onednn::Describe(operands.a),
        packs ? onednn::DescribeAny(operands.b) : onednn::Describe(operands.b),
        epilogue.bias ? onednn::Describe(Layout::RowMajor(bias)) : dnnl::memory::desc(),
        onednn::Describe(operands.output), onednn::Attributes(epilogue, operands.output));
  };
  ASSIGN_OR_RETURN(const onednn::Primitive primitive, onednn::Primitive::Create(pool, describe));
  if (primitive.is_reference()) return Decline("oneDNN has no fast kernel");

  KernelSpec spec = KernelSpec::AsOffered("oneDNN " + primitive.implementation(), request);
  spec.scratch_bytes = primitive.scratch_bytes();
  if (packs && primitive.DescriptionOf(DNNL_ARG_WEIGHTS) != onednn::Describe(operands.b)) {
    spec.inputs[1].packing = primitive.WeightPacking(operands.b);
  }
  return MakeKernel(
      std::move(spec), [primitive, epilogue](const KernelArgs& args, Stream&) -> absl::Status {
        absl::InlinedVector<onednn::Argument, 5> arguments{{DNNL_ARG_SRC, args.inputs[0]},
                                                           {DNNL_ARG_WEIGHTS, args.inputs[1]},
                                                           {DNNL_ARG_DST, args.output}};
        if (epilogue.bias) arguments.push_back({DNNL_ARG_BIAS, args.inputs[2]});
        if (epilogue.residual) arguments.push_back({onednn::kResidualArgument, args.inputs.back()});
        return primitive.Run(arguments, args.scratch);
      });
}

KernelOr PrepareTiled(const KernelRequest& request, ThreadPool& pool) {
  if (SumsInFloat32(request)) return PrepareTiledMatMul(InFloat32(request), pool);
  return PrepareTiledMatMul(request, pool);
}

struct Choice {
  KernelOr (*prepare)(const KernelRequest&, ThreadPool&);
  Fuses fuses;
};

// After the GEMM, the fastest first. The last takes every matmul.
constexpr Choice kRanked[] = {
    {PrepareGemv, Fuses::kNothing},
    {PrepareWithOneDnn, Fuses::kHardSwish},
    {PrepareTiled, Fuses::kNothing},
};

}  // namespace

KernelOr PrepareMatMul(const KernelRequest& offered, ThreadPool& pool) {
  if (KernelOr tiny = PrepareTinyMatMuls(offered, pool); tiny.ok()) return tiny;
  if (KernelOr gemm = PrepareGemmMatMul(offered, pool); gemm.ok()) return gemm;
  const KernelRequest request = WithWidenedOperands(offered).value_or(offered);
  const Epilogue& epilogue = std::get<prim::MatMul>(request.primitive).epilogue;
  return FirstOf(kRanked, [&](const Choice& choice) -> KernelOr {
    ASSIGN_OR_RETURN(std::unique_ptr<Kernel> kernel, choice.prepare(request, pool));
    return WithActivationPass(std::move(kernel), epilogue, choice.fuses, pool);
  });
}

}  // namespace opserve::cpu
