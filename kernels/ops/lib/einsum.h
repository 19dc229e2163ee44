// Einstein summation.
#pragma once

#include <span>
#include <string_view>

#include "kernels/ops/attributes.h"
#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

// The rule of an attribute that holds any text, which Einsum then reads.
struct Equation {
  AttrType Type() const { return OrAlso(OneOf{{"ij,jk->ik"}}.Type(), "any other equation"); }
  std::optional<std::string> Parse(const Attr& attr) const {
    const auto* text = std::get_if<std::string>(&attr.value);
    return text != nullptr ? std::optional(*text) : std::nullopt;
  }
};

// `equation` is as in NumPy, such as "...ij,jk->...ik". The operands share a dtype that MatMul
// takes, and are multiplied from left to right.
absl::StatusOr<Expr> Einsum(std::string_view equation, std::span<const Expr> operands);

}  // namespace opserve::ops
