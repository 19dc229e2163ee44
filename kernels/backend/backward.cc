#include "kernels/backend/backward.h"

namespace opserve {

KernelRequest ForwardOf(const composites::Backward& backward, const KernelRequest& request) {
  KernelRequest forward{.primitive = prim::Conv{backward.window, backward.groups},
                        .inputs = {request.output},
                        .output = request.inputs[0],
                        .allow_tf32 = request.allow_tf32,
                        .allow_winograd = request.allow_winograd};
  if (backward.name == composites::kPoolBackward) {
    forward.primitive = prim::Pool{backward.pooling, backward.window, backward.divisor};
  } else {
    const bool is_of_x = backward.name == composites::kConvBackwardData;
    forward.inputs.insert(forward.inputs.begin() + (is_of_x ? 1 : 0), request.inputs[1]);
  }
  forward.is_constant.resize(forward.inputs.size());
  return forward;
}

}  // namespace opserve
