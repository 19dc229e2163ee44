#include "kernels/ops/lib/operands.h"

#include <algorithm>

namespace opserve::ops {
namespace {

absl::StatusOr<Tensor> KnownVector(Lowering& lowering, std::string_view name, Expr operand) {
  RETURN_IF_ERROR(CheckRank(name, operand, 0, 1));
  if (operand.count() > kMaxKnownValues) {
    return Error(Reason::kLimitExceeded, "{} has {} values, and the fixed limit is {}", name,
                 operand.count(), kMaxKnownValues);
  }
  return lowering.Known(operand.value());
}

// What force_fp16 does to a parameter.
bool IsNarrowing(const Program& program) {
  const auto& steps = program.instructions;
  return steps.size() == 2 && steps[0].opcode == Opcode::kInput &&
         steps[0].dtype == DType::kFloat32 && steps[1].opcode == Opcode::kCast &&
         steps[1].dtype == DType::kFloat16;
}

}  // namespace

absl::StatusOr<Dims> KnownInts(Lowering& lowering, std::string_view name, Expr operand) {
  ASSIGN_OR_RETURN(const Tensor tensor, KnownVector(lowering, name, operand));
  return VisitDType(tensor.dtype(), [&]<typename T>(std::type_identity<T>) {
    return Dims(tensor.elements<T>().begin(), tensor.elements<T>().end());
  });
}

absl::StatusOr<std::vector<double>> KnownReals(Lowering& lowering, std::string_view name,
                                               Expr operand) {
  ASSIGN_OR_RETURN(const Tensor tensor, KnownVector(lowering, name, operand));
  return tensor.ToValues();
}

absl::StatusOr<int64_t> KnownInt(Lowering& lowering, std::string_view name, Expr operand) {
  RETURN_IF_ERROR(AsScalar(name, operand).status());
  ASSIGN_OR_RETURN(const Dims values, KnownInts(lowering, name, operand));
  return values[0];
}

absl::StatusOr<double> KnownReal(Lowering& lowering, std::string_view name, Expr operand) {
  RETURN_IF_ERROR(AsScalar(name, operand).status());
  ASSIGN_OR_RETURN(const std::vector<double> values, KnownReals(lowering, name, operand));
  return values[0];
}

absl::StatusOr<Dims> KnownShape(Lowering& lowering, std::string_view name, Expr operand,
                                DType dtype) {
  ASSIGN_OR_RETURN(Dims shape, KnownInts(lowering, name, operand));
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    return BadShape("{} must hold no negative value, got {}", name, shape);
  }
  const absl::Status valid = ValidateType({dtype, shape});
  if (!valid.ok()) return WithContext(valid, name);
  return shape;
}

std::optional<double> Literal(Expr operand) {
  const Node& node = operand.builder().graph()[operand.value()];
  if (const auto* map = std::get_if<prim::Map>(&node.primitive);
      map != nullptr && IsNarrowing(map->program)) {
    const std::optional<double> wide = Literal(operand.Wrap(node.inputs[0]));
    return wide ? std::optional<double>(static_cast<Float16>(*wide)) : std::nullopt;
  }
  const auto* constant = std::get_if<prim::Constant>(&node.primitive);
  if (constant == nullptr || operand.count() != 1 || IsComplex(operand.dtype()))
    return std::nullopt;
  return constant->tensor.ToValues()[0];
}

absl::StatusOr<Expr> AsScalar(std::string_view name, Expr operand) {
  if (operand.count() == 1) return operand.Reshape({});
  return BadShape("{} must hold one value, got {}", name, operand.type());
}

absl::Status CheckBroadcastsTo(std::string_view name, Expr operand, const Dims& shape) {
  if (BroadcastShapes(shape, operand.shape()) == shape) return absl::OkStatus();
  return BadShape("{} must broadcast to the shape [{}], got {}", name, fmt::join(shape, ","),
                  operand.type());
}

}  // namespace opserve::ops
