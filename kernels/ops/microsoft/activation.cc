#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/microsoft/families.h"

namespace opserve::ops::microsoft {

std::vector<OpDef> ActivationOps() {
  return {
      DefineUnary("onnx.microsoft.Gelu", FloatDTypes(), "X * (1 + erf(X / sqrt(2))) / 2.", Gelu),
  };
}

}  // namespace opserve::ops::microsoft
