// Arithmetic on the values of a graph, so that an op reads like its formula.
#pragma once

#include <absl/container/inlined_vector.h>

#include <initializer_list>
#include <span>

#include "kernels/ir/builder.h"

namespace opserve::ops {

// A value, and the graph that it belongs to. As with Builder, arguments are trusted, axes are not
// negative, and operands share a dtype and broadcast.
class Expr {
 public:
  Expr(Builder& builder, Value value) : builder_(&builder), value_(value) {}

  Builder& builder() const { return *builder_; }
  Value value() const { return value_; }
  // Another value of the same graph.
  Expr Wrap(Value other) const { return {*builder_, other}; }

  // These two are copies, because adding a node moves the others.
  TensorType type() const { return current_type(); }
  Dims shape() const { return current_type().shape; }
  DType dtype() const { return current_type().dtype; }
  int rank() const { return current_type().rank(); }
  // A negative axis counts from the end.
  int64_t dim(int64_t axis) const { return current_type().dim(axis); }
  // For static sizes.
  int64_t count() const { return current_type().element_count(); }
  bool is_empty() const { return std::ranges::count(current_type().shape, 0) > 0; }

  // A constant of this dtype, which must be able to hold it.
  Expr Scalar(double number) const { return Wrap(builder_->Scalar(dtype(), number)); }

  Expr Reshape(Dims shape) const;
  Expr Flat() const;
  // Removes these axes, which have size 1.
  Expr Squeeze(const Dims& axes) const;
  Expr Broadcast(Dims shape) const;
  Expr Transpose(Dims permutation) const;
  Expr MoveAxis(int from, int to) const;
  Expr Slice(int axis, int64_t start, int64_t size) const;
  // For a vector: it then broadcasts along `axis` of a tensor of `rank`.
  Expr AlongAxis(int axis, int rank) const;
  // The axes of `indices` replace `axis`, which is not empty unless they are.
  Expr Gather(Expr indices, int axis) const;

  // `count` elements along `axis`, from `start` on. The step may be negative.
  Expr StridedSlice(int axis, int64_t start, int64_t step, int64_t count) const;

  // With zeros.
  Expr Pad(Dims before, Dims after) const;

  Expr Cast(DType dtype) const;
  // In float32 if it is a 16-bit float, for work of several steps that should round once.
  Expr Widen() const { return Cast(AccumulatorOf(dtype())); }
  Expr Apply(Opcode opcode) const;
  Expr Apply(Opcode opcode, Expr other) const;
  Expr Apply(Opcode opcode, double other) const { return Apply(opcode, Scalar(other)); }
  // Keeps the axes, with size 1.
  Expr Reduce(prim::Reduction reduction, Dims axes) const;

 private:
  const TensorType& current_type() const { return builder_->graph()[value_].type; }

  Builder* builder_;
  Value value_;
};

using Exprs = absl::InlinedVector<Expr, 4>;

Values ValuesOf(std::span<const Expr> exprs);

// A node of a primitive that has no function here. There is at least one input.
Expr Emit(Primitive primitive, std::initializer_list<Expr> inputs, TensorType type);

// A prim::Composite of one result, or just its body where a tensor is empty, complex or not static.
Expr Composed(std::string_view name, const Dims& attributes, const Exprs& inputs,
              const TensorType& type, std::function<Expr(const Exprs&)> body);

// A number beside an Expr takes its dtype.
template <typename A, typename B>
concept Operands = std::is_same_v<A, Expr> || std::is_same_v<B, Expr>;

template <typename A, typename B>
Expr Apply(Opcode opcode, A a, B b) {
  if constexpr (std::is_same_v<A, Expr>) {
    return a.Apply(opcode, b);
  } else {
    return b.Scalar(a).Apply(opcode, b);
  }
}

// clang-format off
template <typename A, Operands<A> B> Expr operator+(A a, B b) { return Apply(Opcode::kAdd, a, b); }
template <typename A, Operands<A> B> Expr operator-(A a, B b) { return Apply(Opcode::kSub, a, b); }
template <typename A, Operands<A> B> Expr operator*(A a, B b) { return Apply(Opcode::kMul, a, b); }
template <typename A, Operands<A> B> Expr operator/(A a, B b) { return Apply(Opcode::kDiv, a, b); }
template <typename A, Operands<A> B> Expr Max(A a, B b) { return Apply(Opcode::kMaximum, a, b); }
template <typename A, Operands<A> B> Expr Min(A a, B b) { return Apply(Opcode::kMinimum, a, b); }

// Masks: 1 or 0, in the operands' dtype.
template <typename A, Operands<A> B> Expr Equal(A a, B b) { return Apply(Opcode::kEqual, a, b); }
template <typename A, Operands<A> B> Expr Less(A a, B b) { return Apply(Opcode::kLess, a, b); }
template <typename A, Operands<A> B> Expr AtMost(A a, B b) { return Apply(Opcode::kLessEqual, a, b); }
// clang-format on

template <typename Low, typename High>
Expr Clamp(Expr x, Low low, High high) {
  return Min(Max(x, low), high);
}

inline Expr operator-(Expr x) { return x.Apply(Opcode::kNeg); }
inline Expr Not(Expr mask) { return Equal(mask, 0); }
inline Expr IsNaN(Expr x) { return Not(Equal(x, x)); }
inline Expr Ceil(Expr x) { return -(-x).Apply(Opcode::kFloor); }

// As uint8 if it is bool, which takes no arithmetic.
Expr AsNumber(Expr x);

// Exact, whatever the operand that is not chosen holds. The mask is 1 or 0, in any dtype.
Expr Where(Expr mask, Expr chosen, Expr otherwise);

Expr Concat(std::span<const Expr> parts, int axis);
// Consecutive parts of an axis.
Exprs Split(Expr x, int axis, const Dims& sizes);
// Of stacks of matrices, whose leading axes broadcast.
Expr MatMul(Expr a, Expr b);
// The positions on the last axis of its `count` most extreme numbers, as prim::TopK gives them.
Expr Ranking(Expr x, int64_t count, bool largest);

// One number in every element, which takes no memory.
Expr Full(Builder& builder, const TensorType& type, double value);
Expr Vector(Builder& builder, DType dtype, std::span<const double> values);
// An int64 vector.
Expr Ints(Builder& builder, const Dims& values);

// The vector 0, 1, ..., count - 1. Compiling it takes no memory in proportion.
Expr Arange(Builder& builder, int64_t count, DType dtype = DType::kInt64);

}  // namespace opserve::ops
