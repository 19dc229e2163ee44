#include "kernels/plugin/kernel_set.h"

#include <atomic>
#include <memory>

#include "kernels/backend/custom_call.h"
#include "kernels/core/kernel_labels.h"
#include "kernels/plugin/checked_run.h"

namespace opserve::plugin {
namespace {

DLDeviceType DeviceTypeOf(const PluginKernel& kernel) {
  return kernel.functions->backend == OPSERVE_CUDA ? kDLCUDA : kDLCPU;
}

// The scratch bytes that the kernel wants, or kUnsupported.
absl::StatusOr<int64_t> Offer(const PluginKernel& kernel, const Call& call) {
  if (call.output_count() > kernel.max_outputs()) {
    return Error(Reason::kUnsupported, "{} cannot write {} outputs", kernel.label,
                 call.output_count());
  }
  const auto accept = kernel.functions->accept;
  int64_t bytes = 0;
  if (accept == nullptr) return bytes;
  const Complaint complaint = call.PassTo(*kernel.crash_site, {{DeviceTypeOf(kernel), 0}},
                                          [&](const OpserveCall* c) { return accept(c, &bytes); });
  if (complaint) return Error(Reason::kUnsupported, "{} says {:?}", kernel.label, *complaint);
  if (const absl::Status fits = ValidateType({DType::kUint8, {bytes}}); !fits.ok()) {
    return Error(Reason::kInternal, "{} asks for {} bytes of scratch", kernel.label, bytes);
  }
  return bytes;
}

class PreparedKernel final : public Kernel {
 public:
  PreparedKernel(KernelSpec spec, std::vector<Layout> extra_outputs, PluginKernel kernel,
                 std::shared_ptr<const Call> call, const CustomCall::Site& site)
      : Kernel(std::move(spec)),
        extra_outputs_(std::move(extra_outputs)),
        kernel_(std::move(kernel)),
        call_(std::move(call)),
        site_(site) {}

  absl::Status Run(const KernelArgs& args, Stream& stream) const override {
    void* handle = nullptr;
    if (site_.use_stream != nullptr) {
      ASSIGN_OR_RETURN(handle, site_.use_stream(stream));
    }
    const DLDevice device{DeviceTypeOf(kernel_), site_.device};
    const auto run = [&](const KernelArgs& actual) {
      return call_->PassTo(*kernel_.crash_site, {device, &actual, handle}, kernel_.functions->run);
    };
    const bool checks = device.device_type == kDLCPU && !has_run_well_;
    if (const Complaint complaint =
            checks ? RunChecked(spec(), extra_outputs_, args, run) : run(args)) {
      return Error(Reason::kInternal, "{} failed: {:?}", kernel_.label, *complaint);
    }
    has_run_well_ = true;
    return absl::OkStatus();
  }

 private:
  const std::vector<Layout> extra_outputs_;
  const PluginKernel kernel_;
  const std::shared_ptr<const Call> call_;
  const CustomCall::Site site_;
  // Tests see a plan's first run, and later ones should take only the kernel's own time.
  mutable std::atomic<bool> has_run_well_ = false;
};

class BoundCall final : public CustomCall {
 public:
  BoundCall(KernelSet kernels, std::shared_ptr<const Call> call)
      : kernels_(std::move(kernels)), call_(std::move(call)) {}

  KernelOr Prepare(const KernelRequest& request, const Site& site) const override {
    auto found = kernels_.by_backend.find(site.backend);
    // The reference is the last resort, so it runs whatever the host can.
    const bool borrows = found == kernels_.by_backend.end() && site.backend == "reference";
    if (borrows) found = kernels_.by_backend.find("cpu");
    if (found == kernels_.by_backend.end()) {
      return Error(Reason::kUnsupported, "no plugin has a {} kernel for it", site.backend);
    }
    const PluginKernel& kernel = found->second;
    KernelSpec spec = KernelSpec::RowMajor(kernel.label, request);
    if (borrows) spec.name += kBorrowedSuffix;
    for (InputSpec& input : spec.inputs) input.alignment = Device::kAlignment;
    ASSIGN_OR_RETURN(spec.scratch_bytes, Offer(kernel, *call_));
    return std::make_unique<PreparedKernel>(std::move(spec), request.extra_outputs, kernel, call_,
                                            site);
  }

 private:
  const KernelSet kernels_;
  const std::shared_ptr<const Call> call_;
};

}  // namespace

bool KernelSet::Accepts(std::string_view backend, const Call& call) const {
  const auto found = by_backend.find(backend);
  return found != by_backend.end() &&
         !HasReason(Offer(found->second, call).status(), Reason::kUnsupported);
}

Values KernelSet::Lower(Builder& builder, std::span<const Value> inputs, const Attrs& attrs,
                        const Types& outputs) const {
  const auto call = std::make_shared<const Call>(attrs, TypesOf(builder, inputs), outputs);
  // The runtime passes no empty tensor to a kernel, so a scalar gives each its address.
  Values operands;
  for (const Value input : inputs) {
    const TensorType type = builder.type(input);
    operands.push_back(type.element_count() > 0 ? input : builder.Scalar(type.dtype, 0));
  }
  return builder.AddMany(
      prim::Custom{op, call->Signature(), std::make_shared<BoundCall>(*this, call)},
      std::move(operands), outputs);
}

std::vector<TensorType> TypesOf(const Builder& builder, std::span<const Value> values) {
  std::vector<TensorType> types;
  types.reserve(values.size());
  for (const Value value : values) types.push_back(builder.type(value));
  return types;
}

}  // namespace opserve::plugin
