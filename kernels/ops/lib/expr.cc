#include "kernels/ops/lib/expr.h"

#include <algorithm>
#include <utility>

namespace opserve::ops {

Values ValuesOf(std::span<const Expr> exprs) {
  Values values(exprs.size());
  std::ranges::transform(exprs, values.begin(), &Expr::value);
  return values;
}

Expr Expr::Reshape(Dims shape) const { return Wrap(builder_->Reshape(value_, std::move(shape))); }

Expr Expr::Flat() const {
  const bool is_dynamic = std::ranges::count(current_type().shape, kDynamic) > 0;
  return Reshape({is_dynamic && !is_empty() ? kDynamic : count()});
}

Expr Expr::Squeeze(const Dims& axes) const {
  Dims kept;
  for (int axis = 0; axis < rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) kept.push_back(dim(axis));
  }
  return Reshape(std::move(kept));
}

Expr Expr::Broadcast(Dims shape) const {
  return Wrap(builder_->Broadcast(value_, std::move(shape)));
}

Expr Expr::Transpose(Dims permutation) const {
  return Wrap(builder_->Transpose(value_, std::move(permutation)));
}

Expr Expr::MoveAxis(int from, int to) const { return Wrap(builder_->MoveAxis(value_, from, to)); }

Expr Expr::Slice(int axis, int64_t start, int64_t size) const {
  return Wrap(builder_->Slice(value_, axis, start, size));
}

Expr Expr::AlongAxis(int axis, int rank) const {
  return Wrap(builder_->AlongAxis(value_, axis, rank));
}

Expr Expr::Gather(Expr indices, int axis) const {
  Dims result = shape();
  const Dims picked = indices.shape();
  result.insert(result.erase(result.begin() + axis), picked.begin(), picked.end());
  return Wrap(builder_->Gather(value_, indices.Flat().value_, axis)).Reshape(std::move(result));
}

Expr Expr::StridedSlice(int axis, int64_t start, int64_t step, int64_t count) const {
  if (step == 1 || count <= 1) return Slice(axis, start, count);
  if (step > 0) return Wrap(builder_->Slice(value_, axis, start, count, step));
  return Gather(Arange(*builder_, count) * step + start, axis);
}

Expr Expr::Pad(Dims before, Dims after) const {
  return Wrap(builder_->Pad(value_, std::move(before), std::move(after)));
}

Expr Expr::Cast(DType dtype) const { return Wrap(builder_->Cast(value_, dtype)); }

Expr Expr::Apply(Opcode opcode) const { return Wrap(builder_->Unary(opcode, value_)); }

Expr Expr::Apply(Opcode opcode, Expr other) const {
  return Wrap(builder_->Binary(opcode, value_, other.value_));
}

Expr Expr::Reduce(prim::Reduction reduction, Dims axes) const {
  return Wrap(builder_->Reduce(reduction, value_, std::move(axes)));
}

Expr Emit(Primitive primitive, std::initializer_list<Expr> inputs, TensorType type) {
  const Expr first = *inputs.begin();
  return first.Wrap(first.builder().Add(std::move(primitive), ValuesOf(inputs), std::move(type)));
}

Expr Composed(std::string_view name, const Dims& attributes, const Exprs& inputs,
              const TensorType& type, std::function<Expr(const Exprs&)> body) {
  const auto suits_kernels = [](const TensorType& operand) {
    return !IsComplex(operand.dtype) &&
           std::ranges::all_of(operand.shape, [](int64_t size) { return size > 0; });
  };
  if (!suits_kernels(type) || !std::ranges::all_of(inputs, suits_kernels, &Expr::type))
    return body(inputs);
  prim::Composite composite{std::string(name), {attributes.begin(), attributes.end()}};
  composite.body = [body = std::move(body)](Builder& builder, std::span<const Value> values) {
    Exprs operands;
    for (const Value value : values) operands.emplace_back(builder, value);
    return Values{body(operands).value()};
  };
  return inputs[0].Wrap(inputs[0].builder().Add(std::move(composite), ValuesOf(inputs), type));
}

Expr AsNumber(Expr x) { return x.dtype() == DType::kBool ? x.Cast(DType::kUint8) : x; }

Expr Where(Expr mask, Expr chosen, Expr otherwise) {
  return chosen.Wrap(chosen.builder().Select(mask.value(), chosen.value(), otherwise.value()));
}

Expr Concat(std::span<const Expr> parts, int axis) {
  return parts[0].Wrap(parts[0].builder().Concat(ValuesOf(parts), axis));
}

Exprs Split(Expr x, int axis, const Dims& sizes) {
  Exprs parts;
  parts.reserve(sizes.size());
  for (int64_t start = 0; const int64_t size : sizes) {
    parts.push_back(x.Slice(axis, std::exchange(start, start + size), size));
  }
  return parts;
}

// The primitive's integers are signed, which gives the same bits.
Expr MatMul(Expr a, Expr b) {
  const DType dtype = a.dtype() == DType::kUint32   ? DType::kInt32
                      : a.dtype() == DType::kUint64 ? DType::kInt64
                                                    : a.dtype();
  const Expr left = a.Cast(dtype), right = b.Cast(dtype);
  return a.Wrap(a.builder().MatMul(left.value(), right.value())).Cast(a.dtype());
}

Expr Ranking(Expr x, int64_t count, bool largest) {
  return Emit(prim::TopK{largest}, {x}, x.type().WithDType(DType::kInt64).WithDim(-1, count));
}

Expr Full(Builder& builder, const TensorType& type, double value) {
  return {builder, builder.Full(type, value)};
}

Expr Vector(Builder& builder, DType dtype, std::span<const double> values) {
  return {builder, builder.Constant({dtype, {std::ssize(values)}}, values)};
}

Expr Ints(Builder& builder, const Dims& values) {
  Tensor tensor = Tensor::Allocate({DType::kInt64, {std::ssize(values)}}).value();
  std::ranges::copy(values, tensor.elements<int64_t>().begin());
  return {builder, builder.Constant(std::move(tensor))};
}

Expr Arange(Builder& builder, int64_t count, DType dtype) {
  constexpr int64_t kRow = 4096;
  if (count <= kRow) return Ints(builder, Iota(static_cast<int>(count))).Cast(dtype);
  // A sum of two exact floats rounds as the cast of the whole number would.
  const DType terms = dtype == DType::kFloat32 && count < kRow << 24 ? dtype : DType::kInt64;
  const Expr starts = Arange(builder, (count - 1) / kRow + 1, terms) * kRow;
  return (starts.AlongAxis(0, 2) + Arange(builder, kRow, terms))
      .Cast(dtype)
      .Flat()
      .Slice(0, 0, count);
}

}  // namespace opserve::ops
