// Arithmetic on the values of a graph, so that an op reads like its formula.
#pragma once

#include <span>
#include <vector>

#include "kernels/ops/op.h"

namespace opserve::onnx_ops {

// A value, and the graph that it belongs to. As with Builder, arguments are trusted, axes are not
// negative, and operands share a dtype and broadcast.
class Expr {
 public:
  Expr(Lowering& lowering, Value value) : lowering_(&lowering), value_(value) {}

  Lowering& lowering() const { return *lowering_; }
  Value value() const { return value_; }
  // Another value of the same graph.
  Expr Beside(Value other) const { return {*lowering_, other}; }

  TensorType type() const { return lowering_->type(value_); }
  DType dtype() const { return type().dtype; }
  Dims shape() const { return type().shape; }
  int rank() const { return type().rank(); }
  // A negative axis counts from the end.
  int64_t dim(int64_t axis) const { return type().dim(axis); }
  int64_t count() const { return type().element_count(); }

  // A constant of this dtype, which must be able to hold it.
  Expr Scalar(double number) const { return Beside(lowering_->Scalar(dtype(), number)); }

  Expr Reshape(Dims shape) const;
  Expr Flat() const { return Reshape({count()}); }
  Expr Broadcast(Dims shape) const;
  Expr Transpose(Dims permutation) const;
  Expr MoveAxis(int from, int to) const;
  Expr Slice(int axis, int64_t start, int64_t size) const;
  // For a vector: it then broadcasts along `axis` of a tensor of `rank`.
  Expr AlongAxis(int axis, int rank) const;
  // The axes of `indices` replace `axis`, which is not empty unless they are.
  Expr Gather(Expr indices, int axis) const;

  // `count` elements along `axis`, from `start` on. The step may be negative.
  Expr Every(int axis, int64_t start, int64_t step, int64_t count) const;

  Expr Cast(DType dtype) const;
  // In float32 if it is a 16-bit float, for work of several steps that should round once.
  Expr Widen() const { return Cast(AccumulatorOf(dtype())); }
  Expr Apply(Opcode opcode) const;
  Expr Apply(Opcode opcode, Expr other) const;
  Expr Apply(Opcode opcode, double other) const { return Apply(opcode, Scalar(other)); }
  // Keeps the axes, with size 1.
  Expr Reduce(prim::Reduction reduction, Dims axes) const;

 private:
  Lowering* lowering_;
  Value value_;
};

using Exprs = std::vector<Expr>;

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

inline Expr operator-(Expr x) { return x.Apply(Opcode::kNeg); }
inline Expr Not(Expr mask) { return Equal(mask, 0); }
inline Expr IsNaN(Expr x) { return Not(Equal(x, x)); }
inline Expr Ceil(Expr x) { return -(-x).Apply(Opcode::kFloor); }

// As uint8 if it is bool, which takes no arithmetic.
Expr AsNumber(Expr x);

// Exact, whatever the operand that is not chosen holds. The mask is 1 or 0, in any dtype.
Expr Where(Expr mask, Expr chosen, Expr otherwise);

Expr Concat(std::span<const Expr> parts, int axis);
Expr MatMul(Expr a, Expr b);
// The positions on the last axis of its `count` most extreme numbers, as prim::TopK gives them.
Expr Ranking(Expr x, int64_t count, bool largest);

// An int64 vector.
Expr Ints(Lowering& lowering, const Dims& values);

// The int64 vector 0, 1, ..., count - 1. Compiling it takes no memory in proportion.
Expr Arange(Lowering& lowering, int64_t count);

}  // namespace opserve::onnx_ops
