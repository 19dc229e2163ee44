#include "kernels/ir/fused_product.h"

#include <algorithm>

#include "kernels/ir/attributes.h"

namespace opserve::composites {
namespace {

// A name goes on with all that is fused, for people: "Fused Conv+Cast+Mul".
constexpr std::string_view kPrefix = "Fused ", kConvPrefix = "Fused Conv";

bool NameStartsWith(const Primitive& primitive, std::string_view prefix) {
  const auto* composite = std::get_if<prim::Composite>(&primitive);
  return composite != nullptr && composite->name.starts_with(prefix);
}

void ForEachAttribute(FusedProduct& fused, const auto& visit) {
  if (auto* conv = std::get_if<prim::Conv>(&fused.product)) {
    auto& [size, stride, dilation, pad_before, pad_after] = conv->window;
    for (Dims* list : {&size, &stride, &dilation, &pad_before, &pad_after}) VisitDims(*list, visit);
    visit(conv->groups);
  }
  auto& [bias, residual, activation] = *EpilogueOf(fused.product);
  visit(bias);
  visit(residual);
  VisitProgram(activation, visit);
  VisitProgram(fused.tail, visit);
}

}  // namespace

bool IsFusedProduct(const Primitive& primitive) { return NameStartsWith(primitive, kPrefix); }
bool IsFusedConv(const Primitive& primitive) { return NameStartsWith(primitive, kConvPrefix); }

std::optional<FusedProduct> FusedProduct::Of(const Primitive& primitive) {
  if (!IsFusedProduct(primitive)) return std::nullopt;
  FusedProduct fused{.product = Primitive(std::in_place_type<prim::MatMul>)};
  if (IsFusedConv(primitive)) fused.product.emplace<prim::Conv>();
  const double* next = std::get<prim::Composite>(primitive).attributes.data();
  ForEachAttribute(fused, ReaderFrom(next));
  return fused;
}

prim::Composite FusedProduct::ToComposite() const {
  prim::Composite composite{.name = std::string(kPrefix) + NameOf(product)};
  for (const std::string_view name : tail.OperationNames()) composite.name.append("+").append(name);
  FusedProduct fused = *this;
  ForEachAttribute(fused, WriterTo(composite));
  composite.body = [fused = std::move(fused)](Builder& builder, std::span<const Value> inputs) {
    Values operands = {fused.Sums(builder, inputs)};
    std::ranges::copy(inputs.subspan(fused.product_input_count()), std::back_inserter(operands));
    return Values{builder.Map(fused.tail, std::move(operands))};
  };
  return composite;
}

size_t FusedProduct::product_input_count() const {
  const Epilogue& epilogue = *EpilogueOf(product);
  return 2 + size_t{epilogue.bias} + size_t{epilogue.residual};
}

DType FusedProduct::sums_dtype() const {
  const auto reads_sums = [](const Instruction& each) {
    return each.opcode == Opcode::kInput && each.a == 0;
  };
  return std::ranges::find_if(tail.instructions, reads_sums)->dtype;
}

Value FusedProduct::Sums(Builder& builder, std::span<const Value> inputs) const {
  Values own(inputs.begin(), inputs.begin() + product_input_count());
  if (const auto* conv = std::get_if<prim::Conv>(&product)) {
    return builder.Conv(*conv, std::move(own), sums_dtype());
  }
  TensorType type = builder.type(builder.MatMul(own[0], own[1], sums_dtype()));
  return builder.Add(product, std::move(own), std::move(type));
}

}  // namespace opserve::composites
