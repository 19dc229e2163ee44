#include "kernels/reference/backend.h"

#include "kernels/backend/custom_call.h"
#include "kernels/ir/recurrent_composite.h"
#include "kernels/reference/kernels.h"

namespace opserve::reference {
namespace {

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
    if (Is<prim::Composite>(request.primitive)) {
      return Error(Reason::kUnsupported, "the reference runs a composite's body");
    }
    return std::visit(
        [&](const auto& primitive) -> KernelOr {
          if constexpr (requires { reference::Prepare(primitive, request); }) {
            return reference::Prepare(primitive, request);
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
