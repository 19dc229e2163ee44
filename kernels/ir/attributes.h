// A composite's name, and its attributes as a struct. The Visit functions call `visit` on each
// number in turn, which may change it.
#pragma once

#include "kernels/ir/primitive.h"

namespace opserve::composites {

inline bool IsNamed(const Primitive& primitive, std::string_view name) {
  const auto* composite = std::get_if<prim::Composite>(&primitive);
  return composite != nullptr && composite->name == name;
}

void VisitList(auto& list, const auto& visit, const auto& visit_item) {
  size_t size = list.size();
  visit(size);
  list.resize(size);
  for (auto& item : list) visit_item(item);
}

void VisitDims(Dims& dims, const auto& visit) { VisitList(dims, visit, visit); }

void VisitProgram(Program& program, const auto& visit) {
  VisitList(program.instructions, visit, [&](Instruction& instruction) {
    auto& [opcode, dtype, a, b, c, constant] = instruction;
    std::apply([&](auto&... fields) { (visit(fields), ...); },
               std::tie(opcode, dtype, a, b, c, constant));
  });
}

inline auto WriterTo(prim::Composite& composite) {
  return [&composite](auto field) { composite.attributes.push_back(static_cast<double>(field)); };
}

// It moves `next` on.
inline auto ReaderFrom(const double*& next) {
  return [&next]<typename T>(T& field) {
    using Number = std::conditional_t<std::is_enum_v<T>, int, T>;
    field = static_cast<T>(static_cast<Number>(*next++));
  };
}

}  // namespace opserve::composites
