#include "kernels/ops/lib/expr.h"

#include <algorithm>

namespace opserve::onnx_ops {

Expr Expr::Reshape(Dims shape) const {
  return Beside(lowering_->Reshape(value_, std::move(shape)));
}

Expr Expr::Broadcast(Dims shape) const {
  return Beside(lowering_->Broadcast(value_, std::move(shape)));
}

Expr Expr::Transpose(Dims permutation) const {
  return Beside(lowering_->Transpose(value_, std::move(permutation)));
}

Expr Expr::MoveAxis(int from, int to) const {
  return Beside(lowering_->MoveAxis(value_, from, to));
}

Expr Expr::Slice(int axis, int64_t start, int64_t size) const {
  return Beside(lowering_->Slice(value_, axis, start, size));
}

Expr Expr::AlongAxis(int axis, int rank) const {
  return Beside(lowering_->AlongAxis(value_, axis, rank));
}

Expr Expr::Gather(Expr indices, int axis) const {
  Dims result = shape();
  const Dims picked = indices.shape();
  result.insert(result.erase(result.begin() + axis), picked.begin(), picked.end());
  return Beside(lowering_->Gather(value_, indices.Flat().value_, axis)).Reshape(std::move(result));
}

Expr Expr::Every(int axis, int64_t start, int64_t step, int64_t count) const {
  if (step == 1 || count <= 1) return Slice(axis, start, count);
  return Gather(Arange(*lowering_, count) * step + start, axis);
}

Expr Expr::Cast(DType dtype) const { return Beside(lowering_->Cast(value_, dtype)); }

Expr Expr::Apply(Opcode opcode) const { return Beside(lowering_->Unary(opcode, value_)); }

Expr Expr::Apply(Opcode opcode, Expr other) const {
  return Beside(lowering_->Binary(opcode, value_, other.value_));
}

Expr Expr::Reduce(prim::Reduction reduction, Dims axes) const {
  return Beside(lowering_->Reduce(reduction, value_, std::move(axes)));
}

Expr AsNumber(Expr x) { return x.dtype() == DType::kBool ? x.Cast(DType::kUint8) : x; }

Expr Where(Expr mask, Expr chosen, Expr otherwise) {
  const DType dtype = chosen.dtype();
  chosen = AsNumber(chosen);
  mask = mask.Cast(chosen.dtype());
  const Expr kept = chosen.Apply(Opcode::kKeep, mask);
  return (kept + AsNumber(otherwise).Apply(Opcode::kKeep, Not(mask))).Cast(dtype);
}

Expr Concat(std::span<const Expr> parts, int axis) {
  Values values(parts.size());
  std::ranges::transform(parts, values.begin(), &Expr::value);
  return parts[0].Beside(parts[0].lowering().Concat(std::move(values), axis));
}

Expr MatMul(Expr a, Expr b) { return a.Beside(a.lowering().MatMul(a.value(), b.value())); }

Expr Ranking(Expr x, int64_t count, bool largest) {
  const TensorType type = x.type().WithDType(DType::kInt64).WithDim(-1, count);
  return x.Beside(x.lowering().Add(prim::TopK{largest}, {x.value()}, type));
}

Expr Ints(Lowering& lowering, const Dims& values) {
  Tensor tensor = Tensor::Allocate({DType::kInt64, {std::ssize(values)}}).value();
  std::ranges::copy(values, tensor.elements<int64_t>().begin());
  return {lowering, lowering.Constant(std::move(tensor))};
}

Expr Arange(Lowering& lowering, int64_t count) {
  constexpr int64_t kRow = 4096;
  if (count <= kRow) return Ints(lowering, Iota(static_cast<int>(count)));
  const Expr starts = Arange(lowering, (count - 1) / kRow + 1) * kRow;
  return (starts.AlongAxis(0, 2) + Arange(lowering, kRow)).Flat().Slice(0, 0, count);
}

}  // namespace opserve::onnx_ops
