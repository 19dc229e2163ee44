#include "kernels/backend/backend.h"

namespace opserve {

KernelSpec KernelSpec::AsOffered(std::string name, const KernelRequest& request) {
  KernelSpec spec{.name = std::move(name), .output = request.output};
  spec.inputs.reserve(request.inputs.size());
  for (const Layout& input : request.inputs) spec.inputs.push_back({input});
  return spec;
}

KernelSpec KernelSpec::RowMajor(std::string name, const KernelRequest& request) {
  KernelSpec spec{.name = std::move(name), .output = Layout::RowMajor(request.output)};
  spec.inputs.reserve(request.inputs.size());
  for (const Layout& input : request.inputs) spec.inputs.push_back({Layout::RowMajor(input)});
  return spec;
}

std::unique_ptr<Kernel> MakeKernel(KernelSpec spec,
                                   std::function<absl::Status(const KernelArgs&, Stream&)> run) {
  class CallableKernel final : public Kernel {
   public:
    CallableKernel(KernelSpec spec, decltype(run) run)
        : Kernel(std::move(spec)), run_(std::move(run)) {}
    absl::Status Run(const KernelArgs& args, Stream& stream) const override {
      return run_(args, stream);
    }

   private:
    decltype(run) run_;
  };
  return std::make_unique<CallableKernel>(std::move(spec), std::move(run));
}

}  // namespace opserve
