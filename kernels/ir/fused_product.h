// The composite for a Conv or a MatMul and the Map that reads it, its tail, which a kernel runs
// while the sums are in cache. No op lowers to it: a pass finds it among the primitives.
//
// The inputs are the product's, and then the tail's other than the sums. The sums are a matrix,
// with a column for each channel of a Conv. An operand of the tail varies along all its rows or
// none.
#pragma once

#include <optional>

#include "kernels/ir/builder.h"

namespace opserve::composites {

bool IsFusedProduct(const Primitive& primitive);
bool IsFusedConv(const Primitive& primitive);

struct FusedProduct {
  // Nothing unless IsFusedProduct.
  static std::optional<FusedProduct> Of(const Primitive& primitive);
  prim::Composite ToComposite() const;

  size_t product_input_count() const;
  DType sums_dtype() const;
  int column_axis(int rank) const { return Is<prim::Conv>(product) ? 1 : rank - 1; }
  // The first part of the body.
  Value Sums(Builder& builder, std::span<const Value> inputs) const;

  Primitive product;
  Program tail;  // Its input 0 is the sums.
};

}  // namespace opserve::composites
