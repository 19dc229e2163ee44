#include <atomic>

#include "client/lib/bridge.h"
#include "client/lib/handles.h"
#include "opserve/nn.h"

namespace opserve::client {

Tensor Initializer::Make(const TensorType& type) const {
  static std::atomic<uint64_t> next_seed = 1;
  Operand source = source_;
  if (auto* init = std::get_if<Init>(&source)) {
    init->type = type;
    init->seed = next_seed++;
  }
  const Tensor parameter = Scope::client().Upload(source, Scope::options());
  if (const TensorType given = parameter.Type(); given != type) {
    internal::Throw(given.shape == type.shape ? Reason::kDtypeMismatch : Reason::kShapeMismatch,
                    "the parameter must be {}, got {}", ToString(type), ToString(given));
  }
  return parameter;
}

void RequireStorable(const Tensor& tensor) {
  internal::RequireUnmapped(tensor, "become a layer's state");
  tensor.Wait(Scope::options());
}

}  // namespace opserve::client
