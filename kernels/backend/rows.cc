#include "kernels/backend/rows.h"

#include <algorithm>

#include "kernels/ir/composites.h"

namespace opserve {
namespace {

using Function = RowProblem::Function;

std::optional<Function> FunctionNamed(std::string_view name) {
  if (name == composites::kSoftmax) return Function::kSoftmax;
  if (name == composites::kLogSoftmax) return Function::kLogSoftmax;
  if (name == composites::kLayerNorm) return Function::kLayerNorm;
  if (name == composites::kRmsNorm) return Function::kRmsNorm;
  if (name == composites::kRowStatistics) return Function::kStatistics;
  return std::nullopt;
}

}  // namespace

absl::StatusOr<RowProblem> RowProblemOf(const KernelRequest& request) {
  const auto& composite = std::get<prim::Composite>(request.primitive);
  const std::optional<Function> function = FunctionNamed(composite.name);
  if (!function) return Error(Reason::kUnsupported, "no kernel for {}", composite.name);
  const Layout& x = request.inputs[0];
  if (AccumulatorOf(x.dtype) != DType::kFloat32) {
    return Error(Reason::kUnsupported, "row kernels compute in float32, and x is {}", x.dtype);
  }
  const int axis = x.rank() + static_cast<int>(composite.attributes[0]);
  RowProblem problem{.function = *function, .dtype = x.dtype, .rows = 1, .size = 1};
  for (int i = 0; i < x.rank(); ++i) (i < axis ? problem.rows : problem.size) *= x.dim(i);
  if (problem.rows == 0 || problem.size == 0) return Error(Reason::kUnsupported, "x is empty");
  if (!problem.is_norm()) {
    if (problem.size == x.dim(axis)) return problem;
    return Error(Reason::kUnsupported, "axis {} of {} is not the innermost", axis, x);
  }
  const auto is_like_a_row = [&](const Layout& vector) {
    return vector.dtype == x.dtype && vector.element_count() == problem.size;
  };
  if (!std::ranges::all_of(std::span(request.inputs).subspan(1), is_like_a_row)) {
    return Error(Reason::kUnsupported, "the scale or the bias differs from a row of {}", x);
  }
  problem.epsilon = static_cast<float>(composite.attributes[1]);
  return problem;
}

RowOperands RowOperandsOf(const KernelArgs& args) {
  RowOperands operands{.x = args.inputs[0], .y = args.output};
  if (args.inputs.size() > 1) operands.scale = args.inputs[1];
  if (args.inputs.size() > 2) operands.bias = args.inputs[2];
  if (!args.extra_outputs.empty()) {
    operands.mean = reinterpret_cast<float*>(args.extra_outputs[0]);
    operands.inverse_deviation = reinterpret_cast<float*>(args.extra_outputs[1]);
  }
  return operands;
}

}  // namespace opserve
