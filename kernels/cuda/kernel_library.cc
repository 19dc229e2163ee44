#include "kernels/cuda/kernel_library.h"

#include "kernels/cuda/attention/prepare.h"
#include "kernels/cuda/conv/prepare.h"
#include "kernels/cuda/copy/prepare.h"
#include "kernels/cuda/matmul/prepare.h"
#include "kernels/cuda/ordered/prepare.h"
#include "kernels/cuda/pool/prepare.h"
#include "kernels/cuda/program/prepare.h"
#include "kernels/cuda/random/prepare.h"
#include "kernels/cuda/recurrent/prepare.h"
#include "kernels/cuda/rows/prepare.h"
#include "kernels/cuda/special/prepare.h"
#include "kernels/ir/attention.h"
#include "kernels/ir/recurrent_composite.h"

namespace opserve::cuda {
namespace {

struct Choice {
  Family family;
  std::function<KernelOr()> prepare;  // kUnsupported passes the request on.
};

// Asks the families of one primitive in turn, the fastest first.
struct Chooser {
  using enum Family;

  KernelOr FirstOf(std::initializer_list<Choice> choices) const {
    absl::Status declined, disabled;
    for (const auto& [family, prepare] : choices) {
      if (!families.is_on(family)) {
        disabled = Error(Reason::kUnsupported, "the kernel family {} is off ({})", NameOf(family),
                         families.disabled().at(family));
        continue;
      }
      KernelOr kernel = prepare();
      if (!HasReason(kernel.status(), Reason::kUnsupported)) return kernel;
      declined = kernel.status();
    }
    if (disabled.ok() || declined.ok()) return disabled.ok() ? declined : disabled;
    return Error(Reason::kUnsupported, "{}, and {}", declined.message(), disabled.message());
  }

  KernelOr Generated(Generator::Preparer prepare) const {
    const Generation generation =
        families.generates_at_once ? Generation::kAtOnce : Generation::kInBackground;
    return generator.Prepare(request, prepare,
                             families.is_on(kGenerated) ? generation : Generation::kOff);
  }

  // Kernels apply only simple activations. Any other follows as a Map over the output, in place.
  KernelOr WithActivationPass(KernelOr kernel) const {
    const Epilogue* epilogue = EpilogueOf(request.primitive);
    if (!kernel.ok() || epilogue->is_simple()) return kernel;
    const std::shared_ptr<Kernel> sums = *std::move(kernel);
    const Layout& y = sums->spec().output;
    const prim::Map map{epilogue->ActivationOn(y.dtype)};
    const KernelRequest in_place{map, {y}, y, {false}};
    ASSIGN_OR_RETURN(const std::shared_ptr<Kernel> pass,
                     Chooser{in_place, families, device, cudnn, cublas, generator}(map));
    return MakeKernel(sums->spec(), [sums, pass](const KernelArgs& args, Stream& stream) {
      RETURN_IF_ERROR(sums->Run(args, stream));
      const std::byte* const input = args.output;
      return pass->Run({{&input, 1}, args.output}, stream);
    });
  }

  KernelOr operator()(const prim::Map& map) const {
    const auto on = [&](Machine machine) {
      return Generated([machine](const KernelRequest& each) { return PrepareMap(each, machine); });
    };
    const Choice on_floats{kFloatMap, [&] { return on(Machine::kFloat); }};
    const Choice on_any{kGeneralMap, [&] { return on(Machine::kGeneral); }};
    if (!map.program.is_identity()) return FirstOf({on_floats, on_any});
    return FirstOf({{kTranspose, [&] { return PrepareTranspose(request); }},
                    {kCopy, [&] { return PrepareCopy(request); }},
                    on_floats,
                    on_any});
  }

  KernelOr operator()(const prim::Reduce& reduce) const {
    const auto on = [&](Machine machine) {
      const KernelRequest as_reduce{reduce, request.inputs, request.output, request.is_constant};
      return Chooser{as_reduce, families, device, cudnn, cublas, generator}.Generated(
          [&](const KernelRequest& each) { return PrepareReduce(each, machine, device); });
    };
    return FirstOf({{kFloatReduce, [&] { return on(Machine::kFloat); }},
                    {kGeneralReduce, [&] { return on(Machine::kGeneral); }}});
  }

  KernelOr operator()(const prim::Pool& pool) const {
    if (const std::optional<prim::Reduce> reduce = AsReduction(pool, request)) {
      KernelOr kernel = (*this)(*reduce);
      if (!HasReason(kernel.status(), Reason::kUnsupported)) return kernel;
    }
    return FirstOf({{kHalvingPool, [&] { return PrepareHalvingPool(pool, request); }},
                    {kPool, [&] { return PreparePool(pool, request); }}});
  }

