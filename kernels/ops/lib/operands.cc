#include "kernels/ops/lib/operands.h"

#include <algorithm>

namespace opserve::onnx_ops {
namespace {

absl::StatusOr<Tensor> KnownVector(std::string_view name, Expr operand) {
  RETURN_IF_ERROR(CheckRank(name, operand.type(), 0, 1));
  if (operand.count() > kMaxKnownValues) {
    return Error(Reason::kLimitExceeded, "{} has {} values, and the fixed limit is {}", name,
                 operand.count(), kMaxKnownValues);
  }
  return operand.lowering().Known(operand.value());
}

// What force_fp16 does to a parameter.
bool IsNarrowing(const Program& program) {
  return format_as(program) == format_as(Program::Copy(DType::kFloat32, DType::kFloat16));
}

}  // namespace

absl::StatusOr<Dims> KnownInts(std::string_view name, Expr operand) {
  ASSIGN_OR_RETURN(const Tensor tensor, KnownVector(name, operand));
  return VisitDType(tensor.dtype(), [&]<typename T>(std::type_identity<T>) {
    return Dims(tensor.elements<T>().begin(), tensor.elements<T>().end());
  });
}

absl::StatusOr<std::vector<double>> KnownReals(std::string_view name, Expr operand) {
  ASSIGN_OR_RETURN(const Tensor tensor, KnownVector(name, operand));
  return tensor.ToValues();
}

absl::StatusOr<int64_t> KnownInt(std::string_view name, Expr operand) {
  RETURN_IF_ERROR(AsScalar(name, operand).status());
  ASSIGN_OR_RETURN(const Dims values, KnownInts(name, operand));
  return values[0];
}

absl::StatusOr<Dims> KnownShape(std::string_view name, Expr operand, DType dtype) {
  ASSIGN_OR_RETURN(Dims shape, KnownInts(name, operand));
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    return BadShape("{} must hold no negative value, got {}", name, shape);
  }
  const absl::Status valid = ValidateType({dtype, shape});
  if (!valid.ok()) return WithContext(valid, name);
  return shape;
}

std::optional<double> Literal(Expr operand) {
  const Node& node = operand.lowering().graph()[operand.value()];
  if (const auto* map = std::get_if<prim::Map>(&node.primitive);
      map != nullptr && IsNarrowing(map->program)) {
    const std::optional<double> wide = Literal(operand.Beside(node.inputs[0]));
    return wide ? std::optional<double>(static_cast<Float16>(*wide)) : std::nullopt;
  }
  const auto* constant = std::get_if<prim::Constant>(&node.primitive);
  if (constant == nullptr || operand.count() != 1) return std::nullopt;
  return constant->tensor.ToValues()[0];
}

absl::StatusOr<Expr> AsScalar(std::string_view name, Expr operand) {
  if (operand.count() == 1) return operand.Reshape({});
  return BadShape("{} must hold one value, got {}", name, operand.type());
}

absl::StatusOr<int> ResolveAxis(std::string_view name, int64_t axis, int rank) {
  if (axis >= -rank && axis < rank) return FromFront(axis, rank);
  return BadAttribute(name, "must be in [{}, {}), got {}", -rank, rank, axis);
}

absl::StatusOr<Dims> ResolveAxes(std::string_view name, Dims axes, int rank) {
  std::vector<bool> seen(rank);
  for (int64_t& axis : axes) {
    ASSIGN_OR_RETURN(axis, ResolveAxis(name, axis, rank));
    if (seen[axis]) return BadAttribute(name, "names axis {} twice", axis);
    seen[axis] = true;
  }
  return axes;
}

absl::StatusOr<Dims> CommonShape(std::span<const Expr> operands) {
  Dims shape;
  for (const Expr operand : operands) {
    std::optional<Dims> next = BroadcastShapes(shape, operand.shape());
    if (!next) {
      return BadShape("the shapes of the inputs do not broadcast: [{}] and [{}]",
                      fmt::join(shape, ","), fmt::join(operand.shape(), ","));
    }
    shape = *std::move(next);
  }
  return shape;
}

absl::Status CheckBroadcastsTo(std::string_view name, Expr operand, const Dims& shape) {
  if (BroadcastShapes(shape, operand.shape()) == shape) return absl::OkStatus();
  return BadShape("{} must broadcast to the shape [{}], got {}", name, fmt::join(shape, ","),
                  operand.type());
}

}  // namespace opserve::onnx_ops
