#include "kernels/reference/backend.h"

#include "kernels/backend/custom_call.h"
#include "kernels/backend/widening.h"
#include "kernels/ir/composites.h"
#include "kernels/ir/recurrent_composite.h"
#include "kernels/reference/kernels.h"

namespace opserve::reference {
namespace {

// Makes a product round its operands wherever the request lets it. They are float64 by then.
std::unique_ptr<Kernel> WithRoundedOperands(std::unique_ptr<Kernel> product,
                                            const KernelRequest& request) {
  const std::array dtypes = {OperandDTypeOf(request, 0), OperandDTypeOf(request, 1)};
  if (dtypes == std::array{request.inputs[0].dtype, request.inputs[1].dtype}) return product;
  KernelSpec spec = product->spec();
  spec.scratch_bytes = spec.inputs[0].layout.byte_size() + spec.inputs[1].layout.byte_size();
  return MakeKernel(std::move(spec), [dtypes, product = std::shared_ptr(std::move(product))](
                                         const KernelArgs& args, Stream& stream) {
    std::vector<const std::byte*> inputs(args.inputs.begin(), args.inputs.end());
    auto* rounded = reinterpret_cast<double*>(args.scratch);
    for (const int i : {0, 1}) {
      const std::span values(args.input<double>(i),
                             product->spec().inputs[i].layout.element_count());
      inputs[i] = reinterpret_cast<const std::byte*>(rounded);
      VisitDType(dtypes[i], [&]<typename T>(std::type_identity<T>) {
        for (const double value : values) *rounded++ = static_cast<double>(static_cast<T>(value));
      });
    }
    return product->Run({inputs, args.output}, stream);
  });
}

class ReferenceBackend final : public Backend {
 public:
  ReferenceBackend(Device& host, int slot_count) : host_(host), slot_count_(slot_count) {}

  std::string_view name() const override { return "reference"; }
  std::string description() const override { return "plain loops with float64 sums"; }
  Device& device() const override { return host_; }
  int slot_count() const override { return slot_count_; }

  KernelOr Prepare(const KernelRequest& request) const override {
    if (const auto* custom = std::get_if<prim::Custom>(&request.primitive)) {
      return custom->call->Prepare(request, {name()});
    }
    if (composites::IsRecurrent(request.primitive)) return PrepareRecurrent(request);
    if (composites::IsNamed(request.primitive, composites::kScan)) return PrepareScan(request);
    if (Is<prim::Composite>(request.primitive)) {
      return Error(Reason::kUnsupported, "the reference runs a composite's body");
    }
    return std::visit(
        [&](const auto& primitive) -> KernelOr {
          if constexpr (requires { reference::Prepare(primitive, request); }) {
            std::unique_ptr<Kernel> kernel = reference::Prepare(primitive, request);
            if (!Is<prim::Conv, prim::MatMul>(request.primitive)) return kernel;
            return WithRoundedOperands(std::move(kernel), request);
          } else {
            return Error(Reason::kInternal, "{} needs no kernel", NameOf(request.primitive));
          }
        },
        request.primitive);
  }

 private:
  Device& host_;
  int slot_count_;
};

}  // namespace

KernelSpec Widened(const KernelRequest& request, DType dtype) {
  KernelSpec spec = KernelSpec::RowMajor("loops", request);
  for (InputSpec& input : spec.inputs) input.layout.dtype = dtype;
  spec.output.dtype = dtype;
  return spec;
}

std::unique_ptr<Backend> CreateBackend(Device& host, int slot_count) {
  return std::make_unique<ReferenceBackend>(host, slot_count);
}

}  // namespace opserve::reference