  KernelOr operator()(const prim::Conv& conv) const {
    const bool has_direct = families.is_on(kDirectConv);
    return WithActivationPass(
        FirstOf({{kFewChannelConv, [&] { return PrepareFewChannelConv(conv, request); }},
                 {kTensorCoreConv, [&] { return PrepareTensorCoreConv(conv, request); }},
                 {kDepthwiseConv, [&] { return PrepareDepthwiseConv(conv, request); }},
                 {kCudnn, [&] { return PrepareCudnnConv(conv, request, cudnn, has_direct); }},
                 {kDirectConv, [&] { return PrepareDirectConv(conv, request); }}}));
  }

  KernelOr operator()(const prim::MatMul& matmul) const {
    const bool has_tiled = families.is_on(kTiledMatMul);
    const auto library = [&] { return PrepareCublasMatMul(matmul, request, cublas, has_tiled); };
    if (request.inputs[0].dtype != request.output.dtype) {
      return WithActivationPass(FirstOf({{kCublasNarrow, library}}));
    }
    if (families.is_on(kCublasGelu) && SuitsCublasGelu(matmul.epilogue, request.output.dtype)) {
      KernelOr kernel = PrepareCublasMatMul(matmul, request, cublas, has_tiled, /*gelu=*/true);
      if (!HasReason(kernel.status(), Reason::kUnsupported)) return kernel;
    }
    return WithActivationPass(FirstOf(
        {{kCublas, library}, {kTiledMatMul, [&] { return PrepareTiledMatMul(matmul, request); }}}));
  }

  KernelOr operator()(const prim::DeformConv& conv) const {
    return WithActivationPass(
        FirstOf({{kDeformConv, [&] { return PrepareDeformConv(conv, request); }}}));
  }
  KernelOr operator()(const prim::Pad& pad) const {
    return FirstOf({{kPad, [&] { return PreparePad(pad, request); }}});
  }
  KernelOr operator()(const prim::Concat& concat) const {
    return FirstOf({{kCopy, [&] { return PrepareConcat(concat, request); }}});
  }
  KernelOr operator()(const prim::Gather& gather) const {
    return FirstOf({{kGather, [&] { return PrepareGather(gather, request); }}});
  }
  KernelOr operator()(const prim::Scatter& scatter) const {
    return FirstOf({{kScatter, [&] { return PrepareScatter(scatter, request); }}});
  }
  KernelOr operator()(const prim::CumSum&) const {
    return FirstOf({{kCumSum, [&] { return PrepareCumSum(request); }}});
  }
  KernelOr operator()(const prim::TopK& top) const {
    return FirstOf({{kSort, [&] { return PrepareTopK(top, request); }}});
  }
  KernelOr operator()(const prim::Suppress&) const {
    return FirstOf({{kSuppress, [&] { return PrepareSuppress(request); }}});
  }
  KernelOr operator()(const prim::RandomBits&) const {
    return FirstOf({{kRandom, [&] { return PrepareRandomBits(request); }}});
  }
  KernelOr operator()(const prim::Special&) const {
    return FirstOf({{kSpecial, [&] { return PrepareSpecial(request); }}});
  }

  KernelOr operator()(const prim::Composite&) const {
    if (composites::IsRecurrent(request.primitive)) {
      return FirstOf({{kRecurrent, [&] { return PrepareRecurrent(request); }}});
    }
    if (composites::IsAttention(request.primitive)) {
      return FirstOf({{kAttention, [&] { return Generated(PrepareAttention); }}});
    }
    const auto backward = composites::Backward::Of(request.primitive);
    const auto rows = [&](const KernelRequest& each) { return PrepareRows(each, device); };
    if (!backward) return FirstOf({{kRows, [&] { return Generated(rows); }}});
    if (backward->name == composites::kPoolBackward) {
      return FirstOf({{kPool, [&] { return PreparePoolBackward(*backward, request); }}});
    }
    return FirstOf({{kCudnn, [&] { return PrepareCudnnConvBackward(*backward, request, cudnn); }}});
  }
  KernelOr operator()(const auto&) const {
    return Error(Reason::kUnsupported, "{} has no CUDA kernel", opserve::NameOf(request.primitive));
  }

  const KernelRequest& request;
  const Families& families;
  const CudaDevice& device;
  const Cudnn& cudnn;
  const Cublas& cublas;
  Generator& generator;
};

}  // namespace

KernelOr KernelLibrary::Prepare(const KernelRequest& request, const Families& families) const {
  const Chooser chooser{request, families, *device_, cudnn_, cublas_, generator_};
  return std::visit(chooser, request.primitive);
}

}  // namespace opserve::cuda
